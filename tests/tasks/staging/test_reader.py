import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageChops, ImageOps

from corneafed import api
from corneafed.simulation.synthetic import staging
from corneafed.tasks.staging.photos import EyeCrop, boxed_photo_of, photo_of
from corneafed.tasks.staging.reader import PhotoSettings
from corneafed.tasks.staging.task import TASK

HEADER = "patient,eye,image,stage,x0,y0,x1,y1"
OD, OS = (20, 30, 60, 50), (120, 30, 160, 50)
YOLO = "0 0.7 0.4 0.2 0.2\n0 0.2 0.4 0.2 0.2\n"


def face():
    """200 by 100, with a red right eye and a blue left one."""
    photo = Image.new("RGB", (200, 100), "white")
    photo.paste("red", OD)
    photo.paste("blue", OS)
    return photo


def read(folder, *rows, header=HEADER, training=True, **settings):
    if not (folder / "images").exists():
        (folder / "images").mkdir()
        face().save(folder / "images" / "a.png")
    (folder / "cases.csv").write_text("\n".join([header, *rows]))
    settings = PhotoSettings(export=folder, **settings)
    return TASK.read(settings, targets=TASK.targets, rules=TASK.rules(), training=training)


def row(eye, box=("",) * 4, image="a.png", patient="p"):
    return ",".join(map(str, [patient, eye, f"images/{image}", "mild", *box]))


def boxes_of(export):
    return [boxed_photo_of(case).boxes for case in export.validated().cases]


def middle_of(case, box):
    return tuple(EyeCrop(photo_of(case), box).pixels(16)[8, 8].tolist())


def test_each_row_of_a_photo_gets_both_of_its_boxes(tmp_path):
    assert boxes_of(read(tmp_path, row("OS", OS), row("OD", OD))) == [(OD, OS)] * 2


@pytest.mark.parametrize("place", ["labels/a.txt", "images/a.txt", "images/Labels/A.TXT"])
@pytest.mark.parametrize(
    "content",
    [
        YOLO.encode(),
        YOLO.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        YOLO.replace(" ", "\t").encode("utf-16"),
        YOLO.replace(".", ",").encode(),
        YOLO.replace("\n", " 0.93\n").encode(),
        b"0 0.700 0.400 0.200 0.200\n0 2e-01 4e-01 2e-01 2e-01",
    ],
)
def test_a_yolo_file_gives_the_same_boxes_as_columns(tmp_path, place, content):
    read(tmp_path, row("OD"))
    (tmp_path / place).parent.mkdir(exist_ok=True)
    (tmp_path / place).write_bytes(content)
    assert np.allclose(boxes_of(read(tmp_path, row("OD"))), [(OD, OS)])


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(3, Image.ROTATE_180), (6, Image.ROTATE_90), (8, Image.ROTATE_270), (5, Image.TRANSPOSE)],
)
def test_boxes_are_in_the_pixels_of_the_upright_photo(tmp_path, suffix, orientation, stored):
    (tmp_path / "images").mkdir()
    exif = Image.Exif()
    exif[0x0112] = orientation
    face().transpose(stored).save(tmp_path / "images" / f"a.{suffix}", exif=exif)
    (case,) = read(tmp_path, row("OS", OS, f"a.{suffix}")).validated().cases
    assert photo_of(case).size == (200, 100)
    assert np.allclose(middle_of(case, OS), (0, 0, 255), atol=12)


