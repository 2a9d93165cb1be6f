"""Any two exact totals differ by no patient or by the minimum, whoever looks at them."""

import itertools
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from corneafed.client.policy import Policy
from corneafed.common.errors import InputError
from corneafed.data.cases import Case
from corneafed.data.folds import TEST, fold_of
from corneafed.evaluation.baseline_table import SumNumbers
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.history import HISTORY
from corneafed.federation.minimum.site import CountPatients
from corneafed.federation.shared_files import SITE_SECRET
from corneafed.learners.closed_form.moments import SumMoments
from corneafed.server.job import parse_job
from tests.client.consortium import KilledError

INPUTS = ("k1", "k2", "kmax")
CLASSES = {"diagnosis": dict.fromkeys("abc", "")}
_numbers = itertools.count()


def group(site, **sizes):
    """New patients of a site, so many of each class."""
    cases = []
    for label, size in sizes.items():
        for number in itertools.islice(_numbers, size):
            values = np.random.default_rng(number).normal([43, 45, 47]) + "abc".index(label)
            numbers = dict(zip(INPUTS, values.tolist(), strict=True))
            name = f"{site}-{number}"
            cases.append(Case(name, name, name, numbers=numbers, labels={"diagnosis": label}))
    return cases


def job_of(sites, kind, /, **entry):
    entry |= {} if kind == "evaluate" else {"classes": CLASSES}
    data = {"kind": kind, "privacy": "none", "tasks": {"keratoconus": entry}}
    return parse_job(data, source="a test", beside=sites.folder, seed=0)


@pytest.fixture
def holding(consortium, monkeypatch):
    """A factory of consortia. Their `summed` lists, for each run, what really entered its sums.

    Their `counted` lists who was in its first count by class.
    """

    def make(*sizes, **policy):
        sites = consortium(sites=len(sizes), **{"require_approval": False} | policy)
        sites.cases[:] = [
            group(n, **dict(zip("abc", s, strict=False))) for n, s in enumerate(sizes)
        ]
        sites.summed, sites.counted = {}, {}

        def counting(self, site, contribute=CountPatients.contribute):
            first = sites.counted.setdefault(sites.out, {})
            if HISTORY in site.state:
                first.setdefault(site.state[SITE_SECRET], {case.patient for case in site.cases})
            return contribute(self, site)

        monkeypatch.setattr(CountPatients, "contribute", counting)
        for query in (SumMoments, SumNumbers):

            def watched(self, site, contribute=query.contribute):
                sites.summed.setdefault(sites.out, set()).update(
                    (name, case.labels["diagnosis"], case.patient, case.numbers[name])
                    for case in itertools.compress(site.cases, site.training)
                    for name in INPUTS
                    if name in case.numbers and name in self.inputs()
                )
                return contribute(self, site)

            monkeypatch.setattr(query, "contribute", watched)
        return sites

    return make


def assert_apart(sites):
    for first, second in itertools.combinations(sites.summed.values(), 2):
        for name, labels in itertools.product(INPUTS, ("a", "b", "c", "abc")):
            one, other = (
                {
                    (patient, value)
                    for n, label, patient, value in run
                    if n == name and label in labels
                }
                for run in (first, second)
            )
            differing = {patient for patient, _ in one ^ other} if one and other else set()
            for viewer in ("coordinator", *map(str, range(len(sites.names)))):
                seen = {patient for patient in differing if patient.split("-")[0] != viewer}
                assert not 0 < len(seen) < 10, (name, labels, viewer, seen)


def assert_counts_apart(sites):
    """Those who left, and those who joined, are none or ten to whoever has patients in both."""
    whole = [run.values() for run in sites.counted.values() if len(run) == len(sites.names)]
    assert len(whole) > 1
    for viewer in ("coordinator", *map(str, range(len(sites.names)))):
        seen = [{p for site in run for p in site if p.split("-")[0] != viewer} for run in whole]
        for first, second in itertools.permutations(seen, 2):
            assert not (first & second and 0 < len(first - second) < 10), (viewer, first - second)


def trained(sites):
    return list(sites.run(sites.job()).trained["diagnosis"].values())


