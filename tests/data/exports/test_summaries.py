import os

import pytest
import yaml

from corneafed import api
from corneafed.common.resources import Resources
from corneafed.data.exports.summaries import summaries_from
from corneafed.devices.casia2 import scan
from corneafed.devices.pentacam import matrices
from corneafed.simulation.synthetic import esi
from corneafed.studies.registry import task_named
from tests.devices.pentacam import device


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CORNEAFED_CACHE", str(tmp_path / "cache"))


def calls(monkeypatch, module, name):
    made, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: made.append(args) or real(*args))
    return made


def cases(task, export, measure=True):
    task, settings = task_named(task), api.export_settings(task, export)
    resources = Resources.default()
    with summaries_from(resources.cache):
        read = task.read(settings, targets=(), rules=task.rules(), training=False)
    return task.measure(read, settings, task.inputs, resources).cases if measure else read.cases


@pytest.fixture
def scans(tmp_path):
    settings = esi.write(tmp_path / "export", hospital=0, patients=2, seed=0)
    site = {"name": "A", "exports": {"esi": {"export": "export", **settings}}}
    (tmp_path / "site.yaml").write_text(yaml.safe_dump(site))
    return sorted(tmp_path.rglob("*.3dv"))


def traced(tmp_path):
    opened = (case.images["scan"] for case in cases("esi", tmp_path / "site.yaml"))
    return [(each.digest(), each.surfaces.front.tolist()) for each in opened]


def test_a_scan_is_traced_again_only_if_its_file_has_changed(scans, tmp_path, monkeypatch):
    for path in scans:
        os.utime(path, (1e9, 1e9))
    first, made = traced(tmp_path), calls(monkeypatch, scan, "trace")
    assert (traced(tmp_path), made) == (first, [])
    for path, other in ((scans[0], "spare"), (scans[1], scans[0].name)):
        path.rename(path.with_name(other))  # of the same size and date
    scans[0].with_name("spare").rename(scans[1])
    assert traced(tmp_path) == [first[1], first[0], *first[2:]]
    assert len(made) == 2


def test_reading_alone_caches_nothing_since_the_patient_may_have_withdrawn(scans, tmp_path):
    for path in scans:
        os.utime(path, (1e9, 1e9))
    assert cases("esi", tmp_path / "site.yaml", measure=False)
    assert b"sha256" not in Resources.default().cache.path.read_bytes()
    cases("esi", tmp_path / "site.yaml")
    assert b"sha256" in Resources.default().cache.path.read_bytes()


def test_a_scan_that_may_still_be_changing_is_not_cached(scans, tmp_path, monkeypatch):
    for path in scans:
        os.utime(path, (4e9, 4e9))
    traced(tmp_path)
    made = calls(monkeypatch, scan, "trace")
    traced(tmp_path)
    assert len(made) == len(scans)


def test_matrices_are_parsed_once_and_no_name_is_cached(tmp_path, monkeypatch):
    (export := tmp_path / "export").mkdir()
    stem, footer = "x_OD_15012020_0900", {"LastName": "Quillfeather", "PatientID": "ZX-4471"}
    device.write_matrices(export, stem, Eye="Right", **footer)
    (first,), made = cases("keratoconus", export), calls(monkeypatch, matrices, "_grid")
    (again,) = cases("keratoconus", export)
    assert (again.numbers, made) == (first.numbers, [])
    cached = Resources.default().cache.path.read_bytes()
    assert not any(word.encode() in cached for word in footer.values())
    device.write_matrices(export, stem, severity=0.9, **footer)
    assert cases("keratoconus", export)[0].numbers["kmax"] > first.numbers["kmax"] + 1