def test_a_mirrored_photo_is_flipped_back_with_its_boxes(tmp_path):
    (tmp_path / "images").mkdir()
    ImageOps.mirror(face()).save(tmp_path / "images" / "a.png")
    rows = row("OD", (140, 30, 180, 50)), row("OS", (40, 30, 80, 50))
    export = read(tmp_path, *rows, mirrored=True)
    assert boxes_of(export) == [(OD, OS)] * 2
    assert middle_of(export.cases[0], OD) == (255, 0, 0)
    (problem,) = read(tmp_path, *rows).problems
    assert "set `mirrored: true`" in problem.cause


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((60, 30, 20, 50), "inverted"),
        ((20, 50, 60, 30), "inverted"),
        ((20, 80, 60, 150), "outside the photo, which upright is 200 by 100"),
        ((-30, 30, 60, 50), "outside the photo"),
        ((0.1, 0.3, 0.3, 0.5), "too small"),
        ((20, 30, 60, ""), "has no y1"),
        ((20, 30, "wide", 50), "'wide'"),
    ],
)
def test_a_bad_box_is_named_by_its_row(tmp_path, box, cause):
    (problem,) = read(tmp_path, row("OS", OS), row("OD", box)).problems
    assert problem.origin == "cases.csv, row 3"
    assert cause in problem.cause


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 40 40 40 20", "labels/a.txt, line 1 has a number above 1"),
        ("\n0 0.2 0.4 0.2", "line 2 is '0 0.2 0.4 0.2', not YOLO's"),
        ("0 nan 0.4 0.2 0.2", "not YOLO's"),
        ("0 0.95 0.4 0.2 0.2", "outside the photo"),
        ("0 0.2 0.4 0.2 0.2\n1 0.2 0.4 0.1 0.2", "overlap"),
        (YOLO + "1 0.5 0.8 0.2 0.1", "3 boxes"),
    ],
)
def test_a_bad_yolo_file_is_named_by_its_row_and_line(tmp_path, text, cause):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels" / "a.txt").write_text(text)
    (problem,) = read(tmp_path, row("OD")).problems
    assert problem.origin == "cases.csv, row 2"
    assert cause in problem.cause


def test_one_photo_cannot_be_in_two_patients_folds(tmp_path):
    (problem,) = read(tmp_path, row("OD"), row("OS", patient="q")).problems
    assert "another patient, in cases.csv, row 2" in problem.cause


@pytest.mark.parametrize("unused", [{"training": False}, {"cropped": True}])
def test_boxes_that_are_not_needed_cannot_stop_a_run(tmp_path, unused):
    (case,) = read(tmp_path, row("OD", (60, 30, 20, 50)), **unused).validated().cases
    assert boxed_photo_of(case) is None


@given(box=st.tuples(*[st.floats(-50, 250).map(lambda x: round(x, 1))] * 4), mirrored=st.booleans())
def test_any_box_is_refused_or_lies_in_the_photo(tmp_path_factory, box, mirrored):
    export = read(tmp_path_factory.mktemp("export"), row("OD", box), mirrored=mirrored)
    assert len(export.problems) + len(export.cases) == 1
    for case in export.cases:
        ((x0, y0, x1, y1),) = boxed_photo_of(case).boxes
        assert 0 <= x0 < x1 <= 200
        assert 0 <= y0 < y1 <= 100


@pytest.mark.parametrize(("second", "warnings"), [("OS", 0), ("OD", 1)])
def test_check_takes_a_photo_of_both_eyes_for_no_duplicate(tmp_path, second, warnings):
    read(tmp_path, row("OD"), row(second))
    ImageChops.multiply(face(), Image.new("RGB", (200, 100), "tan")).save(tmp_path / "images/a.png")
    export = api.check("staging", tmp_path).export
    assert (len(export.problems), len(export.warnings)) == (0, warnings)


def test_check_draws_the_boxes_and_the_named_eye(tmp_path):
    case = read(tmp_path, row("OS", OS), row("OD", OD)).cases[0]
    drawn = TASK.preview(case, 100)
    assert drawn["photo"][30, 140].tolist() == [0, 255, 0]
    assert drawn["eye"][50, 50].tolist() == [0, 0, 255]


@pytest.mark.parametrize(("hospital", "boxed"), [(0, True), (1, True), (2, False)])
def test_synthetic_hospitals_box_their_eyes_each_in_their_own_way(tmp_path, hospital, boxed):
    settings = staging.write(tmp_path, hospital=hospital, patients=4, seed=0)
    settings = PhotoSettings(export=tmp_path, **settings)
    for case in (
        TASK.read(settings, targets=TASK.targets, rules=None, training=True).validated().cases
    ):
        assert (boxed_photo_of(case) is not None) == boxed
        for box in boxed_photo_of(case).boxes if boxed else ():
            grey = EyeCrop(photo_of(case), box).pixels(24).mean(axis=2)
            assert grey[12, [6, 17]].min() > grey[12, 8:16].mean()  # white on both sides of an iris
