from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corneafed.client.snapshot import TaskHistory
from corneafed.data.exports.export import Export
from corneafed.evaluation.case_outcomes import SCORED
from corneafed.federation import shared_files
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.federation.minimum.removals import Removal
from corneafed.federation.shared_files import CountFiles, drop_copies
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.server.coordinator import run_job
from corneafed.server.job import parse_job
from corneafed.server.run_folder import RunFolder
from tests.client.consortium import Consortium, KilledError, patients
from tests.support import TARGET, Federation, columns, make_cases


@dataclass(frozen=True)
class File:
    content: str

    def digest(self):
        return self.content


def with_files(cases, prefix):
    return [replace(c, images={"scan": File(f"{prefix} {n}")}) for n, c in enumerate(cases)]


def renamed(cases, prefix="copy of"):
    return [replace(case, patient=f"{prefix} {case.patient}") for case in cases]


def holding(files_by_patient):
    owners = [patient for patient, files in enumerate(files_by_patient) for _ in files]
    files = [file for files in files_by_patient for file in files]
    cases = make_cases(np.zeros((len(files), 1)), ["a"] * len(files), owners)
    return [replace(c, images={"scan": File(str(f))}) for c, f in zip(cases, files, strict=True)]


def kept_files(federation):
    return [[case.images["scan"].content for case in site.cases] for site in federation.sites()]


@settings(max_examples=12)
@given(st.lists(st.sets(st.integers(0, 30), max_size=20), min_size=2, max_size=4))
def test_each_patient_stays_whole_at_exactly_one_site_however_crowded_the_table(held):
    shares = [holding([(f"{p} right", f"{p} left") for p in each]) for each in held]
    federation, total = Federation(shares), sum(map(len, shares))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared_files, "_FEWEST_SLOTS", 8)
        patch.setattr(shared_files, "_SLOTS_PER_FILE", 2)
        dropped = drop_copies(federation.aggregator)
    kept = kept_files(federation)
    everyone = sorted(f"{p} {eye}" for p in set().union(*held) for eye in ("right", "left"))
    assert sorted(file for each in kept for file in each) == everyone
    assert all(file.replace("right", "left") in each for each in kept for file in each)
    assert dropped == total - len(everyone)


def test_the_fellow_eye_leaves_with_the_copy():
    federation = Federation([holding([("shared", "right")]), holding([("shared", "left")])])
    assert drop_copies(federation.aggregator) == 2
    assert kept_files(federation) in ([["shared", "right"], []], [[], ["shared", "left"]])


def test_equal_ids_and_placeholders_are_not_copies():
    shares = [holding([(f"{site} {p}", "no picture") for p in range(5)]) for site in range(3)]
    assert drop_copies(Federation(shares).aggregator) == 0


def test_a_file_that_is_alone_in_its_slot_sends_no_fingerprint_or_priority():
    federation = Federation([holding([(f"{site} {p}",) for p in range(50)]) for site in range(3)])
    query = CountFiles(hashing={"round": 1, "slots": 4096})
    assert federation.aggregator.sum(query).table.sum(axis=0).tolist() == [150]


def test_no_copy_can_be_dropped_once_a_sum_has_left():
    shares = [with_files(make_cases(np.eye(6), list("abcabc")), "same")] * 2
    federation = Federation(shares)
    suppress_small_cells(federation.aggregator, [TARGET], [], minimum=1)
    for site in federation.sites():
        site.summed |= site.cleared
    with pytest.raises(RefusedError) as caught:
        drop_copies(federation.aggregator)
    assert caught.value.refusal is Refusal.REPEATED


