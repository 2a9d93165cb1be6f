"""The server owns a job: it outlasts the command that began it, and can be stopped at any time."""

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
    with Federation(folder) as made:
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
    running = federation.run(write_job(tmp_path, perceptron(25)), tmp_path / "run")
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
    """Its weights fill several chunks, so much of a round is spent on uploads."""
    rng, sites = random.Random(0), federation.sites
    job = jobs.submit(server, load_job(write_job(tmp_path, perceptron(500, hidden=1024)))).id
    sites[0].approve_job()
    until(lambda: jobs.watch(server, job).curves)
    delays = []
    for _ in range(STOPS):
        time.sleep(rng.uniform(0, 3))
        assert jobs.stop(server, job).state == "stopped"
        goals, start = [site.messages_sent() + 5 for site in sites], time.monotonic()
        jobs.resume(server, job)
        # One may be the answer to the stopped run, and three open the run again.
        until(lambda: all(s.messages_sent() >= g for s, g in zip(sites, goals, strict=True)))  # noqa: B023
        delays.append(time.monotonic() - start)
        print(f"resumed in {delays[-1]:.1f} s", flush=True)
        until(lambda: any("Rounds of" in step.text for step in jobs.watch(server, job).steps))
    print(f"median {sorted(delays)[STOPS // 2]:.1f} s, longest {max(delays):.1f} s")
    assert max(delays) < SECONDS_TO_RESUME
