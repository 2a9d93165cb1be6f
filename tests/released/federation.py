"""Opens the site and the server that a release stored, and runs their jobs."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import corneafed
from corneafed.client.handler import SiteHandler
from corneafed.client.membership import Membership
from corneafed.client.site_file import load_site_file
from corneafed.client.state import SiteState
from corneafed.common.cache import Cache
from corneafed.common.resources import Resources
from corneafed.server.coordinator import run_job
from corneafed.server.job import parse_job
from corneafed.server.job_store import JobStore
from corneafed.server.run_folder import RunFolder
from corneafed.server.state import ServerState
from corneafed.simulation.simulate import identities

HERE = Path(__file__).parent


def rounding():
    """Differs between processors on which numpy rounds differently."""
    rows = np.random.default_rng(0).normal(size=(240, 24))
    results = *np.linalg.svd(rows), *np.linalg.qr(rows), rows.T @ np.tanh(np.exp(rows))
    return hashlib.sha256(b"".join(each.tobytes() for each in results)).hexdigest()[:8]


same_arithmetic = pytest.mark.skipif(
    rounding() != "2d32ecb7",
    reason="a site recognises a repeated private query only if its floats are the very same",
)


class NeedsApprovalError(Exception):
    pass


class Federation:
    def __init__(self):
        self.site, self.jobs = (
            SiteState.open(Path("site")),
            JobStore(ServerState.open(Path("server"))),
        )
        self.resources = Resources(Path("weights"), Cache(None))
        keys = identities(["North"], seed=0)["North"]
        fold_key = Membership.of(self.site.folder).invitation.fold_key
        keys = keys.model_copy(update={"fold_key": fold_key})
        file = load_site_file(Path("site.yaml"))
        self.handler = SiteHandler(file, keys, self.resources, pytest.fail, state=self.site)

    def run(self, job, folder):
        def broadcast(payload, nodes):
            yield 1, self.handler.handle(payload)

        return run_job(broadcast, job, folder, self.resources).results

    def resume(self, name):
        stored = self.stored(name)
        return self.run(stored.job(), stored.folder)

    def stored(self, name):
        return next(each for each in self.jobs.all() if each.out.name == name)

    def notes_of(self, task, **entry):
        """Approve and run a new exact job, and return the notes of its report."""
        data = {"privacy": "none", "tasks": {task: entry}}
        job = parse_job(data, source="a test", beside=Path("recipes"), seed=0)
        folder = RunFolder(Path(job.id), several=False)
        with pytest.raises(NeedsApprovalError):
            self.run(job, folder)
        (request,) = self.site.approvals.waiting()
        assert ["alone" in concern for concern in request.runs[task].concerns] == [True]
        self.site.approvals.decide(request, "approved")
        return " ".join(self.run(job, folder)[0].notes)


def opened(monkeypatch, work, *folders):
    """Copy these folders over each other into `work`, and open the federation there."""

    def wait_for_a_person(seconds):
        raise NeedsApprovalError

    for folder in folders:
        shutil.copytree(folder, work, dirs_exist_ok=True)
    monkeypatch.chdir(work)
    monkeypatch.setattr("corneafed.server.coordinator.time.sleep", wait_for_a_person)
    return Federation()


def assert_same_answers(model, work):
    """Every release's models share the exams and the one backbone of 0.2.0."""
    shutil.copytree(model, work, dirs_exist_ok=True)
    shutil.copytree(HERE / "0.2.0" / "backbones", work / "backbones")
    expected = json.loads((work / "expected.json").read_text())
    found = corneafed.predict(work, HERE / "0.2.0/exams" / model.name.split("-")[0] / "site.yaml")
    row = {column: found.rows[0][column] for column in expected["row"]}
    assert row == pytest.approx(expected["row"], abs=2e-3)
    for target, members in expected["members"].items():
        for member, outputs in members.items():
            assert found.votes[target][member][0] == pytest.approx(outputs, abs=2e-3)
