import hashlib
import json
import os

import numpy as np
import pytest

from corneafed.client.state import SiteState
from corneafed.common.spec import pack
from corneafed.common.stored import StateError
from corneafed.federation.aggregator import exchange
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.studies.protocol import JobPlan, OpenRun, PackedJob, ProposeJob, RunConfig
from tests.client.consortium import KilledError, patients


def refusal(sites, job):
    with pytest.raises(RefusedError) as caught:
        sites.run(job)
    return caught.value.refusal


def concerns(requests):
    return " ".join(c for each in requests for p in each.runs.values() for c in p.concerns)


def test_a_new_site_sends_no_sum_until_a_person_approves(consortium, monkeypatch, cli):
    sites, polls = consortium(), []

    def approve_one_more_site(_):
        assert not sites.shares()
        assert not any(state.ledger().entries for state in sites.states)
        state = sites.states[len(polls)]
        status, shown = cli("client", "approve", "--state", state.folder)
        polls.append(shown)
        assert status == 0
        assert cli("client", "approve", shown.split()[1][:12], "--state", state.folder)[0] == 0

    monkeypatch.setattr("corneafed.server.coordinator.time.sleep", approve_one_more_site)
    sites.run(sites.job())
    assert len(polls) == 3
    assert len({shown.split()[1] for shown in polls}) == 1
    assert "NO differential privacy" in polls[0]
    assert "with certainty" in polls[0]


def test_an_approval_covers_one_job_only(consortium):
    sites = consortium()
    sites.run(sites.job())
    sites.run(sites.job())
    assert len(sites.read) == 6


def run_config(sites, /, **changes):
    study = sites.job().entries[0].study
    config = RunConfig(run="run", study=study, sites=sites.names, minimum=10)
    return config.model_copy(update=changes)


def refusal_of(sites, message):
    """The first site's refusal, or None if it accepts the message."""
    try:
        list(exchange(sites.broadcast, message, [0]))
    except RefusedError as error:
        return error.refusal
    return None


@pytest.mark.parametrize(
    ("second_id", "second_task"), [("another", "keratoconus"), ("run", "ulcer")]
)
def test_a_job_whose_runs_share_a_task_or_an_id_is_refused(consortium, second_id, second_task):
    sites = consortium(require_approval=False)
    first = run_config(sites)
    study = first.study.model_copy(update={"task": second_task})
    # A coordinator cannot build this plan, so the test skips validation.
    plan = JobPlan.model_construct(runs=(first, run_config(sites, run=second_id, study=study)))
    job = PackedJob(content=np.frombuffer(pack(plan), np.uint8))
    assert refusal_of(sites, ProposeJob(job=job)) is Refusal.UNREADABLE
    assert refusal_of(sites, OpenRun(job=job, run="run")) is Refusal.UNREADABLE
    assert ["its own id and task" in str(error) for error in sites.errors] == [True, True]
    assert not sites.states[0].approvals.all()
    assert not sites.states[0].ledger().entries


@pytest.mark.parametrize("difference", ["a setting", "another site's run"])
def test_an_approved_run_cannot_be_opened_under_a_job_with_other_bytes(consortium, difference):
    sites = consortium()
    config, state = run_config(sites), sites.states[0]
    approved = PackedJob.of([config])
    if difference == "a setting":
        other = PackedJob.of([run_config(sites, minimum=11)])
    else:  # this site's own run is identical in both jobs
        study = config.study.model_copy(update={"task": "ulcer"})
        elsewhere = run_config(sites, run="another", study=study, sites=tuple(sites.names[1:]))
        other = PackedJob.of([config, elsewhere])
    assert refusal_of(sites, ProposeJob(job=approved)) is Refusal.WAITING
    sites.approve()

    assert refusal_of(sites, OpenRun(job=other, run="run")) is Refusal.UNKNOWN_RUN
    assert refusal_of(sites, ProposeJob(job=other)) is Refusal.WAITING
    assert refusal_of(sites, OpenRun(job=other, run="run")) is Refusal.WAITING
    assert not state.ledger().entries

    assert refusal_of(sites, OpenRun(job=approved, run="run")) is None
    assert refusal_of(sites, OpenRun(job=other, run="run")) is Refusal.DIVERGED
    assert [entry.job for entry in state.ledger().entries] == [approved.hash]


