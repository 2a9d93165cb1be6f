import getpass
import hashlib
import json
import os
import time

import numpy as np
import pytest

from corneafed.client.state import SiteState
from corneafed.common.folders import make_private, pages_folder
from corneafed.common.spec import pack
from corneafed.common.stored import StateError, now
from corneafed.data.exports.export import Export, Finding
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
    resumed = sites.run(job)
    assert resumed.flow.outcomes == undisturbed.flow.outcomes
    own = {"job_id": resumed.job_id, "date": resumed.date, "flow": resumed.flow}
    assert resumed == undisturbed.model_copy(update=own)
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
    logged = [
        record for state in sites.states for record in state.audit.read() if not record.person
    ]
    assert sorted((record.size, record.sha256) for record in logged) == sorted(
        (len(reply), hashlib.sha256(reply).hexdigest()) for reply in sites.replies
    )
    assert sum(record.epsilon == "unbounded" for record in logged) == len(sites.shares())
    status, shown = cli("client", "log", "--state", sites.states[0].folder)
    assert status == 0
    assert "moments" in shown
    assert f"approved  by {getpass.getuser()}" in shown
    assert "Warning" not in shown
    assert "whose cost is unbounded: 1" in shown


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
def test_only_its_owner_can_read_the_state(consortium):
    sites = consortium()
    sites.run(sites.job())
    folder = sites.states[0].folder
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert not any(path.stat().st_mode & 0o077 for path in [folder, *files])


def test_declining_stops_a_run_that_has_begun_even_after_a_restart(consortium):
    sites = consortium()
    state, job = sites.states[0], sites.job()
    sites.before_exchange = lambda: (
        sites.shares() and state.decide(state.approvals.all()[0], "declined")
    )
    assert refusal(sites, job) is Refusal.DECLINED
    sites.restart()
    assert refusal(sites, job) is Refusal.DECLINED
    assert len(sites.shares()) == 3


def test_an_approval_expires(consortium):
    sites = consortium(approval_days=5)
    job, state = PackedJob.of([run_config(sites)]), sites.states[0]
    assert refusal_of(sites, ProposeJob(job=job)) is Refusal.WAITING
    (request,) = sites.approve()
    for days, refused in ((-4, None), (-6, Refusal.UNKNOWN_RUN)):
        aged = {"status": "approved", "decided": now(days_later=days)}
        request.model_copy(update=aged).save(state.approvals.folder / f"{job.hash}.json")
        assert refusal_of(sites, OpenRun(job=job, run="run")) is refused
    assert refusal_of(sites, ProposeJob(job=job)) is Refusal.WAITING
    sites.approve()
    assert refusal_of(sites, OpenRun(job=job, run="run")) is None


def test_an_abandoned_job_stops_waiting_until_it_is_asked_about_again(consortium):
    sites = consortium()
    job, approvals = PackedJob.of([run_config(sites)]), sites.states[0].approvals
    refusal_of(sites, ProposeJob(job=job))
    os.utime(approvals.folder / f"{job.hash}.json", (time.time() - 301,) * 2)
    assert not approvals.waiting()
    refusal_of(sites, ProposeJob(job=job))
    assert approvals.waiting()


def test_a_damaged_approval_is_named_and_blocks_no_other_job(consortium, cli):
    sites = consortium(require_approval=False)
    job, state = PackedJob.of([run_config(sites)]), sites.states[0]
    refusal_of(sites, ProposeJob(job=job))
    (state.approvals.folder / f"{job.hash}.json").write_text("{")
    assert f"{job.hash}.json is damaged" in cli("client", "approve", "--state", state.folder)[1]
    assert refusal_of(sites, OpenRun(job=job, run="run")) is Refusal.STATE
    assert sites.run(sites.job()).targets
    assert refusal_of(sites, ProposeJob(job=job)) is Refusal.WAITING


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: [],
        lambda lines: lines[:-1],
        lambda lines: lines[:1] + lines[2:],
        lambda lines: [line.replace(b'"size":', b'"size":1') for line in lines[:1]] + lines[1:],
        lambda lines: [*lines[:-1], lines[-1].replace(b'"size":', b'"size":1')],
    ],
)
def test_an_edited_log_is_reported_for_good(consortium, cli, damage):
    sites = consortium()
    state, propose = sites.states[0], ProposeJob(job=PackedJob.of([run_config(sites)]))
    for _ in range(3):
        refusal_of(sites, propose)
    assert not state.faults()
    state.audit.path.write_bytes(b"\n".join(damage(state.audit.path.read_bytes().split(b"\n")[1:])))
    assert "audit log" in state.faults()[0]
    refusal_of(sites, propose)
    assert "Warning: The audit log" in cli("client", "log", "--state", state.folder)[1]
    assert cli("client", "log", "--json", "--state", state.folder)[0] == 1
    state.audit.path.unlink()
    assert "is missing" in state.faults()[0]


def test_a_crash_between_the_log_and_the_ledger_is_no_fault(consortium):
    state = consortium().states[0]
    state.log_act("first")
    ledger = state.ledger_file.read_bytes()
    state.log_act("second")
    state.ledger_file.write_bytes(ledger)
    with state.audit.path.open("ab") as file:
        file.write(b'\n{"format":1,"ti')
    state.log_act("third")
    assert not state.faults()


def test_purge_leaves_the_id_in_no_file_even_if_the_cache_is_damaged(consortium, cli):
    sites = consortium(require_approval=False)
    state, handler = sites.states[0], sites.handlers[0]
    sites.run(sites.job())
    problem = Finding("row 3", "s0-17.png cannot be read")
    handler.read = lambda *_: Export(sites.folder, tuple(sites.cases[0]), problems=(problem,))
    sites.kill_after(4)
    with pytest.raises(KilledError):
        sites.run(sites.job(1))
    sites.kill_after(7)
    with pytest.raises(KilledError):
        sites.run(sites.job())
    make_private(pages_folder())
    files = [state.log_file, pages_folder() / "check.html", sites.resources.cache.path]
    for file in files:
        file.write_text("s0-17" * 1000)

    def naming():
        paths = [*state.folder.rglob("*"), *files]
        return {p.parent.name for p in paths if p.is_file() and b"s0-17" in p.read_bytes()}

    assert {"jobs", "snapshots", "pages", state.folder.name} < naming()
    assert cli("client", "purge", "S0-17", "--state", state.folder)[0] == 0
    assert not naming()
    assert "s0-17" in state.withdrawals()
    assert list(state.audit.read())[-1].query == ("withdrew a patient",)
