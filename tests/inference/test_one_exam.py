import pytest
from PIL import Image

from corneafed.common.errors import InputError
from corneafed.devices.pentacam.file_names import exam_named, maps_named, same_exam
from tests.inference import exams

TWO = "from more than one exam"


@pytest.fixture
def model(tiny):
    return tiny("keratoconus").load()


def causes(result):
    return {each.label: each.cause for each in result.unused}


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("p1_sagittal.png", "P1_back_elevation.jpg", True),
        ("KCN_1_Sag_A.jpg", "KCN_1_Elv_P.jpg", True),
        ("p1.png", "p1 pachy map.png", True),
        ("A_B_OD_01022020_101533_4 Maps Refr.JPG", "A_B_OD_01022020_1015_CUR.CSV", True),
        ("A_B_OD_01022020_101533_4 Maps Refr.JPG", "A_B_OD_01022020_1019_CUR.CSV", False),
        ("p1_sagittal.png", "p11_thickness.png", False),
        ("p1 2020 axial.png", "p1 2021 pachy.png", False),
        ("Smith sagittal.png", "Jones thickness.png", False),
        ("IMG_1.png", "IMG_2.png", None),
        ("1 sagittal.png", "2 thickness.png", None),
        ("sagittal.png", "thickness.png", None),
        ("p1_sagittal.png", "edited thickness.png", None),
    ],
)
def test_names_join_two_files_part_them_or_say_nothing(first, second, same):
    assert same_exam(first, second) is same_exam(second, first) is same


@pytest.mark.parametrize(
    ("name", "exam", "maps"),
    [
        ("KCN_1_Elv_P.jpg", "KCN_1", ("back_elevation",)),
        ("KCN_1_CT_A.jpg", "KCN_1", ("thickness",)),
        ("p1 Sagittal Curvature (Front).png", "p1", ("sagittal",)),
        ("p1-anterior.png", "p1", ("front_elevation",)),
        ("Backer elevation.png", "Backer", ("front_elevation", "back_elevation")),
    ],
)
def test_a_name_gives_its_exam_and_its_map(name, exam, maps):
    assert (exam_named(name), maps_named(name)) == (exam, maps)


def test_inputs_from_two_exams_are_refused(model, tmp_path):
    own, screen = exams.crops(tmp_path), exams.screen(tmp_path)
    other = exams.crops(tmp_path, "p2_{map}")
    fellow = exams.crops(tmp_path, "IMG_{n}", eye="OS")
    right, left = exams.matrices(tmp_path), exams.matrices(tmp_path, "Roe_Jo_OS_01022020_1015")
    for exam, cause in [
        (own | {"screen": screen}, "nothing shows that 'p2.png' and 'p1_sagittal.png' belong"),
        ({"screen": screen, "matrices": right}, "nothing shows that"),
        (own | {"thickness": other["thickness"]}, "'p1_sagittal.png' and 'p2_thickness.png'"),
        (own | {"thickness": fellow["thickness"]}, "marked OD, but 'IMG_1.png' is marked OS"),
        (own | {"eye": "OS"}, "marked OD, but the eye is given as OS"),
        ({"matrices": [*right[:2], left[2]]}, "named differently"),
        ({"matrices": right, "kmax": 41}, "Kmax is given as 41 D, but the files show"),
        ({"thickness": own["thickness"], "thinnest": 640}, "Thinnest is given as 640 µm"),
    ]:
        with pytest.raises(InputError, match=TWO) as caught:
            model.examine(exam)
        assert cause in str(caught.value)


def test_a_scan_is_refused_with_another_scans_xpf(tiny, tmp_path):
    scan, xpf = tiny("esi").exam()["scan"]
    (tmp_path / "other.xpf").write_bytes(xpf.read_bytes())
    with pytest.raises(InputError, match=TWO):
        tiny("esi").load().examine({"scan": [scan, tmp_path / "other.xpf"]})


def test_a_screen_that_its_own_matrices_replace_is_named_as_unused(model, tmp_path):
    screen = exams.screen(tmp_path, "Roe_Jo_OD_01022020_101533_4 Maps Refr.png")
    files = exams.matrices(tmp_path)
    kmax = round(model.examine({"matrices": files}).numbers["kmax"], 1)
    result = model.examine({"matrices": files, "screen": screen, "kmax": kmax})
    assert causes(result)["Screen"] == "the same maps were taken from the matrices"
    assert screen.name not in {each.source for each in result.used}
    assert ("Kmax", "typed in") in {(e.label, e.source) for e in (*result.used, *result.unused)}
    assert (result.eye, str(result.date)) == ("OD", "2020-02-01")
    assert result.name == "Roe_Jo_OD_01022020_1015"


def test_a_rejected_map_is_named_and_changes_nothing(model, tmp_path):
    exam = exams.crops(tmp_path)
    Image.open(exam["thickness"]).convert("L").save(exam["thickness"])
    result = model.examine(exam)
    assert "grey" in causes(result)["Thickness map"]
    assert {each.source for each in (*result.used, *result.unused)} == {
        path.name for path in exam.values()
    }
    assert not any("thick" in e.image for each in result.explanations.values() for e in each)
    assert not any("thick" in each.name for each in result.reasons["diagnosis"])
    without = model.examine(exam | {"thickness": None})
    assert result.row["p_diagnosis_normal"] == without.row["p_diagnosis_normal"] is not None
    assert (result.name, result.eye) == ("p1", "OD")


@pytest.mark.parametrize(
    ("task", "column"),
    [
        ("keratoconus", "sagittal"),
        ("progression", "back_elevation"),
        ("staging", "image"),
        ("ulcer", "image"),
    ],
)
def test_a_withheld_answer_has_only_its_reason(tiny, task, column, tmp_path):
    Image.new("RGB", (300, 300), "white").save(tmp_path / "white.png")
    result = tiny(task).load().examine({column: tmp_path / "white.png"})
    assert result.withheld
    assert [(each.source, each.cause) for each in result.unused] == [("white.png", "it is blank")]
    assert not any(isinstance(cell, float) for cell in result.row.values())
    assert not any([result.used, result.explanations, result.reasons, *result.votes.values()])


def test_an_answer_is_withheld_although_a_member_could_vote(tiny):
    result = tiny("progression").load().examine({"age": 20})
    assert result.withheld
    assert (result.votes, result.reasons) == ({"progression": {}}, {})
    assert causes(result) == {"Age": "it is not enough for an answer"}


def test_numbers_that_are_too_few_for_their_member_are_named(tiny):
    exam = tiny("progression").exam()
    result = (
        tiny("progression").load().examine({"back_elevation": exam["back_elevation"], "age": 19})
    )
    assert [each.label for each in result.used] == ["Back elevation map"]
    assert "only together with inputs that this exam lacks" in causes(result)["Age"]
