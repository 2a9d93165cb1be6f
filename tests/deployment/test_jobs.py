"""The server owns a job: it outlasts the command that began it, and can be stopped at any time."""

import os
import random
import signal
import sys
import time

import pytest

from corneafed.client.results import list_results
from corneafed.client.state import SiteState
from corneafed.server import jobs
from corneafed.server.job import load_job
from corneafed.server.state import ServerState
from tests.deployment.hospitals import write_hospital, write_job, write_yaml
from tests.deployment.rig import Federation
from tests.processes import until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="sends signals")]

STOPS, SECONDS_TO_RESUME = 50, 30


def perceptron(rounds, hidden=8):
    member = {"kind": "perceptron", "columns": ["kmax", "thinnest"], "hidden": [hidden, hidden]}
    learner = {"kind": "gradient", "members": {"mlp": member}, "training": {"rounds": rounds}}
    return {"keratoconus": {"learner": learner}}


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("federation")
    with Federation(folder) as made, pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLWR_LOG_LEVEL", "INFO")  # so that a site logs each message that is cut short
        for number in range(3):
            policy = {"require_approval": number == 0}
            made.invite(write_hospital(folder, number, patients={"keratoconus": 40}, **policy))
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


def test_a_job_that_is_stopped_at_any_moment_resumes(federation, server, tmp_path):
    """Its weights fill two chunks, so much of a round is spent on uploads."""
    job = jobs.submit(server, load_job(write_job(tmp_path, perceptron(500, hidden=800)))).id

    def seconds_until_training():
        """Every site has answered a sum of the new run by the time that the rounds go on."""
        start = time.monotonic()
        until(lambda: any("Rounds of" in step.text for step in jobs.watch(server, job).steps))
        return time.monotonic() - start

    federation.sites[0].approve_job()
    seconds_until_training()
    rng, delays = random.Random(0), []
    for _ in range(STOPS):
        time.sleep(rng.uniform(0, 3))
        assert jobs.stop(server, job).state == "stopped"
        jobs.resume(server, job)
        delays.append(seconds_until_training())
        print(f"resumed in {delays[-1]:.1f} s, at a load of {os.getloadavg()[0]:.1f}", flush=True)
    logs = "".join((site.state / "link/supernode.log").read_text() for site in federation.sites)
    requests, replies = logs.count("Ignoring message"), logs.count("Ignoring reply")
    print(f"{requests} requests and {replies} replies were cut short")
    assert requests
    assert replies
    assert max(delays) < SECONDS_TO_RESUME