def test_a_patient_whom_the_minimum_left_out_does_not_slip_in_alone(holding):
    sites = holding((20, 20, 20), (20, 20, 1), (20, 20))
    assert trained(sites) == [60, 60, 20]
    sites.cases[2] += group(2, c=10)
    result = sites.run(sites.job())
    assert result.trained["diagnosis"]["c"] == 30
    assert "Patients held back, or with an input held back: 1." in result.notes[-1]
    assert result.flow.patients == 151
    assert_apart(sites)


def test_additions_wait_until_enough_have_come_as_every_site_sees_them(holding):
    sites = holding(*[(20, 20)] * 3)
    assert trained(sites) == [60, 60]
    sites.cases[0] += group(0, a=9)
    assert trained(sites) == [60, 60]
    sites.cases[1] += group(1, a=5)
    sites.cases[2] += group(2, a=5)
    assert trained(sites) == [79, 60]


def test_a_withdrawal_is_covered_in_every_class_and_by_nine_once_new_patients_come(holding):
    sites = holding(*[(20, 20)] * 3)
    trained(sites)
    sites.states[0].purge(sites.cases[0][0].patient, sites.resources.cache)
    assert trained(sites) == trained(sites) == [50, 50]
    assert list(sites.summed.values())[1] == list(sites.summed.values())[2]
    sites.cases[0] += group(0, a=10, b=10)
    assert sum(trained(sites)) == 130
    assert not sites.read
    assert_apart(sites)
    assert_counts_apart(sites)


def described(sites, **entry):
    tables = {t.title: t.rows for t in sites.run(job_of(sites, "describe", **entry)).exhibits}
    return [row[2] for row in tables["Patients by diagnosis"][:2]]


def test_a_description_does_not_count_a_new_patient_or_a_missing_one_alone(holding):
    sites = holding(*[(20, 20)] * 3)
    assert trained(sites) == [60, 60]
    sites.cases[1] += group(1, b=1)
    assert described(sites) == [60, 60]
    del sites.cases[0][0]
    assert sum(described(sites)) == 110
    assert_counts_apart(sites)


@pytest.mark.slow
def test_one_new_exam_waits_and_one_corrected_label_is_covered_in_every_class(holding):
    sites = holding(*[(20, 20)] * 3)
    trained(sites)
    first = sites.cases[0][0]
    sites.cases[0].append(replace(group(0, b=1)[0], patient=first.patient))
    assert described(sites) == [60, 60]
    sites.cases[0][0] = replace(first, labels={"diagnosis": "b"})
    assert trained(sites) == [50, 50]
    assert_counts_apart(sites)


@pytest.mark.slow
def test_two_evaluations_do_not_score_one_patient_alone(holding):
    sites = holding(*[(20, 20)] * 3)
    trained(sites)
    model = str(sites.out / "model")
    for number, cases in enumerate(sites.cases):
        cases += group(number, a=20, b=20)
    sites.run(job_of(sites, "evaluate", model=model))
    del sites.cases[0][-1]
    result = sites.run(job_of(sites, "evaluate", model=model))
    assert all(sum(row) <= 50 for row in result.targets["diagnosis"].ensemble.confusion)
    assert_counts_apart(sites)


def test_a_site_counts_no_class_if_the_coordinator_skips_the_comparison(holding, monkeypatch):
    sites = holding(*[(20, 20)] * 3)
    described(sites)
    monkeypatch.setattr("corneafed.studies.run_context.cover_changes", lambda _: None)
    with pytest.raises(RefusedError) as caught:
        described(sites)
    assert caught.value.refusal is Refusal.MINIMUM
    assert len(sites.counted) == 1


def test_one_patient_alone_does_not_give_a_gram_matrix_an_entry(holding):
    """Only the first has both k1 and k2, and only the second has a kmax that is not 0."""
    sites = holding(*[(24, 24)] * 3)
    both, unusual = sites.cases[0][:2]
    for cases in sites.cases:
        for row, case in enumerate(cases):
            kept = INPUTS[:2] if case is both else [INPUTS[row % 2]]
            numbers = {name: case.numbers[name] for name in kept} | {"kmax": float(case is unusual)}
            cases[row] = replace(case, numbers=numbers)
    result = sites.run(sites.job())
    (summed,) = sites.summed.values()
    assert [name for name, _, patient, _ in summed if patient == both.patient] == ["k1"]
    assert {value for name, *_, value in summed if name == "kmax"} == {0}
    assert result.trained["diagnosis"] == {"a": 72, "b": 72}
    assert any("left out k2, kmax, because" in note for note in result.notes)