def test_a_declined_job_stops(consortium, monkeypatch, cli):
    sites = consortium()

    def decline(_):
        (waiting,) = sites.states[0].approvals.waiting()
        cli("client", "approve", waiting.job, "--decline", "--state", sites.states[0].folder)

    monkeypatch.setattr("corneafed.server.coordinator.time.sleep", decline)
    assert refusal(sites, sites.job()) is Refusal.DECLINED
    assert not sites.shares()


def test_a_policy_can_require_privacy(consortium):
    sites = consortium(require_privacy=True)
    assert refusal(sites, sites.job()) is Refusal.PRIVACY


@pytest.mark.parametrize("exchanges", [3, 5, 7, 9])
def test_an_exact_run_resumes_to_the_same_result_with_no_new_approval(consortium, exchanges):
    sites = consortium()
    undisturbed, job = sites.run(sites.job()), sites.job()
    sites.kill_after(exchanges + 1)
    with pytest.raises(KilledError):
        sites.run(job)
    sites.cases[0] += patients(np.random.default_rng(1), 80, "late")
    assert sites.run(job) == undisturbed
    assert len(sites.read) == 6
    assert len(sites.states[0].ledger().entries) == 2
    assert refusal(sites, job) is Refusal.FINISHED


def test_an_exact_run_cannot_resume_after_a_correction(consortium):
    sites = consortium(require_approval=False)
    sites.kill_after(7)
    with pytest.raises(KilledError):
        sites.run(job := sites.job())
    sites.cases[0].pop()
    assert refusal(sites, job) is Refusal.CHANGED


def test_a_different_set_of_sites_needs_a_person(consortium):
    sites = consortium(sites=4, require_approval=False)
    sites.run(sites.job())
    sites.run(sites.job(sites=sites.names[:3]))
    assert len(sites.read) == 3
    assert "joined or left: site 3" in concerns(sites.read)
    sites.run(sites.job(sites=sites.names[:3]))
    assert len(sites.read) == 3


def test_purge_withdraws_a_patient_and_empties_the_cache_that_the_site_uses(consortium, cli):
    sites = consortium(require_approval=False)
    before = sites.run(sites.job()).flow.patients
    sites.resources.cache.put("method", {"digest": b"features of a patient"})
    status, printed = cli("client", "purge", "S0-7", "--state", sites.states[0].folder)
    assert (status, "spelling" in printed) == (0, False)
    assert b"features of a patient" not in sites.resources.cache.path.read_bytes()
    assert sites.run(sites.job()).flow.patients == before - 1
    assert "spelling" in cli("client", "purge", "S9-7", "--state", sites.states[0].folder)[1]


def test_a_purge_stops_a_run_in_progress(consortium):
    sites = consortium(require_approval=False)
    sites.before_exchange = lambda: (
        sites.shares() and sites.states[0].purge("s0-7", sites.resources.cache)
    )
    assert refusal(sites, sites.job()) is Refusal.UNKNOWN_RUN
    assert len(sites.shares()) == 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(file.read_bytes()[:40]),
        lambda file: file.write_text(json.dumps(json.loads(file.read_text()) | {"entries": []})),
    ],
)
def test_a_missing_or_damaged_ledger_stops_the_site(consortium, damage):
    sites = consortium(require_approval=False)
    sites.run(sites.job())
    damage(sites.states[0].ledger_file)
    assert refusal(sites, sites.job()) is Refusal.LEDGER
    with pytest.raises(StateError):
        SiteState.create(sites.states[0].folder)


def test_the_log_has_every_message_that_left(consortium, cli):
    sites = consortium()
    sites.run(sites.job())
    logged = [record for state in sites.states for record in state.audit.read()]
    assert sorted((record.size, record.sha256) for record in logged) == sorted(
        (len(reply), hashlib.sha256(reply).hexdigest()) for reply in sites.replies
    )
    assert sum(record.epsilon == "unbounded" for record in logged) == len(sites.shares())
    status, shown = cli("client", "log", "--state", sites.states[0].folder)
    assert status == 0
    assert "moments" in shown
    assert "whose cost is unbounded: 1" in shown


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
def test_only_its_owner_can_read_the_state(consortium):
    sites = consortium()
    sites.run(sites.job())
    folder = sites.states[0].folder
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert not any(path.stat().st_mode & 0o077 for path in [folder, *files])
