"""The server owns a job: it outlasts the command that began it, and can be stopped at any time."""

import os
import random
import signal
import sys
import threading
import time
from contextlib import contextmanager, nullcontext

import pytest

from corneafed.client.results import list_results
from corneafed.client.state import SiteState
from corneafed.server import jobs
from corneafed.server.job import load_job
from corneafed.server.state import ServerState
from tests.deployment.hospitals import TABLE, write_job, write_yaml
from tests.deployment.rig import Federation
from tests.processes import until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="sends signals")]

TABLE_ONLY = {"keratoconus": {"learner": {"kind": "closed_form", "members": {"table": TABLE}}}}
DIAGNOSES = ("normal", "suspect", "keratoconus")
STOPS, SECONDS_TO_RESUME = 50, 30
REPLIES_TO_RESUME = 3  # of each site; the first may still belong to the run that was stopped


def perceptron(rounds):
    member = {"kind": "perceptron", "columns": ["kmax", "thinnest"], "hidden": [8]}
    learner = {"kind": "gradient", "members": {"mlp": member}, "training": {"rounds": rounds}}
    return {"keratoconus": {"learner": learner}}


def write_table_hospital(folder, number, **policy):
    """A site with indices alone, since it would check its maps whenever it opens a run."""
    rng, home = random.Random(number), folder / f"exports-{number}"
    rows = ["patient,diagnosis,kmax,thinnest,astigmatism"]
    for patient in range(60):
        grade = patient % 3
        kmax, thinnest = rng.gauss(44 + 4 * grade, 1), rng.gauss(545 - 40 * grade, 15)
        diagnosis, astigmatism = DIAGNOSES[grade], rng.uniform(0.5, 2) + grade
        rows.append(f"{number}-{patient},{diagnosis},{kmax:.2f},{thinnest:.0f},{astigmatism:.2f}")
    home.mkdir()
    (home / "cases.csv").write_text("\n".join(rows))
    site = {"name": f"Hospital {number}", "exports": {"keratoconus": {"export": "."}}}
    return write_yaml(home / "site.yaml", site | {"policy": policy})


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("federation")
    with Federation(folder) as made, pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLWR_LOG_LEVEL", "INFO")  # so that a site logs each message that is cut short
        for number in range(3):
            policy = {"require_approval": number == 0}
            made.invite(write_table_hospital(folder, number, **policy))
        made.open()
        yield made


@pytest.fixture
def server(federation):
    yield ServerState(federation.state)
    federation.do("stop")


def test_a_job_outlasts_its_terminal_and_its_server(federation, server, tmp_path):
    careful = federation.sites[0]
    running = federation.run(write_job(tmp_path, perceptron(8)), tmp_path / "run")
    job = until(server.current_job)
    until(lambda: jobs.watch(server, job).awaited == {careful.name: "to approve the job"})
    running.process.send_signal(signal.SIGINT)
    assert "The job was stopped." in running.finish(status=130)
    assert jobs.watch(server, job).state == "stopped"

    running = federation.resume(tmp_path / "run")
    running.says("Waiting for approval")
    running.kill()
    careful.approve_job()
    curves = until(lambda: jobs.watch(server, job).curves)["keratoconus"].lines["mlp"]
    federation.server.kill()
    assert jobs.watch(server, job).state == "running"
    federation.start()
    until(lambda: jobs.watch(server, job).state == "finished")

    (result,) = jobs.result(server, job).results
    assert result.exhibits[0].lines["mlp"][: len(curves)] == curves
    assert list_results(SiteState(careful.state))[0].model


def test_a_reason_for_declining_reaches_the_coordinator(federation, server, tmp_path):
    file = {
        "title": "Teenagers: 2/3",
        "kind": "describe",
        "privacy": 1,
        "tasks": {"keratoconus": {}},
    }
    job = load_job(write_yaml(tmp_path / "job.yaml", file))
    assert jobs.submit(server, job).out == jobs.submit(server, job).out
    careful = federation.sites[0]
    (request,) = until(SiteState(careful.state).approvals.waiting)
    careful.do("approve", request.job, "--decline", "--reason", "ethics")
    until(lambda: jobs.watch(server, job.id).state == "failed")
    assert "Their reason: we have no ethics approval" in federation.do("status")
    careful.do("approve", request.job)
    assert "Report:" in federation.do("resume", jobs.watch(server, job.id).out)
    assert f"{job.id}  finished  Teenagers: 2/3" in federation.do("jobs").splitlines()[0]


