"""Folders as release 0.2.0 wrote them. If a test here fails, write a migration: never edit them.

All patients are synthetic, and the one backbone has random weights. `models/` has a model of each
task, with what it said of the exam in `exams/`. In `federation/`, one site finished an exact job
of three tasks; five more jobs were then killed midway. Private keys and HTML were taken out.
"""

from pathlib import Path

import pytest
from PIL import Image, ImageOps

from corneafed.client.membership import Membership
from corneafed.client.training_records import TrainingRecords
from corneafed.common.cache import Cache
from corneafed.common.stored import StateError
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.learners.gradient.checkpoint import load_checkpoint
from corneafed.report.page import render
from corneafed.server.job_plan import stored_proposal
from corneafed.server.state import ServerState
from corneafed.studies.saved_model import fingerprint
from tests.released.federation import assert_same_answers, opened, same_arithmetic

RELEASED = Path(__file__).parent / "0.2.0"
UNFINISHED = ["exact", "evaluation", "private-columns", "private-photos", "private-perceptron"]


@pytest.fixture
def federation(tmp_path, monkeypatch):
    return opened(monkeypatch, tmp_path, RELEASED / "federation")


@pytest.mark.parametrize("name", sorted(each.name for each in (RELEASED / "models").iterdir()))
def test_a_model_gives_the_answers_that_it_gave(tmp_path, name):
    assert_same_answers(RELEASED / "models" / name, tmp_path)


def test_a_site_keeps_its_ledger_log_approvals_and_withdrawals(federation, cli):
    site = federation.site
    total = site.ledger().total()
    assert (total.epsilon, total.delta, total.exact_runs) == (4.5, 4e-5, 4)
    assert {record.epsilon for record in site.audit.read()} == {None, 0.5, 1, 2, "unbounded"}
    assert [each.status for each in site.approvals.all()] == ["approved"] * 6
    assert "withdrawn-1" in site.withdrawals()
    model = fingerprint(Path("runs/finished/ulcer/model"))
    assert "a-ulcer-0007" in TrainingRecords(site.trained).of(model)
    assert "Total: ε = 4.5, δ = 4e-05" in cli("client", "log", "--state", "site")[1]


def test_an_edited_ledger_is_still_noticed(federation):
    file = federation.site.ledger_file
    file.write_text(file.read_text().replace('"epsilon": 2.0', '"epsilon": 0.2'))
    with pytest.raises(StateError, match="damaged"):
        federation.site.ledger()


def test_the_enrolment_still_agrees_on_both_sides(federation):
    membership, server = Membership.of(Path("site")), ServerState.open(Path("server"))
    assert server.register().roster == membership.roster
    assert server.invite("North").fingerprint == membership.invitation.fingerprint


@pytest.mark.parametrize("task", ["keratoconus", "progression", "ulcer"])
def test_a_finished_run_is_reported(federation, task):
    result = federation.stored("finished").folder.saved(task)
    assert result.title in render([result])


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_job_keeps_the_hash_by_which_the_site_knows_it(federation, name):
    stored = federation.stored(name)
    run = f"{stored.job().id}-{stored.tasks[0]}"
    assert stored_proposal(stored.folder).job.hash == federation.site.ledger().entry(run).job


def test_an_exact_job_goes_on_from_its_checkpoint_to_its_next_task(federation):
    folder = federation.stored("exact").folder
    before = load_checkpoint(folder.checkpoints("keratoconus"), "all").losses
    first, second = federation.resume("exact")
    _, losses = zip(*first.exhibits[0].lines["all"], strict=True)
    assert (len(before), len(losses), losses[:3]) == (3, 5, before)
    assert second.task == "progression"
    total = federation.site.ledger().total()
    assert (total.epsilon, total.exact_runs) == (4.5, 5)


@pytest.mark.parametrize(
    "name", ["evaluation", *(pytest.param(each, marks=same_arithmetic) for each in UNFINISHED[2:])]
)
def test_a_private_job_finishes_from_its_stored_answers_at_no_new_cost(federation, name):
    before = federation.site.ledger().total()
    (result,) = federation.resume(name)
    assert result.privacy
    assert federation.site.ledger().total() == before


def test_an_exact_job_does_not_resume_after_a_correction(federation):
    sheet = Path("exports/keratoconus/cases.csv")
    sheet.write_text("".join(sheet.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(RefusedError) as caught:
        federation.resume("exact")
    assert caught.value.refusal is Refusal.CHANGED


@pytest.mark.parametrize(
    ("task", "entry"),
    [
        ("ulcer", {"recipe": "photos.yaml"}),
        ("progression", {"recipe": "columns.yaml", "rules": {"rise": 0.8}}),
    ],
)
def test_a_snapshot_recognises_the_same_cases(federation, task, entry):
    assert "held back" not in federation.notes_of(task, **entry)


def test_a_snapshot_notices_a_replaced_photo(federation):
    first = min(Path("exports/ulcer/images").iterdir())
    ImageOps.flip(Image.open(first)).save(first)
    assert "held back" in federation.notes_of("ulcer", recipe="photos.yaml")


def test_an_old_log_joins_the_chain_and_a_purge_clears_the_old_files(federation):
    site = federation.site
    assert site.purge("a-ulcer-0007", Cache(None))
    assert not site.faults()
    files = [file.read_bytes() for file in site.folder.rglob("*") if file.is_file()]
    assert not any(b"a-ulcer-0007" in each or b"withdrawn-1" in each for each in files)
    assert "withdrawn-1" in site.withdrawals()
    assert "held back" in federation.notes_of("ulcer", recipe="photos.yaml")
    site.audit.path.write_bytes(site.audit.path.read_bytes().replace(b'"size":', b'"size":1', 1))
    assert site.faults()
