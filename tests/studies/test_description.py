from dataclasses import replace

import numpy as np
import pytest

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
