"""A task that no hospital has installed, over real processes."""

import json
import sys

import pytest

import corneafed
from corneafed.simulation.synthetic import ulcer
from tests.deployment.hospitals import write_yaml
from tests.deployment.rig import Federation

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

STAINING = {
    "inputs": {"image": {"type": "picture"}, "age": None},
    "classes": {"pattern": ["point", "mixed", "flaky"]},
    "include": {"age": [20, None]},
}


def test_hospitals_list_an_export_and_approve_the_job(tmp_path):
    with Federation(tmp_path) as federation:
        for number in range(3):
            home = tmp_path / f"exports-{number}"
            ulcer.write(home / "photos", hospital=number, patients=16, seed=0, size=96)
            site = {"name": f"Hospital {number}", "exports": {"staining": {"export": "photos"}}}
            federation.invite(
                write_yaml(home / "site.yaml", site | {"policy": {"minimum_patients": 2}})
            )
        federation.open()
        for privacy in ("none", 3):
            job = {"privacy": privacy, "tasks": {"staining": STAINING}}
            out = tmp_path / f"run-{privacy}"
            running = federation.run(write_yaml(tmp_path / "job.yaml", job), out)
            federation.approve(running)
            running.finish()
            metrics = json.loads((out / "metrics.json").read_text("utf-8"))
            assert len(metrics["sites"]) == 3
            assert (metrics["privacy"] or {}).get("epsilon", "none") == privacy
            assert set(corneafed.load(out).model.inputs()) == {"image", "age"}
            assert any(row["pattern"] for row in corneafed.predict(out, home / "photos").rows)
