"""Three hospitals and a coordinator, as real processes, from nothing to trained models."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from corneafed.simulation.demo import write_hospitals
from tests.deployment.hospitals import (
    FAST,
    FINETUNE,
    PATIENTS,
    shrunk,
    write_hospital,
    write_job,
    write_yaml,
)
from tests.deployment.rig import Federation, command, fingerprint_in
from tests.processes import children_of, proc_fields, until

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and sets limits")

RECIPES = {"fast": FAST, "finetune": FINETUNE}


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    """The first site approves each job by hand, and the last is behind an inspecting proxy."""
    folder = tmp_path_factory.mktemp("federation")
    with Federation(folder) as made:
        for number in range(3):
            policy = {"require_approval": number == 0, "lifetime_epsilon": 100}
            made.invite(write_hospital(folder, number, **policy))
        made.inspect_tls_of(made.sites[-1])
        made.open()
        yield made


@pytest.fixture(scope="module")
def undisturbed(federation, tmp_path_factory):
    """Gives a recipe's reference run: its folder, and how many messages a site sent in it."""
    runs = {}

    def run(name):
        if name not in runs:
            folder, before = tmp_path_factory.mktemp(name), federation.sites[1].messages_sent()
            started(federation, folder, RECIPES[name]).finish()
            runs[name] = folder / "run", federation.sites[1].messages_sent() - before
        return runs[name]

    return run


def started(federation, folder, recipe, **job):
    running = federation.run(write_job(folder, {"keratoconus": recipe}, **job), folder / "run")
    federation.approve(running)
    return running


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def outcome(run):
    """Return the model and the metrics, without what names the job or its date."""
    model, metrics = contents(run / "model"), json.loads((run / "metrics.json").read_text())
    return (
        {name: each for name, each in model.items() if name not in ("README.md", "run.json")},
        {key: each for key, each in metrics.items() if key not in ("job_id", "date")},
    )


def ledgers(federation):
    """Return each site's charges. The rest of the file follows the growing audit log."""
    return [json.loads((s.state / "ledger.json").read_text())["entries"] for s in federation.sites]


def after_messages(site, count, running):
    goal = site.messages_sent() + count
    until(lambda: site.messages_sent() >= goal or running.ended)
    assert not running.ended, running.output


def assert_everyone_has(federation, run):
    ours = {name: each for name, each in contents(run).items() if "manuscript/" not in name}
    for site in federation.sites:
        newest = max((site.state / "results").iterdir(), key=lambda each: each.stat().st_mtime)
        assert ours.items() <= contents(newest).items()
        assert f"Results: {newest}" in site.do("status")
    return newest


@pytest.mark.parametrize(
    "tasks", [["esi", "ulcer"], pytest.param([*PATIENTS], marks=pytest.mark.slow)], ids=len
)
def test_tasks_are_approved_trained_and_delivered(federation, tmp_path, tasks):
    job, run = write_job(tmp_path, {task: shrunk(task) for task in tasks}), tmp_path / "run"
    careful, *others = federation.sites
    running = federation.run(job, run)

    careful.client.says(f"type: corneafed client approve --state '{careful.state}'")
    until(lambda: "Waiting for approval" in federation.do("status"))
    assert f"at {careful.name}\n" in federation.do("status")
    until(lambda: "waits for your approval" in careful.do("status"))
    until(lambda: f"at {careful.name}\n" in others[0].do("status"))
    assert "sites take one at a time" in federation.do("run", job, "--out", run, status=1)
    careful.approve_job()
    running.finish()

    assert {each.name for each in run.iterdir()} == {*tasks, "report.html"}
    for task in tasks:
        metrics = json.loads((run / task / "metrics.json").read_text())
        assert metrics["sites"] == [site.name for site in federation.sites]
    received = assert_everyone_has(federation, run)
    predicted = command("predict", received / "ulcer", others[-1].file, "--out", tmp_path / "p.csv")
    assert "predictions" in predicted
    for site in federation.sites:
        assert site.proxy.carried > (run / "ulcer" / "model" / "model.safetensors").stat().st_size
        assert not (site.home / "home").exists()
    assert f"Finished: {run}" in federation.do("status")
    assert "no unfinished job" in federation.do("resume", run, status=2)


def test_a_hospital_listens_on_loopback_alone(federation):
    worker = federation.sites[0].client.process.pid
    held = {
        str(fd.readlink())
        for pid in (worker, *children_of(worker))
        for fd in Path(f"/proc/{pid}/fd").iterdir()
        if fd.exists()
    }
    tables = [Path(f"/proc/net/{name}") for name in ("tcp", "tcp6")]
    rows = [line.split() for t in tables if t.exists() for line in t.read_text().splitlines()[1:]]
    listening = [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in held]
    assert [address.partition(":")[0] for address in listening] == ["0100007F"]