@pytest.mark.parametrize(("files", "inflated"), [(True, False), (False, True)])
def test_random_labels_score_chance_when_a_site_repeats_anothers_files(files, inflated):
    rng = np.random.default_rng(0)
    first, second = (make_cases(rng.normal(size=(60, 200)), list("abc") * 20) for _ in range(2))
    if files:
        first, second = with_files(first, "first"), with_files(second, "second")
    learner = ClosedForm(members={"all": columns(200)})
    _, result = Federation([first, second, renamed(first)], learner, minimum=5).train()
    assert (result.targets["kind"].overall.balanced_accuracy.low > 1 / 3) == inflated
    assert result.flow.outcomes["kind"] == (
        {Removal.COPY: 60, SCORED: 120} if files else {SCORED: 180}
    )


def test_new_copies_never_displace_earlier_patients_or_pass_for_cover(tmp_path):
    consortium, rng = with_own_files(tmp_path), np.random.default_rng(1)
    before = consortium.run(consortium.job())
    new = with_files(patients(rng, 1, "new"), "new")
    consortium.cases[2] += [*renamed(consortium.cases[0]), *new]
    after = consortium.run(consortium.job())
    assert after.targets == before.targets
    assert after.flow.outcomes["diagnosis"] == {
        Removal.COPY: len(consortium.cases[0]),
        Removal.HELD_BACK: len(new),
        SCORED: before.flow.cases,
    }
    assert after.flow.rows == sum(map(len, consortium.cases))


def test_a_patient_is_found_although_two_sites_use_different_eyes(tmp_path):
    consortium = with_own_files(tmp_path)
    eyes = with_files(consortium.cases[0][:2], "shared")
    for node, handler in enumerate(consortium.handlers[:2]):
        chosen, other = (replace(case, patient="twice") for case in eyes[:: 1 - 2 * node])
        cases = (*consortium.cases[node], chosen)
        export = Export(tmp_path, cases, unchosen=(other,), reviewed=True)
        handler.read = lambda *_, export=export: export
    assert consortium.run(consortium.job()).flow.copies == 1


def with_own_files(folder):
    consortium = Consortium(folder, np.random.default_rng(0), require_approval=False)
    consortium.cases = [with_files(each, f"site {n}") for n, each in enumerate(consortium.cases)]
    return consortium


@pytest.mark.slow
def test_a_copy_of_a_training_patient_is_not_scored_as_new(tmp_path):
    consortium, rng = with_own_files(tmp_path), np.random.default_rng(1)
    later = renamed(consortium.cases[1], "later copy of")
    consortium.cases[2] += renamed(consortium.cases[0])  # there during the training
    consortium.run(consortium.job())
    data = {"kind": "evaluate", "privacy": "none"}
    data["tasks"] = {"keratoconus": {"model": str(consortium.out)}}
    consortium.cases[2] += later
    new = [with_files(patients(rng, 50, f"new {n}"), f"new {n}") for n in range(3)]
    consortium.cases = [a + b for a, b in zip(consortium.cases, new, strict=True)]
    flow = consortium.run(parse_job(data, source="a test", beside=tmp_path, seed=0)).flow
    assert flow.copies == len(later)
    assert flow.cases - flow.copies == sum(map(len, new))
    assert flow.rows == sum(map(len, consortium.cases))


@pytest.mark.slow
def test_a_resumed_run_keeps_the_same_copies_and_counts_rows_that_came_since(tmp_path):
    consortium = with_own_files(tmp_path)
    consortium.cases[2] += renamed(consortium.cases[0])
    copies, job = len(consortium.cases[0]), consortium.job()
    consortium.kill_after(22)
    with pytest.raises(KilledError):
        consortium.run(job)
    assert TaskHistory.load(consortium.states[0].history_file("keratoconus")).runs
    consortium.cases[1] += patients(np.random.default_rng(1), 5, "late")
    folder = RunFolder(consortium.out, several=False)
    (result,) = run_job(consortium.broadcast, job, folder, consortium.resources).results
    assert result.flow.copies == copies
    assert result.flow.rows == sum(map(len, consortium.cases))
    assert sum(result.flow.outcomes["diagnosis"].values()) == result.flow.cases
