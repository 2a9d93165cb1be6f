"""Folders as release 0.3.0 wrote them. If a test here fails, write a migration: never edit them.

They were made from the synthetic exports of 0.2.0. One site finished an exact and a private job;
three more were killed midway, and one waits for approval. Private keys and HTML were taken out.
"""

import shutil
from pathlib import Path

import pytest

from corneafed.client.membership import Membership, accept
from corneafed.federation.enrolment import Invitation
from corneafed.report.page import render
from corneafed.server.state import ServerState
from tests.released.federation import (
    HERE,
    NeedsApprovalError,
    assert_same_answers,
    opened,
    same_arithmetic,
)

RELEASED, BEFORE = HERE / "0.3.0", HERE / "0.2.0"


@pytest.fixture
def federation(tmp_path, monkeypatch):
    shutil.copytree(BEFORE / "federation/exports", tmp_path / "exports")
    shutil.copytree(BEFORE / "backbones", tmp_path / "weights")
    shutil.copy(BEFORE / "federation/site.yaml", tmp_path)
    return opened(monkeypatch, tmp_path, RELEASED / "federation")


@pytest.mark.parametrize("name", sorted(each.name for each in (RELEASED / "models").iterdir()))
def test_a_model_gives_the_answers_that_it_gave(tmp_path, name):
    assert_same_answers(RELEASED / "models" / name, tmp_path)


def test_a_site_keeps_its_ledger_log_approvals_and_withdrawals(federation):
    site = federation.site
    total = site.ledger().total()
    assert (total.epsilon, total.exact_runs, site.faults()) == (3, 3, [])
    assert sorted(each.status for each in site.approvals.all()) == ["approved"] * 5 + ["waiting"]
    assert "withdrawn-1" in site.withdrawals()


def test_the_enrolment_agrees_and_an_open_invitation_is_still_good(federation):
    server = ServerState.open(Path("server"))
    assert server.register().roster == Membership.of(Path("site")).roster
    Path("south").mkdir()
    joined = accept(Path("south"), Invitation.load(Path("South.invitation")))
    assert list(server.admit(joined.member).by_name()) == ["North", "South"]


@pytest.mark.parametrize("name", ["finished", "finished-private"])
def test_a_finished_run_is_reported(federation, name):
    result = federation.stored(name).folder.saved("keratoconus")
    assert result.title in render([result])


@pytest.mark.parametrize(
    "name", ["exact", "finetune", pytest.param("private", marks=same_arithmetic)]
)
def test_a_killed_job_finishes_at_no_new_cost(federation, name):
    before = federation.site.ledger().total()
    (result,) = federation.resume(name)
    assert result.targets
    assert federation.site.ledger().total() == before


def test_a_waiting_job_runs_once_it_is_approved(federation):
    with pytest.raises(NeedsApprovalError):
        federation.resume("waiting")
    (request,) = federation.site.approvals.waiting()
    federation.site.decide(request, "approved")
    assert federation.resume("waiting")[0].kind == "describe"