def test_a_job_that_no_site_offers_leaves_nothing_to_resume(federation, server, tmp_path):
    job = write_yaml(tmp_path / "job.yaml", {"privacy": "none", "tasks": {"ulcer": None}})
    assert "offered by 0" in federation.do("run", job, "--out", tmp_path / "run", status=2)
    assert not any((tmp_path / "run").iterdir())
    assert not jobs.list_jobs(server)[0].resumable


def node_log(site):
    return (site.state / "link/supernode.log").read_text()


def await_replies(server, sites, count):
    """Wait until every site has sent this many more, or the job has ended."""
    goals = {site: site.messages_sent() + count for site in sites}
    until(lambda: not server.current_job() or all(s.messages_sent() >= goals[s] for s in sites))


@contextmanager
def request_half_sent(server, site):
    """Stall the site's link for the block, once its next request has been announced to it."""
    announced, stalled = node_log(site).count("Receiving"), threading.Event()

    def stall():
        if not stalled.is_set() and node_log(site).count("Receiving") > announced:
            site.proxy.cut()
            stalled.set()
        return False

    site.proxy.drops = stall
    until(lambda: stalled.is_set() or not server.current_job())
    try:
        yield
    finally:
        site.proxy.drops = lambda: False
        site.proxy.mend()


def test_half_a_request_blocks_no_site(federation, server, tmp_path):
    sites, job = federation.sites, jobs.submit(server, load_job(write_job(tmp_path, TABLE_ONLY))).id
    sites[0].approve_job()
    await_replies(server, sites, 2)
    before = node_log(sites[1]).count("Ignoring message")
    with request_half_sent(server, sites[1]):
        jobs.stop(server, job)
        jobs.resume(server, job)
        until(lambda: jobs.watch(server, job).steps)  # by now the first run has been stopped
    await_replies(server, sites, REPLIES_TO_RESUME)
    assert jobs.watch(server, job).cause is None
    assert node_log(sites[1]).count("Ignoring message") > before


def test_a_job_that_is_stopped_at_any_moment_resumes(federation, server, tmp_path):
    """Every other stop falls within a request. A new job follows a finished one."""
    file, sites, submitted = write_job(tmp_path, TABLE_ONLY), federation.sites, []

    def submit():
        submitted.append(jobs.submit(server, load_job(file)))
        sites[0].approve_job()
        return submitted[-1].id

    job, before = submit(), sites[1].messages_sent()
    until(lambda: not server.current_job())
    length = sites[1].messages_sent() - before
    rng, delays = random.Random(0), []
    while len(delays) < STOPS:
        if not server.current_job():
            job = submit()
        await_replies(server, sites, rng.randrange(length - REPLIES_TO_RESUME))
        time.sleep(rng.uniform(0, 0.5))
        with request_half_sent(server, rng.choice(sites)) if len(delays) % 2 else nullcontext():
            stopped = jobs.stop(server, job).state == "stopped"
            time.sleep(0.5)  # for the server to end the run
        if stopped:
            start = time.monotonic()
            jobs.resume(server, job)
            await_replies(server, sites, REPLIES_TO_RESUME)
            delays.append(time.monotonic() - start)
            print(f"resumed in {delays[-1]:.1f} s, load {os.getloadavg()[0]:.1f}", flush=True)
    until(lambda: not server.current_job())

    logs = "".join(map(node_log, sites))
    requests, replies = logs.count("Ignoring message"), logs.count("Ignoring reply")
    print(f"{len(submitted)} jobs; {requests} requests and {replies} replies were cut short")
    assert min(requests, replies) > 0
    assert {jobs.watch(server, each.id).state for each in submitted} == {"finished"}
    assert len({(each.out / "model/model.safetensors").read_bytes() for each in submitted}) == 1
    assert max(delays) < SECONDS_TO_RESUME
