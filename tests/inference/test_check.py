import csv
import shutil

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
    keratoconus.write(folder, hospital=0, patients=8, seed=0)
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
    again, similar = (str(each) for each in checked.warnings if each.other)
    assert "row 4" in relabelled
    assert "labels conflict (suspect, normal)" in relabelled
    assert "the same sagittal as cases.csv, row 2, but the patients conflict" in other
    assert again.startswith("cases.csv, row 3: possible duplicate")
    assert similar.endswith("back_elevation, saved again, as cases.csv, row 8")


@pytest.mark.parametrize(("blank", "kind"), [((), "problems"), (("k1", "k2", "kmean"), "warnings")])
def test_the_same_indices_are_a_problem_if_too_many_to_be_chance(export, rows, blank, kind):
    numbers = [{n: cell for n, cell in row.items() if n not in (*MAPS, *blank)} for row in rows]
    write_sheet(export, [*numbers, numbers[1] | {"case": "again", "patient": "x"}])
    (found,) = (f for f in getattr(api.check("keratoconus", export).export, kind) if f.other)
    assert "the same numbers as cases.csv, row 3, but the patients conflict" in found.cause


@pytest.mark.slow
def test_no_public_export_has_a_problem(public_data):
    for task, name, cases in [
        ("keratoconus", "keratoconus", 415),
        ("keratoconus", "orbscan-indices", 149),
        ("ulcer", "ulcer", 263),
    ]:
        checked = api.check(task, public_data / name).export
        assert (len(checked.cases), checked.problems) == (cases, ())
        assert not [warning for warning in checked.warnings if warning.other]


def test_a_screen_whose_maps_cannot_be_found_is_a_problem_of_its_row(tmp_path):
    device.screen().save(tmp_path / "whole.jpg")
    device.screen().crop((0, 0, 800, 910)).save(tmp_path / "cut.jpg")
    write_sheet(tmp_path, [{"screen": "whole.jpg"}, {"screen": "cut.jpg"}])
    checked = api.check("keratoconus", tmp_path, labelled=False)
    (problem,) = checked.export.problems
    assert (problem.origin, problem.other) == ("cases.csv, row 3", None)
    shown = [*checked.suspect_previews, *checked.previews]
    assert any(images.keys() >= {*MAPS} for _, images in shown)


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
    monkeypatch.setenv("CORNEAFED_CACHE", str(tmp_path))
    monkeypatch.chdir(export / "images")
    assert cli("check", "keratoconus", export, "--out", "page.html")[0] == 2
    assert cli("check", "keratoconus", export, "--out", tmp_path / "kept.html")[0] == 2
    assert [cli("check", "keratoconus", "..")[0] for _ in range(2)] == [0, 0]
    assert (contents(export), (tmp_path / "kept.html").read_text()) == (before, "kept")
    assert len(list(tmp_path.glob("pages/check-keratoconus-*.html"))) == 2


def test_suspect_cases_are_all_listed_but_only_so_many_are_drawn(export, rows, monkeypatch):
    monkeypatch.setattr(inspection, "SUSPECTS_SHOWN", 1)
    monkeypatch.setattr(inspection, "CASES_SHOWN", 1)
    for row in rows[:2]:
        (export / row["sagittal"]).write_bytes(b"")
    checked = api.check("keratoconus", export)
    assert len({each.origin for each in checked.export.problems}) == 2
    assert len(checked.suspect_previews) == 1


def test_the_preview_has_every_suspect_case_and_then_whole_patients(export, rows, monkeypatch):
    monkeypatch.setattr(inspection, "CASES_SHOWN", 6)
    Image.new("RGB", (224, 224), "white").save(export / rows[-1]["sagittal"])
    checked = api.check("keratoconus", export)
    (case, images), *_ = checked.suspect_previews
    assert (case.id, images["sagittal"].min()) == (rows[-1]["case"], 255)
    shown = [case for case, _ in checked.previews]
    patients = {case.patient for case in shown}
    assert 1 < len(patients) < 8
    assert {case.eye for case in shown} == {"OD", "OS"}
    flagged = {case.origin for case, _ in checked.suspect_previews}
    assert shown == [
        c for c in checked.export.cases if c.patient in patients and c.origin not in flagged
    ]


def test_the_page_shows_every_map_and_keeps_text_as_text(cli, export, rows, tmp_path, browser_page):
    rows[0]["case"] = rows[1]["diagnosis"] = markup = "<img src=x onerror=alert(1)>"
    write_sheet(export, rows)
    cli("check", "keratoconus", export, "--out", tmp_path / "check.html")
    browser_page.goto((tmp_path / "check.html").as_uri())
    widths = browser_page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert widths == [160] * (8 * (len(rows) - 1) + 4)  # a faulty row's maps are not redrawn
    assert f"kmax\xa0{float(rows[0]['kmax']):.4g}" in browser_page.inner_text("body")
    assert browser_page.inner_text("body").count(markup) == 3
