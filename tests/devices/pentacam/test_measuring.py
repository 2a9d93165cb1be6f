import csv
from dataclasses import replace

import numpy as np
import pytest

from corneafed.common.cache import Cache
from corneafed.common.resources import Resources
from corneafed.cornea.topography import RADIUS
from corneafed.devices.pentacam import measuring
from corneafed.devices.pentacam.settings import PentacamSettings
from corneafed.simulation.synthetic.printing import print_map
from corneafed.simulation.synthetic.records import write_sheet
from corneafed.simulation.synthetic.screens import print_screen
from corneafed.simulation.synthetic.styles import STYLES
from corneafed.tasks.keratoconus.task import TASK
from tests.devices.pentacam.device import topography, write_matrices

EXAM = topography(0.5)
BARE = replace(STYLES[1], numbers="none")


@pytest.fixture(scope="module")
def resources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    return Resources(folder, Cache(folder / "cache.sqlite"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exams")
    print_screen(EXAM, STYLES[1], eye="OS", quality="Blinking").save(folder / "screen.png")
    print_map("sagittal", EXAM.sagittal, STYLES[1]).save(folder / "numbered.png")
    print_map("sagittal", EXAM.sagittal, BARE).save(folder / "bare.png")
    write_matrices(folder, "exam")
    return folder


@pytest.fixture
def measure(files, resources):
    def run(*rows, resources=resources, **settings):
        names = dict.fromkeys(name for row in rows for name in row)
        blank = dict.fromkeys(names, "")
        write_sheet(files, [{"case": n} | blank | row for n, row in enumerate(rows)])
        settings = PentacamSettings(export=files, **settings)
        export = TASK.read(settings, targets=TASK.targets, rules=TASK.rules(), training=False)
        return TASK.measure(export, settings, TASK.inputs, resources)

    return run


def error(case):
    return np.median(np.abs(case.images["sagittal_values"].values - EXAM.sagittal)[RADIUS <= 4])


def test_a_crop_a_screen_and_matrices_of_one_cornea_give_its_values(measure):
    rows = {"sagittal": "numbered.png"}, {"screen": "screen.png"}, {"matrices": "exam_CUR.CSV"}
    assert [error(case) < 0.3 for case in measure(*rows).cases] == [True] * 3


def test_a_screen_gives_its_eye_and_the_indices_that_the_sheet_lacks(measure):
    (case,) = measure({"screen": "screen.png", "thinnest": 444}).cases
    assert case.eye == "OS"
    assert case.numbers["kmax"] == round(EXAM.indices()["kmax"], 1)
    assert case.numbers["thinnest"] == 444


def test_a_screen_of_the_other_eye_is_a_problem(measure):
    (problem,) = measure({"screen": "screen.png", "eye": "OD"}).problems
    assert "row 2" in str(problem)
    assert "its eye is OD, but its screen says OS" in str(problem)


def test_a_screen_s_quality_status_is_a_warning_or_leaves_it_out(measure):
    assert "quality check" in str(measure({"screen": "screen.png"}).warnings)
    strict = measure({"screen": "screen.png"}, failed_quality="leave-out")
    assert (len(strict.cases), len(strict.left_out)) == (0, 1)


def test_a_map_with_no_numbers_has_no_values_and_a_warning_says_why(measure):
    export = measure({"sagittal": "bare.png"}, {"sagittal": "numbered.png"})
    assert [case.has("sagittal_values") for case in export.cases] == [False, True]
    assert "too few numbers are printed on it" in str(export.warnings)


def test_stated_scales_read_a_map_with_no_numbers(measure):
    scales = {"scales": {"sagittal": (55.5, 33)}, "scales_from": "screen.png"}
    (case,) = measure({"sagittal": "bare.png"}, **scales).cases
    assert error(case) < 0.3


def test_a_reading_is_the_same_alone_among_others_and_from_the_cache(
    measure, tmp_path, monkeypatch
):
    own = Resources(tmp_path, Cache(tmp_path / "cache.sqlite"))
    (alone,) = measure({"sagittal": "numbered.png"}, resources=own).cases
    _, among = measure({"sagittal": "bare.png"}, {"sagittal": "numbered.png"}).cases
    monkeypatch.delattr(measuring, "open_image")
    (cached,) = measure({"sagittal": "numbered.png"}, resources=own).cases
    assert len({case.images["sagittal_values"].digest() for case in (alone, among, cached)}) == 1


def test_check_writes_every_number_that_was_read_or_measured(cli, tmp_path, files):
    (export := tmp_path / "export").mkdir()
    (export / "a.png").write_bytes((files / "numbered.png").read_bytes())
    row = {"case": "=a", "patient": "p", "diagnosis": "suspect", "sagittal": "a.png"}
    write_sheet(export, [row | {"thinnest": 444}])
    values, page = tmp_path / "values.csv", tmp_path / "check.html"
    cli("check", "keratoconus", export, "--values", values, "--out", page)
    with values.open(encoding="utf-8-sig") as file:
        (written,) = csv.DictReader(file)
    assert written["case"] == "'=a"
    assert float(written["thinnest"]) == 444
    assert float(written["kmax"]) == pytest.approx(EXAM.indices()["kmax"], abs=1)
    assert "kmax" in written["computed"]
    assert "thinnest" not in written["computed"]
