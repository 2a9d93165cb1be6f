import csv
import shutil

import numpy as np
import pytest
from PIL import Image

from corneafed import api
from corneafed.cornea.topography import MAPS
from corneafed.inference.check import inspection
from corneafed.simulation.synthetic import keratoconus
from corneafed.simulation.synthetic.records import write_sheet
from tests.devices.pentacam import device


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    keratoconus.write(folder, hospital=0, patients=8, seed=0, size=128)
    return folder


@pytest.fixture
def export(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "export")


@pytest.fixture
def rows(export):
    """The export's rows, from row 2 of the sheet. Write them back with `write_sheet`."""
    with (export / "cases.csv").open() as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_clean_export_is_counted_and_left_untouched(cli, export, rows, tmp_path):
    before = contents(export)
    status, output = cli("check", "keratoconus", export, "--out", tmp_path / "check.html")
    normal = sum(row["diagnosis"] == "normal" for row in rows)
    assert (status, contents(export)) == (0, before)
    assert f"{len(rows)} usable cases of 8 patients" in output
    assert f"diagnosis: normal {normal}," in output
    assert "No problems" in output


def test_every_problem_is_listed_at_once_in_the_order_of_its_row(cli, export, rows, tmp_path):
    rows[0]["kmax"], rows[0]["thinnest"] = "7.4", "0.52"
    (export / rows[1]["sagittal"]).write_bytes(b"not an image")
    (export / rows[1]["thickness"]).write_bytes(b"")
    rows[2]["diagnosis"], rows[3]["k1"], rows[4]["exclude"] = "normall", "400", "graft"
    (export / rows[3]["sagittal"]).write_bytes(b"")
    rows[9]["back_elevation"] = "nowhere.jpg"
    write_sheet(export, rows)
    status, output = cli("check", "keratoconus", export, "--out", tmp_path / "check.html")
    expected = [
        (2, "looks like a radius in mm"),
        (2, "looks like mm"),
        (3, "is not a readable image"),
        (3, "is empty"),
        (4, "did you mean 'normal'"),
        (5, "outside the possible range"),
        (5, "is empty"),
        (11, "is missing from the export"),
    ]
    lines = output.partition("Problems (8)\n")[2].splitlines()
    assert status == 2
    assert "row 6: excluded by the site" in output
    for line, (row, cause) in zip(lines[:8], expected, strict=True):
        assert line.startswith(f"  cases.csv, row {row}: ")
        assert cause in line


def test_duplicates_that_conflict_are_problems_and_others_are_warnings(export, rows):
    first = rows[0] | {"diagnosis": "normal"}
    resaved = {name: f"{name}.jpg" for name in MAPS}
    for name in MAPS:
        Image.open(export / rows[3][name]).resize((200, 200)).save(export / resaved[name])
    shutil.copy(export / first["sagittal"], export / "copy.jpg")
    twins = [
        first | {"case": "again"},
        first | {"case": "relabelled", "diagnosis": "suspect"},
        {"case": "other", "patient": "x", "diagnosis": "normal", "sagittal": "copy.jpg"},
        rows[3] | {"case": "resaved"} | resaved,
    ]
    write_sheet(export, [first, *twins[:3], *rows[1:], twins[3]])
    checked = api.check("keratoconus", export).export
    relabelled, other = map(str, checked.problems)
    again, similar = map(str, checked.warnings)
    assert "row 4" in relabelled
    assert "labels conflict (suspect, normal)" in relabelled
    assert "the same sagittal as cases.csv, row 2, but the patients conflict" in other
    assert again.startswith("cases.csv, row 3: possible duplicate")
    assert similar.endswith("looks the same as cases.csv, row 8")


def test_rows_with_the_same_indices_and_no_image_are_a_warning(export, rows):
    numbers = [{name: cell for name, cell in row.items() if name not in MAPS} for row in rows]
    write_sheet(export, [*numbers, numbers[1] | {"case": "again", "patient": "x"}])
    (warning,) = api.check("keratoconus", export).export.warnings
    assert "the same as cases.csv, row 3, but the patients conflict" in warning.cause


def test_no_two_public_exams_are_taken_for_duplicates(public_data):
    checked = api.check("keratoconus", public_data / "keratoconus").export
    assert (len(checked.cases), checked.problems, checked.warnings) == (415, (), ())


def test_a_screen_whose_maps_cannot_be_found_is_a_problem_of_its_row(tmp_path):
    device.screen().save(tmp_path / "whole.jpg")
    device.screen().crop((0, 0, 800, 910)).save(tmp_path / "cut.jpg")
    write_sheet(tmp_path, [{"screen": "whole.jpg"}, {"screen": "cut.jpg"}])
    checked = api.check("keratoconus", tmp_path, labelled=False)
    (problem,) = checked.export.problems
    assert (problem.origin, list(checked.previews[0][1])) == ("cases.csv, row 3", list(MAPS))


def test_a_site_file_and_a_job_give_the_words_and_classes(cli, export, rows, tmp_path):
    write_sheet(export, [row | {"diagnosis": "KC"} for row in rows])
    site, job = tmp_path / "site.yaml", tmp_path / "job.yaml"
    site.write_text(
        "name: A\nexports: {keratoconus: {export: export, words: {diagnosis: {KC: ectasia}}}}"
    )
    job.write_text(
        "privacy: none\ntasks: {keratoconus: {classes: {diagnosis: {healthy: a, ectasia: b}}}}"
    )
    status, output = cli("check", "keratoconus", site, "--job", job, "--out", tmp_path / "a.html")
    assert (status, f"healthy 0, ectasia {len(rows)}" in output) == (0, True)


def test_the_page_is_never_written_into_the_export_or_over_a_file(
    cli, export, monkeypatch, tmp_path
):
    before = contents(export)
    (tmp_path / "kept.html").write_text("kept")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.chdir(export / "images")
    assert cli("check", "keratoconus", export, "--out", "page.html")[0] == 2
    assert cli("check", "keratoconus", export, "--out", tmp_path / "kept.html")[0] == 2
    assert [cli("check", "keratoconus", "..")[0] for _ in range(2)] == [0, 0]
    assert (contents(export), (tmp_path / "kept.html").read_text()) == (before, "kept")
    assert len(list(tmp_path.glob("check-keratoconus-*.html"))) == 2


def test_a_large_export_shows_an_even_sample(export, rows, monkeypatch):
    monkeypatch.setattr(inspection, "CASES_SHOWN", 3)
    shown = [case.id for case, _ in api.check("keratoconus", export).previews]
    assert shown == [row["case"] for row in rows[:: int(np.ceil(len(rows) / 3))]]


def test_the_page_shows_every_map_and_keeps_text_as_text(cli, export, rows, tmp_path, browser_page):
    rows[0]["case"] = rows[1]["diagnosis"] = markup = "<img src=x onerror=alert(1)>"
    write_sheet(export, rows)
    cli("check", "keratoconus", export, "--out", tmp_path / "check.html")
    browser_page.goto((tmp_path / "check.html").as_uri())
    widths = browser_page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert widths == [160] * 4 * (len(rows) - 1)
    assert browser_page.inner_text("body").count(markup) == 2
