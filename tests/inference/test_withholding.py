import csv
import shutil

import pytest
from PIL import Image, ImageOps

import corneafed
from corneafed.cornea.topography import MAPS
from corneafed.data.exports.csv_output import write_csv
from corneafed.simulation.synthetic import keratoconus


def read(file):
    with file.open(encoding="utf-8-sig") as sheet:
        return list(csv.DictReader(sheet))


def write(folder, rows):
    (folder / "cases.csv").unlink(missing_ok=True)
    write_csv(folder / "cases.csv", list(rows[0]), (list(row.values()) for row in rows))


@pytest.fixture(scope="module")
def unnumbered(tmp_path_factory):
    """A run on maps that print no numbers, and new exams: one grey, one in other colours."""
    folder = tmp_path_factory.mktemp("unnumbered")
    recipe = folder / "shapes.yaml"
    parts = [{"kind": "shape", "picture": name} for name in MAPS]
    members = {"shapes": {"kind": "joined", "parts": parts}}
    recipe.write_text(str({"learner": {"kind": "closed_form", "members": members}}))
    keratoconus.write(folder / "old", hospital=14, patients=50, seed=0, size=48)
    corneafed.simulate("keratoconus", folder / "old", folder / "run", sites=1, recipe=recipe)
    keratoconus.write(folder / "new", hospital=14, patients=6, seed=1, size=48)
    rows = read(folder / "new" / "cases.csv")
    for row, spoil in zip(
        rows, (ImageOps.grayscale, lambda it: Image.merge("RGB", it.split()[::-1])), strict=False
    ):
        for file in (folder / "new" / row[name] for name in MAPS):
            spoil(Image.open(file)).save(file)
    return folder


def test_predict_says_whose_answers_were_withheld_and_why(unnumbered, cli, tmp_path):
    status, output = cli(
        "predict", unnumbered / "run", unnumbered / "new", "--out", tmp_path / "p.csv"
    )
    given, rows = read(unnumbered / "new" / "cases.csv"), read(tmp_path / "p.csv")
    assert status == 0
    assert f"2 of {len(rows)} cases got no answer" in output
    assert [bool(row["diagnosis"]) for row in rows] == [False, False] + [True] * (len(rows) - 2)
    assert "greyscale" in rows[0]["remark"]
    assert "unlike" in rows[1]["remark"]
    for column in ("patient", "eye", "date"):
        assert [row[column] for row in rows] == [row[column] for row in given]


def test_evaluate_counts_what_it_withheld(unnumbered, cli, tmp_path):
    _, output = cli("evaluate", unnumbered / "run", unnumbered / "new", "--out", tmp_path / "out")
    cases = len(read(unnumbered / "new" / "cases.csv"))
    for text in (output, (tmp_path / "out" / "report.html").read_text()):
        assert f"2 of {cases} cases got no answer" in text
        assert f"1 of {cases} cases had an input unlike" in text


def test_predict_names_a_map_that_is_in_no_row(unnumbered, tmp_path):
    shutil.copytree(unnumbered / "new", tmp_path, dirs_exist_ok=True)
    rows = read(tmp_path / "cases.csv")
    write(tmp_path, [{**row, "thickness": ""} for row in rows])
    warnings = corneafed.predict(unnumbered / "run", tmp_path).warnings
    assert any("uses thickness, which no row has" in each.cause for each in warnings)


def test_progression_needs_more_than_an_age_and_numbers_that_agree(tiny, tmp_path):
    numbers = [("",) * 5, (60, 44, 40, 480, 40), (45, 47, 52, 480, 40)]
    names = ("k1", "k2", "kmax", "thinnest", "max_back_elevation")
    write(
        tmp_path,
        [
            {"case": n, "age": 25, "sex": "F", **dict(zip(names, it, strict=True))}
            for n, it in enumerate(numbers)
        ],
    )
    rows = corneafed.predict(tiny("progression").run, tmp_path).rows
    assert [row["progression"] is not None for row in rows] == [False, False, True]
    assert "needs at least one of" in rows[0]["remark"]
    assert "K1 (60) is above K2 (44)" in rows[1]["remark"]
    assert "patient" not in rows[0]