def test_other_sites_cover_a_withdrawal_at_a_small_one(holding):
    sites = holding((30, 20), (30, 20), (2, 20))
    trained(sites)
    del sites.cases[2][0]
    assert trained(sites) == [40, 50]
    assert_apart(sites)


def test_classes_that_an_earlier_run_merged_are_compared_as_one(holding):
    sites = holding((20, 20, 1), (20, 20), (20, 20))
    job = sites.job()
    (entry,) = job.entries
    recipe = entry.study.recipe.model_copy(update={"merge": {"diagnosis": ("b", "c")}})
    entry = replace(entry, study=entry.study.model_copy(update={"recipe": recipe}))
    assert sites.run(replace(job, entries=(entry,))).trained["diagnosis"]["b+c"] == 61
    sites.cases[0] += group(0, a=10)
    assert trained(sites) == [70, 51]


@pytest.mark.slow
def test_a_recipe_with_held_out_folds_follows_one_without_and_covers_its_test_fold(holding):
    sites = holding(*[(90, 90)] * 3)
    trained(sites)
    recipe = Path(__file__).parents[1] / "released/0.2.0/federation/recipes/perceptron.yaml"
    first = sites.run(sites.job(recipe=str(recipe)))
    assert "held back" not in " ".join(first.notes)
    key = bytes.fromhex(sites.keys["site 0"].fold_key)
    sites.cases[0].remove(next(c for c in sites.cases[0] if fold_of(c.patient, key) == TEST))
    second = sites.run(sites.job(recipe=str(recipe)))
    before, after = (each.targets["diagnosis"].ensemble.patients for each in (first, second))
    for label, patients in first.trained["diagnosis"].items():
        assert patients - second.trained["diagnosis"][label] in (0, 10)
    assert before - after >= 10


def test_a_value_read_off_an_image_is_compared_too(holding):
    sites = holding(*[(20, 20)] * 3)
    sites.cases[0] = [replace(case, derived=frozenset({"kmax"})) for case in sites.cases[0]]
    trained(sites)
    first = sites.cases[0][0]
    sites.cases[0][0] = replace(first, numbers={**first.numbers, "kmax": 7.0})
    assert "held back: 9." in sites.run(sites.job()).notes[-1]
    assert_apart(sites)


def test_new_ids_for_the_same_patients_cover_nothing(holding):
    sites = holding(*[(20, 20)] * 3)
    trained(sites)
    sites.cases[0] = [replace(case, patient=f"{case.patient}x") for case in sites.cases[0][1:]]
    assert trained(sites) == [50, 50]


def test_a_plain_describe_train_evaluate_retrain_raises_no_alarm(holding):
    sites = holding((30, 12, 20), (8, 25, 3), (14, 9), require_approval=True)
    sites.run(job_of(sites, "describe"))
    assert "held back" not in " ".join(sites.run(sites.job()).notes)
    model = sites.out / "model"
    for number, cases in enumerate(sites.cases):
        cases += group(number, a=12, b=7, c=10)
    sites.run(job_of(sites, "evaluate", model=str(model)))
    assert trained(sites) == [88, 67, 53]
    assert len(sites.read) == 12
    assert not any(run.concerns for request in sites.read for run in request.runs.values())
    assert_apart(sites)