def kill_a_site_then_the_server(federation, folder, recipe, *, length, seed, **job):
    """Kill each at a random message inside the run, and return the resumed job's process."""
    rng = random.Random(seed)
    site, running = rng.choice(federation.sites), started(federation, folder, recipe, **job)
    running.says("Training keratoconus")
    after_messages(site, rng.randint(1, length // 3), running)
    site.client.kill()
    site.start()
    running.says("Training keratoconus", times=2)
    after_messages(site, rng.randint(1, length // 3), running)
    federation.server.kill()
    running.kill()
    # The job's process outlives the server by a moment.
    until(lambda: "waiting for the server to start again" in federation.do("status"), seconds=30)
    (folder / "keratoconus.yaml").write_text("edited: since")
    federation.start()
    return federation.resume(folder / "run")


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_kills_leave_the_model_unchanged(federation, undisturbed, tmp_path, name, seed):
    reference, length = undisturbed(name)
    kill_a_site_then_the_server(
        federation, tmp_path, RECIPES[name], length=length, seed=seed
    ).finish()
    assert outcome(tmp_path / "run") == outcome(reference)
    assert_everyone_has(federation, tmp_path / "run")


@pytest.mark.slow
def test_a_private_run_is_charged_once_whatever_is_killed(federation, tmp_path):
    before = ledgers(federation)
    kill_a_site_then_the_server(federation, tmp_path, FAST, length=3, seed=0, privacy=3).finish()
    for earlier, (*kept, added) in zip(before, ledgers(federation), strict=True):
        assert (kept, added["budget"]["epsilon"]) == (earlier, 3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["describe", "evaluate"])
def test_other_kinds_of_job_are_approved_run_and_delivered(federation, tmp_path, kind):
    entry = None
    if kind == "evaluate":  # of a model that these sites did not train
        recipe = write_yaml(tmp_path / "recipe.yaml", FAST)
        export = write_hospital(tmp_path, 4, patients={"keratoconus": 150})
        command(
            "simulate",
            "keratoconus",
            "--data",
            export,
            "--recipe",
            recipe,
            "--out",
            tmp_path / "other",
        )
        entry = {"model": "other/model"}
    job = {"kind": kind, "privacy": "none", "tasks": {"keratoconus": entry}}
    running = federation.run(write_yaml(tmp_path / "job.yaml", job), tmp_path / "run")
    federation.approve(running)
    running.finish()
    assert_everyone_has(federation, tmp_path / "run")


def checkpoints(run):
    return list(run.rglob("*.checkpoint"))


@pytest.mark.slow
def test_a_private_network_loses_no_round(federation, tmp_path):
    """The noise plan allows each round once, so a resumed run must reuse the stored releases."""
    site, running = federation.sites[1], started(federation, tmp_path, FINETUNE, privacy=8)
    running.says("Rounds of ")
    after_messages(site, 2, running)
    for process in (running, federation.server, site.client):
        process.kill()
    answers = {file: file.read_bytes() for file in site.state.rglob("*.answer")}
    charged = ledgers(federation)
    federation.start()
    site.start()
    running = federation.resume(tmp_path / "run")
    running.says("Rounds of ")
    after_messages(site, 3, running)
    assert answers
    assert {file: file.read_bytes() for file in answers} == answers
    running.finish()
    assert ledgers(federation) == charged


@pytest.mark.slow
def test_kills_and_a_checkpoint_that_cannot_be_written_leave_the_model_unchanged(
    federation, undisturbed, tmp_path
):
    (reference, length), run = undisturbed("finetune"), tmp_path / "run"
    running = kill_a_site_then_the_server(federation, tmp_path, FINETUNE, length=length, seed=0)
    (file,) = until(lambda: checkpoints(run))
    resource.prlimit(federation.job_process(), resource.RLIMIT_FSIZE, (10_000, 10_000))
    assert str(file) in running.finish(status=1)
    assert "could not be written" in federation.do("status")
    federation.resume(run).finish()
    assert outcome(run) == outcome(reference)


@pytest.mark.slow
def test_sites_come_and_go_around_a_running_job(federation, undisturbed, tmp_path):
    reference, _ = undisturbed("fast")
    members, running = list(federation.sites), started(federation, tmp_path, FAST)
    running.says("Training keratoconus")
    members[1].proxy.cut()
    newcomer = federation.invite(write_hospital(tmp_path, 3, patients={"keratoconus": 2}))
    federation.sites.remove(newcomer)
    newcomer.start()
    try:
        newcomer.client.says("has not been admitted")
        federation.admit(newcomer)
        newcomer.client.says("Connected to")
        members[0].confirm(federation.roster)
        roster = fingerprint_in(federation.do("revoke", newcomer.name))
        newcomer.client.says("has revoked this site")
        assert "has revoked this site" in newcomer.do("status")
    finally:
        newcomer.client.kill()
        members[1].proxy.mend()
    running.finish()
    assert outcome(tmp_path / "run") == outcome(reference)

    running = federation.run(tmp_path / "job.yaml", tmp_path / "next")
    running.says(f"waiting for {members[2].name} to confirm the roster")
    federation.do("stop")
    assert "The job was stopped." in running.finish(status=1)
    for site in members:
        site.client.says("Roster 5 waits to be confirmed")
        site.confirm(roster)


@pytest.mark.slow
def test_a_link_cut_for_two_minutes_pauses_the_run(federation, undisturbed, tmp_path):
    reference, length = undisturbed("finetune")
    site, running = federation.sites[1], started(federation, tmp_path, FINETUNE)
    after_messages(site, length // 2, running)
    site.proxy.cut()
    mend_at = time.monotonic() + 120
    running.says(f"Paused: waiting for {site.name} to connect")
    assert f"{site.name}: offline since" in federation.do("status")
    until(lambda: "No answer came" in site.do("status"))
    until(lambda: time.monotonic() > mend_at)
    site.proxy.mend()
    assert running.finish().count("Training keratoconus") == 1
    assert outcome(tmp_path / "run") == outcome(reference)


@pytest.mark.slow
def test_connections_reset_at_random_change_nothing(federation, undisturbed, tmp_path):
    reference, _ = undisturbed("finetune")
    rng, proxy = random.Random(0), federation.sites[1].proxy
    proxy.drops = lambda: rng.random() < 0.03
    try:
        started(federation, tmp_path, FINETUNE).finish()
    finally:
        proxy.drops = lambda: False
    assert outcome(tmp_path / "run") == outcome(reference)


@pytest.mark.slow
def test_a_job_outlives_a_restart_of_the_server_alone(federation, undisturbed, tmp_path):
    reference, length = undisturbed("finetune")
    running = started(federation, tmp_path, FINETUNE)
    after_messages(federation.sites[1], length // 2, running)
    federation.server.kill()
    running.says("waiting for the server to start again")
    federation.start()
    running.finish()
    assert outcome(tmp_path / "run") == outcome(reference)


@pytest.mark.slow
def test_a_disk_that_fills_under_a_checkpoint(federation, undisturbed, tmp_path):
    reference, _ = undisturbed("finetune")
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", tmp_path]).returncode:
        pytest.skip("cannot mount a tmpfs")
    try:
        run, running = tmp_path / "run", started(federation, tmp_path, FINETUNE)
        until(lambda: checkpoints(run))
        with pytest.raises(OSError, match="No space"):
            (tmp_path / "ballast").write_bytes(bytes(40_000_000))
        assert "No space left on device" in running.finish(status=1)
        (tmp_path / "ballast").unlink()
        federation.resume(run).finish()
        assert outcome(run) == outcome(reference)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.slow
def test_an_idle_client_uses_under_two_percent_of_a_core(federation):
    worker = federation.sites[1].client.process.pid

    def ticks():
        every = map(proc_fields, (worker, *children_of(worker)))
        return sum(int(fields[11]) + int(fields[12]) for fields in every)

    time.sleep(15)  # polling slows down as nothing happens
    before = ticks()
    time.sleep(30)
    share = (ticks() - before) / 100 / 30
    print(f"idle client: {share:.2%} of a core")
    assert share < 0.02


@pytest.mark.slow
def test_the_demos_job_runs_with_default_policies_and_real_weights(tmp_path):
    with Federation(tmp_path) as federation:
        for file in write_hospitals(tmp_path / "hospitals", seed=0):
            federation.invite(file)
        federation.open()
        running = federation.run(tmp_path / "hospitals" / "job.yaml", tmp_path / "run")
        for site in federation.sites:
            site.approve_job()
        running.finish(seconds=3600)
        assert len(list((tmp_path / "run").glob("*/model"))) == 5
        assert_everyone_has(federation, tmp_path / "run")
