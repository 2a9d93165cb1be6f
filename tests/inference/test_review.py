"""What `check` and exact runs find in an export whose rows can each be read."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from corneafed import api
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.cornea.topography import MAPS
from corneafed.data.cases import Case
from corneafed.data.exports.export import Export, LeftOut
from corneafed.data.exports.images import ImageFile
from corneafed.inference.check.duplicates import duplicates
from corneafed.inference.check.fingerprints import fingerprints
from corneafed.inference.check.review import review
from corneafed.simulation.synthetic import keratoconus
from corneafed.simulation.synthetic.records import write_sheet
from corneafed.studies.registry import task_named
from tests.devices.pentacam import device

SAVED_AGAIN = {
    "png": (1, "png", {}),
    "jpeg 50": (1, "jpg", {"quality": 50}),
    "smaller jpeg": (0.6, "jpg", {}),
    "larger png": (1.5, "png", {"compress_level": 0}),
}


def indices(count):
    rng = np.random.default_rng(0)
    return [
        {"patient": f"p{n}", "eye": "OD", "date": "2021-03-04", "diagnosis": "normal"}
        | {"k1": round(rng.uniform(41, 43), 2), "k2": round(rng.uniform(43, 45), 2)}
        | {"kmax": round(rng.uniform(45, 47), 2), "thinnest": rng.integers(500, 560)}
        for n in range(count)
    ]


def checked(folder, rows):
    write_sheet(folder, rows)
    return api.check("keratoconus", folder)


def save_again(source, destination, how):
    scale, suffix, options = SAVED_AGAIN[how]
    image, path = Image.open(source), destination.with_suffix(f".{suffix}")
    image.resize([round(scale * side) for side in image.size]).save(path, **options)
    return path


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    keratoconus.write(folder, hospital=0, patients=2, seed=0)
    with (folder / "cases.csv").open() as file:
        return folder, list(csv.DictReader(file))


@pytest.fixture
def maps(drawn, tmp_path):
    return shutil.copytree(drawn[0], tmp_path / "export"), [dict(row) for row in drawn[1]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"k1": 48, "kmax": 49}, "K1 (48) is above K2"),
        ({"kmax": 199}, "no eye is credible with Kmax 199 D"),
        ({"date": "2021-02-30"}, "is not a date that exists"),
        ({"date": "31/31/2021"}, "is not a date that exists"),
        ({"patient": "p0", "diagnosis": "suspect"}, "gives the same eye normal on the same date"),
    ],
)
def test_a_bad_row_is_a_problem_and_is_counted_once(tmp_path, change, cause):
    rows = indices(12)
    rows[5] |= change
    rows[6] |= {"exclude": "graft"}
    rows[7] |= dict.fromkeys(["k1", "k2", "kmax", "thinnest"], "")
    result = checked(tmp_path, rows)
    export = result.export
    assert cause in export.problems[0].cause
    assert [each.origin[-5:] for each in export.problems] == ["row 7", "row 9"]
    assert (result.read, len(export.cases), len(export.left_out)) == (12, 9, 1)
    assert result.classes["diagnosis"]["normal"].cases == 9


@pytest.mark.parametrize(
    "change",
    [
        {"date": "0000-00-00"},
        {"date": "spring 2021"},
        {"patient": "p0", "diagnosis": "suspect", "date": "2023-01-01"},
        {"patient": "p0", "diagnosis": "suspect", "eye": "OS"},
        {"kmax": 112, "thinnest": 160},
    ],
)
def test_an_unusual_but_honest_row_is_no_finding(tmp_path, change):
    rows = indices(12)
    rows[5] |= change
    export = checked(tmp_path, rows).export
    assert [each.origin for each in (*export.problems, *export.warnings)] == [tmp_path.name]


def test_a_rare_contradiction_is_set_aside_and_stops_nothing(tmp_path):
    rows = indices(40)
    rows[5] |= {"k1": 46, "kmax": 49}
    result = checked(tmp_path, rows)
    assert not result.export.problems
    assert result.export.cases[5].numbers.keys() == {"kmax", "thinnest"}
    assert result.suspect_previews[0][0].numbers["k1"] == 46
    assert "No problems" not in result.verdict


def test_a_constant_measurement_is_a_problem(tmp_path):
    (problem,) = checked(tmp_path, [r | {"thinnest": 500} for r in indices(12)]).export.problems
    assert "thinnest is 500 for all 12 patients" in problem.cause


def test_an_absent_input_is_named_with_the_columns_that_are_not_read(tmp_path):
    rows = [{n.replace("kmax", "Steepest"): v for n, v in row.items()} for row in indices(3)]
    (warning,) = checked(tmp_path, rows).export.warnings
    assert "or kmax. The columns that are not read are 'Steepest'" in warning.cause


@pytest.mark.parametrize("fault", ["blank", "grey", "tiny", "repeated"])
def test_a_useless_picture_is_a_problem_however_rare(maps, fault):
    folder, (row, *_) = maps
    image = Image.open(path := folder / row["sagittal"])
    {
        "blank": Image.new("RGB", image.size),
        "grey": image.convert("L"),
        "tiny": image.resize((8, 8)),
        "repeated": image,
    }[fault].save(path)
    row |= {"thickness": row["sagittal"]} if fault == "repeated" else {}
    (problem,) = checked(folder, [row, *indices(40)]).export.problems
    assert (problem.origin, problem.cause[:8]) == ("cases.csv, row 2", "sagittal")


def test_a_map_under_another_header_stops_even_a_prediction(maps):
    folder, rows = maps
    write_sheet(folder, [{n.replace("sagittal", "Axial"): v for n, v in r.items()} for r in rows])
    task = task_named("keratoconus")

    def read(**settings):
        given = task.settings(export=folder, **settings)
        return task.read(given, targets=(), rules=task.rules(), training=False).validated()

    with pytest.raises(InputError, match=r"'Axial' names pictures .* none is named sagittal"):
        read()
    assert read(columns={"sagittal": "Axial"}).cases[0].has("sagittal")


def test_only_pictures_that_no_row_names_are_counted(maps):
    folder, (first, second, *_) = maps
    moved = {name: f"D:\\old\\{cell.upper()}" for name, cell in first.items() if ".jpg" in cell}
    warnings = checked(folder, [first | moved, second | {"exclude": "graft"}]).export.warnings
    unnamed = len(list(folder.rglob("*.jpg"))) - 8
    assert unnamed > 0
    assert any(f"no row names {unnamed} of its pictures" in each.cause for each in warnings)


@pytest.mark.parametrize("how", SAVED_AGAIN)
def test_one_map_saved_again_under_another_patient_is_a_problem(maps, how):
    folder, rows = maps
    copy = save_again(folder / rows[0]["thickness"], folder / "copy", how)
    other = {"patient": "x", "diagnosis": rows[0]["diagnosis"], "thickness": copy.name}
    result = checked(folder, [*rows, other])
    (problem,) = result.export.problems
    assert "thickness, saved again, as cases.csv, row 2, but the patients conflict" in problem.cause
    assert [case.patient for case, _ in result.suspect_previews[:2]] == [
        "x",
        rows[0]["patient"].lower(),
    ]
    assert not checked(folder, [*rows, other | {"exclude": "duplicate"}]).export.problems


@pytest.mark.parametrize(("alike", "kind"), [(1, "warnings"), (2, "problems")])
def test_one_lookalike_among_four_maps_does_not_stop_a_run(maps, alike, kind):
    folder, (first, *rows, other) = maps
    for name in ("thickness", "sagittal")[:alike]:
        copy = save_again(folder / first[name], folder / name, next(iter(SAVED_AGAIN)))
        other = other | {name: copy.name}
    export = checked(folder, [first, *rows, other]).export
    (found,) = (each for each in (*export.problems, *export.warnings) if each.other)
    assert found in getattr(export, kind)
    assert "saved again, as cases.csv, row 2, but the patients conflict" in found.cause


@pytest.mark.slow
@pytest.mark.parametrize(
    "pattern",
    [*(f"keratoconus/maps/*_{name}.jpg" for name in MAPS), "ulcer/photos/*.jpg", "faces/*.jpg"],
)
def test_real_pictures_saved_again_are_all_found_and_no_others(public_data, tmp_path, pattern):
    paths = sorted(public_data.glob(pattern))
    sources = np.random.default_rng(1).choice(len(paths), (len(SAVED_AGAIN), 15), replace=False)
    expected = set()
    for how, chosen in zip(SAVED_AGAIN, sources, strict=True):
        for source in chosen:
            expected.add((str(len(paths)), str(source)))
            paths.append(save_again(paths[source], tmp_path / str(source), how))
    cases = [Case("", str(n), str(n), {"image": ImageFile(p, "")}) for n, p in enumerate(paths)]
    prints = fingerprints(cases, ["image"], Resources.default())
    found, _ = duplicates(cases, prints, patients_known=True, two_eyed=False)
    assert {(each.origin, each.other) for each in found} == expected


@pytest.mark.parametrize(("drawn_case", "kind"), [(True, "problems"), (False, "warnings")])
def test_most_cases_left_out_is_a_problem_if_their_images_are_the_reason(
    tmp_path, drawn_case, kind
):
    case = Case("a", "a", "row 2", numbers={"kmax": 45})
    lost = LeftOut("row 3", "b", "it is untraced", case if drawn_case else None)
    export = Export(tmp_path, (case,), (lost,))
    task, resources = task_named("ulcer"), Resources.default()
    assert not getattr(review(task, export, resources), kind)
    (found,) = getattr(review(task, replace(export, left_out=(lost,) * 9), resources), kind)
    assert "9 of 10 are left out" in found.cause


@pytest.mark.parametrize(("stem", "eye"), [("exam", "OD"), ("A_B_OD_04032021_0900", "")])
def test_a_footer_of_the_other_eye_is_a_problem(tmp_path, stem, eye):
    device.write_matrices(tmp_path, stem, Eye="OS")
    row = {"patient": "a", "eye": eye, "diagnosis": "normal", "matrices": f"{stem}_CUR.CSV"}
    export = checked(tmp_path, [row]).export
    assert f"its eye is OD, but the footer of {stem}_CUR.CSV says OS" in export.problems[0].cause
    assert (len(export.cases), len(export.faulty)) == (0, 1)