def change_something(sites, rng):
    site = rng.integers(len(sites.names))
    cases, action = sites.cases[site], rng.integers(6)
    row = rng.integers(len(cases))
    case = cases[row]
    if action < 2:
        cases += group(site, **{rng.choice(list("abc")): rng.choice([1, 4, 9, 10, 13])})
    elif action == 2:
        sites.states[site].purge(case.patient, sites.resources.cache)
    elif action == 3:
        cases[row] = replace(case, labels={"diagnosis": str(rng.choice(list("abc")))})
    elif action == 4:
        numbers = {**case.numbers, "k1": rng.normal()} if row % 2 else {"k2": case.numbers["k2"]}
        cases[row] = replace(case, numbers=numbers)
    else:  # another exam of a known patient
        cases.append(replace(group(site, a=1)[0], patient=case.patient, labels=case.labels))


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 30))]
)
def test_no_sequence_of_jobs_and_changes_isolates_a_few_patients(holding, seed):
    rng = np.random.default_rng(seed)
    sites = holding(*[(rng.integers(15, 40), *rng.choice([0, 1, 6, 12, 30], 2)) for _ in range(3)])
    sites.cases[0] += group(0, b=25)
    recipe = "learner: {kind: closed_form, members: {m: {kind: columns, columns: [k1]}}}"
    (sites.folder / "fewer.yaml").write_text(recipe)
    for _ in range(8):
        job = [sites.job(), sites.job(recipe="fewer.yaml"), job_of(sites, "describe")][
            rng.choice(3, p=[0.6, 0.2, 0.2])
        ]
        if rng.random() < 0.4:
            sites.kill_after(rng.integers(3, 14))
        for _ in range(2):  # the second time, it resumes or has finished
            try:
                with suppress(KilledError, InputError):
                    sites.run(job)
            except RefusedError as error:
                if error.refusal not in (Refusal.CHANGED, Refusal.FINISHED):
                    raise
            for _ in range(rng.integers(3)):
                change_something(sites, rng)
        sites.before_exchange = lambda: None
    assert len(sites.summed) >= 3
    assert not sites.read
    assert not sites.errors
    assert_apart(sites)
    assert_counts_apart(sites)


@pytest.mark.parametrize("damage", [lambda f: f.unlink(), lambda f: f.write_text("{")])
def test_a_lost_history_is_named_and_needs_a_person(holding, damage):
    sites = holding(*[(20, 20)] * 3)
    trained(sites)
    damage(sites.states[1].history_file("keratoconus"))
    trained(sites)
    (request,) = sites.read
    assert "keratoconus.json, the record of who" in request.runs["keratoconus"].concerns[0]


def test_a_total_that_is_one_site_s_own_is_refused(holding):
    sites = holding((70, 30, 50), (3, 1, 2), (2, 2, 2))
    with pytest.raises(InputError, match="Only 1 of the sites"):
        trained(sites)
    assert "Only 1 of the sites" in sites.run(job_of(sites, "describe")).notes[0]
    assert not sites.summed


def test_one_site_validates_alone_only_if_its_policy_and_a_person_allow_it(holding):
    sites = holding(*[(20, 20)] * 3)
    trained(sites)
    model = str(sites.out / "model")
    sites.cases[0] += group(0, a=15, b=15)
    with pytest.raises(InputError, match="Only 1 of the sites"):
        sites.run(job_of(sites, "evaluate", model=model))
    with pytest.raises(InputError, match="single_site_jobs"):
        sites.run(job_of(sites, "evaluate", model=model, sites=["site 0"]))
    sites.policy = Policy(require_approval=False, single_site_jobs=True)
    sites.restart()
    with pytest.raises(InputError, match="Only 1 of the sites"):
        sites.run(job_of(sites, "evaluate", model=model))
    assert not sites.read
    assert sites.run(job_of(sites, "evaluate", model=model, sites=["site 0"])).flow.patients == 30
    (request,) = sites.read
    (concern,) = request.runs["keratoconus"].concerns
    assert "names this site alone" in concern


def test_a_withheld_count_is_not_the_total_less_the_others(holding):
    sites = holding((25, 20, 1), (25, 20, 1), (25, 20))
    tables = {table.title: table.rows for table in sites.run(job_of(sites, "describe")).exhibits}
    counts = [row[2] for row in tables["Patients by diagnosis"]]
    assert [isinstance(count, int) for count in counts] == [True, False, False]
    assert not any(isinstance(row[1], int) for row in tables["Baseline characteristics"])


def test_the_strictest_overlap_minimum_applies_and_no_job_can_lower_it(holding):
    sites = holding(*[(20, 20)] * 3)
    sites.handlers[0].file = replace(
        sites.handlers[0].file, policy=Policy(require_approval=False, minimum_overlap=7)
    )
    sites.kill_after(5)
    sites.restart = lambda: None
    with pytest.raises(KilledError):
        trained(sites)
    assert [run.site.minimum_overlap for h in sites.handlers for run in h._runs.values()] == [7] * 3
