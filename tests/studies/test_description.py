from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from corneafed.evaluation.results import TaskResult, Withheld
from corneafed.server.job import parse_job
from tests.client.consortium import Consortium


@pytest.fixture
def sites(tmp_path):
    rng = np.random.default_rng(0)
    consortium = Consortium(tmp_path, rng, require_approval=False)
    consortium.cases[:2] = [
        [
            replace(c, age=rng.uniform(15, 60), sex=rng.choice(["female", "male"]))
            for c in site_cases
        ]
        for site_cases in consortium.cases[:2]
    ]
    return consortium


def described(sites, privacy="none", classes="abc"):
    tasks = {"keratoconus": {"classes": {"diagnosis": dict.fromkeys(classes, "")}}}
    data = {"kind": "describe", "privacy": privacy, "tasks": tasks}
    result = sites.run(parse_job(data, source="a test", beside=sites.folder, seed=0))
    assert TaskResult.model_validate_json((sites.out / "metrics.json").read_bytes()) == result
    return result, {
        table.title: {row[0]: row[1:] for row in table.rows} for table in result.exhibits
    }


def test_the_tables_equal_those_of_the_pooled_cases(sites):
    result, tables = described(sites)
    cases = [case for site_cases in sites.cases for case in site_cases]
    of_b = [case for case in cases if case.labels["diagnosis"] == "b"]
    kmax = [case.numbers["kmax"] for case in of_b]
    female = np.mean([case.sex == "female" for case in cases if case.sex])
    assert (result.flow.patients, result.flow.cases) == (240, len(cases))
    assert tables["Patients by diagnosis"]["b"][1] == len({case.patient for case in of_b})
    assert [tables["Missing data"][name][0] for name in ("age", "kmax", "acd")] == [
        "33%",
        "0%",
        "100%",
    ]
    baseline = tables["Baseline characteristics"]
    assert baseline["kmax"][3] == f"{np.mean(kmax):.2f} ({np.std(kmax, ddof=1):.2f})"
    assert baseline["sex"][1] == f"{female:.0%} female"
    assert baseline.keys() == {"age", "sex", "k1", "k2", "kmax"}
    assert not (sites.out / "model").exists()


def test_with_one_case_each_the_differences_and_p_values_are_scipys(sites):
    sites.cases[:] = [list({case.patient: case for case in each}.values()) for each in sites.cases]
    baseline = described(sites)[1]["Baseline characteristics"]
    cases = [case for each in sites.cases for case in each if case.sex]
    a, b = ([case for case in cases if case.labels["diagnosis"] == name] for name in "ab")
    test = stats.ttest_ind([c.age for c in b], [c.age for c in a], equal_var=False)
    difference, p = baseline["age"][5:7]
    assert (difference.low, difference.high) == pytest.approx(tuple(test.confidence_interval()))
    assert p == f"{test.pvalue:.3f}"
    sexes = [[sum(c.sex == sex for c in each) for sex in ("female", "male")] for each in (b, a)]
    difference, p = baseline["sex"][5:7]
    assert difference.value == pytest.approx(100 * (sexes[0][0] / len(b) - sexes[1][0] / len(a)))
    assert p == f"{stats.fisher_exact(sexes).pvalue:.3f}"


def test_a_fellow_eye_makes_no_difference_more_significant(sites, tmp_path_factory):
    sites.cases[:] = [list({case.patient: case for case in each}.values()) for each in sites.cases]
    both = Consortium(
        tmp_path_factory.mktemp("both"), np.random.default_rng(0), require_approval=False
    )
    both.cases = [[*each, *(replace(c, id=f"{c.id} left") for c in each)] for each in sites.cases]
    once, twice = (described(each)[1]["Baseline characteristics"] for each in (sites, both))
    assert float(twice["age"][6]) == pytest.approx(float(once["age"][6]), abs=0.005)
    assert twice["sex"][6] == once["sex"][6]


def test_no_interval_gives_away_a_class_size_that_is_withheld(sites):
    sites.cases[0][0] = replace(sites.cases[0][0], labels={"diagnosis": "d"})
    row = described(sites, classes="abcd")[1]["Baseline characteristics"]["kmax"]
    assert all(isinstance(cell, Withheld) for cell in (*row[:2], *row[5:]))


def test_a_value_that_few_patients_have_enters_no_sum(sites):
    first = sites.cases[2][0]
    sites.cases[2][0] = replace(first, numbers={**first.numbers, "acd": 3.21})
    result, tables = described(sites)
    assert "acd" not in tables["Baseline characteristics"]
    assert "who have acd left that out" in " ".join(result.notes)


def test_a_study_that_is_too_small_is_still_counted(sites):
    sites.cases[:] = [site_cases[:6] for site_cases in sites.cases]
    result, tables = described(sites)
    assert "Baseline characteristics" not in tables
    assert "baseline table is withheld" in result.notes[0]
    assert any(isinstance(row[1], Withheld) for row in tables["Patients by diagnosis"].values())


def test_a_private_description_has_noisy_counts_and_no_baseline(sites):
    result, tables = described(sites, privacy=8, classes="abcd")
    assert result.flow.patients == pytest.approx(240, abs=50)
    assert "Baseline characteristics" not in tables
    assert [entry.budget.epsilon for entry in sites.states[0].ledger().entries] == [8]
