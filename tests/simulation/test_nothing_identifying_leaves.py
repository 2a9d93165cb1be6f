import os
from pathlib import Path

import pytest

from corneafed.common.resources import Resources
from corneafed.cornea.drawing import draw
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.server.coordinator import run_job
from corneafed.server.job import parse_job
from corneafed.server.run_folder import RunFolder
from corneafed.simulation.engines import over_network
from corneafed.simulation.simulate import identities
from corneafed.simulation.site import SimulatedSite
from tests.devices.pentacam.device import topography

MARKER = "zqxmarker"
RECIPE = "learner: {kind: closed_form, members: {map: {kind: shape, picture: sagittal}}}"


def export_with_marker(folder):
    folder.mkdir()
    lines = ["case,patient,name,sagittal,diagnosis,exclude"]
    for n in range(30):
        values = topography(n % 2, person=n).sagittal
        draw("sagittal", values, size=64).save(folder / f"{MARKER}-{n}.png")
        label, reason = ("normal", "keratoconus")[n % 2], MARKER * (n == 0)
        lines.append(f"{MARKER}c{n},{MARKER}p{n},Jo {MARKER},{MARKER}-{n}.png,{label},{reason}")
    (folder / "cases.csv").write_text("\n".join(lines))
    return folder


def test_a_marker_in_ids_names_files_and_an_exception_never_reaches_the_server(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("PYTHONPATH", os.fspath(Path(__file__).parents[2]))
    export, server, messages = export_with_marker(tmp_path / MARKER), tmp_path / "server", []
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    site = SimulatedSite(
        settings={
            "name": "North",
            "exports": {"keratoconus": {"export": str(export)}},
            # Alone, so that no mask could hide the marker. No patient is held back either.
            "policy": {"minimum_sites": 1, "minimum_patients": 1},
        },
        identity=identities(["North"], seed=0)["North"],
        patients=None,
        error_file=tmp_path / "error.txt",
    )

    def work(broadcast):
        def recorded(payload, nodes):
            for node, reply in broadcast(payload, nodes):
                messages.extend([payload, reply])
                yield node, reply

        def run(privacy, name):
            data = {"privacy": privacy, "tasks": {"keratoconus": {"recipe": "recipe.yaml"}}}
            job = parse_job(data, source="a test", beside=tmp_path, seed=0)
            run_job(recorded, job, RunFolder(server / name, several=False), Resources.default())

        run("none", "exact")
        run(1, "private")
        (export / f"{MARKER}-1.png").write_text("no longer an image")
        with pytest.raises(RefusedError) as caught:
            run("none", "failed")
        return caught.value

    error = over_network([site.save(tmp_path / "site.json")], work, tmp_path / "network")
    assert error.refusal is Refusal.EXPORT
    assert MARKER in site.error_file.read_text()
    (superlink,) = (tmp_path / "network").glob("*/server")
    files = [file for folder in (server, superlink) for file in folder.rglob("*") if file.is_file()]
    assert {"report.html", "server.log"} <= {file.name for file in files}
    seen = [*messages, *(file.read_bytes() for file in files), f"{error} {caplog.text}".encode()]
    assert not any(MARKER.encode() in each.lower() for each in seen)
