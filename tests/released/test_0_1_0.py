"""Folders as release 0.1.0 wrote them. If a test here fails, write a migration: never edit them.

One site ran a private job to its end, then an exact one that was killed after its second round.
The patients are those of `Consortium`. Private keys and HTML were taken out.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from corneafed.client.membership import Membership
from corneafed.client.snapshot import TaskHistory
from corneafed.client.state import SiteState
from corneafed.client.training_records import TrainingRecords
from corneafed.common.spec import pack
from corneafed.learners.gradient.checkpoint import load_checkpoint
from corneafed.report.page import render
from corneafed.server.coordinator import run_job
from corneafed.server.job_plan import stored_proposal
from corneafed.server.job_store import JobStore
from corneafed.server.run_folder import RunFolder
from corneafed.server.state import ServerState
from corneafed.studies.saved_model import fingerprint, load_model
from tests.client.consortium import Consortium


@pytest.fixture
def consortium(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "0.1.0", tmp_path, dirs_exist_ok=True)
    (tmp_path / "site").rename(tmp_path / "site 0")
    monkeypatch.chdir(tmp_path)
    return Consortium(tmp_path, np.random.default_rng(0), sites=1, minimum_sites=1)


def test_a_site_keeps_its_ledger_log_approvals_and_withdrawals(consortium):
    (site,) = consortium.states
    total, records = site.ledger().total(), list(site.audit.read())
    assert (total.epsilon, total.delta, total.exact_runs) == (1, 1e-5, 1)
    assert {record.epsilon for record in records} == {None, 1, "unbounded"}
    assert [each.status for each in site.approvals.all()] == ["approved"] * 2
    assert "s0-999" in site.withdrawals()
    (last,) = TaskHistory.read(site.history_file("keratoconus"), []).runs.values()
    assert len({case.patient for case in last.cases}) == 80
    assert "s0-7" in TrainingRecords(site.trained).of(fingerprint(Path("finished/model")))


def test_the_enrolment_still_agrees_on_both_sides(consortium):
    membership = Membership.of(SiteState.open(Path("site 0")).folder)
    server = ServerState.open(Path("server"))
    assert server.register().roster == membership.roster
    assert server.invite("site 0").fingerprint == membership.invitation.fingerprint


def test_a_finished_run_predicts_and_is_reported(consortium):
    model, cases = load_model(Path("finished/model")), consortium.cases[0][:1]
    # It learnt from made-up numbers that no eye has, which `Model.votes` would reject.
    outputs = {
        name: member.predict(cases, consortium.resources)["diagnosis"]
        for name, member in model.members.items()
    }
    assert model.fusions["diagnosis"](outputs)[0] == pytest.approx(
        [0.065408, 0.486926, 0.447666], abs=1e-6
    )
    result = RunFolder(Path("finished"), several=False).saved("keratoconus")
    assert "ε = 1, δ = 1e-05" in render([result])


def test_a_private_run_and_its_model_keep_the_hashes_by_which_a_site_knows_them(consortium):
    proposal = stored_proposal(RunFolder(Path("finished"), several=False))
    assert proposal.job.hash == consortium.states[0].ledger().entries[0].job
    assert TrainingRecords(consortium.states[0].trained).of(fingerprint(Path("finished/model")))


def test_a_model_saved_again_in_the_new_format_is_the_same_model(consortium):
    (model := load_model(Path("finished/model"))).save(Path("again"), weights=Path())
    assert pack(load_model(Path("again"))) == pack(model)


def test_an_unfinished_job_goes_on_from_its_checkpoint_and_is_not_charged_again(consortium):
    stored_job = JobStore(ServerState.open(Path("server"))).unfinished(None)
    before = load_checkpoint(stored_job.folder.checkpoints("keratoconus"), "all").losses
    outcome = run_job(
        consortium.broadcast, stored_job.job(), stored_job.folder, consortium.resources
    )
    _, losses = zip(*outcome.results[0].exhibits[0].lines["all"], strict=True)
    assert (len(before), len(losses), losses[:3]) == (3, 5, before)
    assert len(consortium.states[0].ledger().entries) == 2
