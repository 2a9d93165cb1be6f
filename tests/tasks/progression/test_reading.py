import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from corneafed.common.errors import InputError
from corneafed.data.exports.cases import EXCLUDED
from corneafed.tasks.progression.reading import EARLIER_SURGERY, NOT_FIRST
from corneafed.tasks.progression.rule import CROSS_LINKED, NO_BASELINE, OPERATED, SHORT
from corneafed.tasks.progression.task import TASK
from tests.devices.pentacam import device

ANCHOR = "anchor,OD,2020-01-01,50\nanchor,OD,2021-01-01,50"  # so that there is always a case


def read(folder, text, *, training=True, scales=None):
    (folder / "cases.csv").write_text("\n".join(line.strip() for line in text.splitlines()))
    settings = TASK.settings(
        export=folder, scales=scales or {}, scales_from="screen.png" if scales else ()
    )
    return TASK.read(
        settings, targets=TASK.targets, rules=TASK.rules(), training=training
    ).validated()


def outcomes(folder, rows, more=""):
    """The labels, then the reasons. `rows` start with a patient, an eye, a date and a Kmax."""
    export = read(folder, f"patient,eye,date,kmax,{more}\n{rows}\n{ANCHOR}")
    labels = [case.labels["progression"] for case in export.cases if case.patient != "anchor"]
    assert {each.reason for each in export.left_out} <= set(TASK.reasons)
    return labels + [each.reason for each in export.left_out]


def test_visits_out_of_order_and_both_eyes_of_one_patient(tmp_path):
    export = read(
        tmp_path,
        """patient,eye,date,kmax,age,sex
        p,OD,2020-09-01,48.1,21,M
        p,left,2021-03-01,55.9,22,M
        P,OS,2020-03-01,55.0,20,M
        p,R,2020-03-01,47.1,20,M""",
    )
    assert {case.eye: (case.labels["progression"], case.numbers) for case in export.cases} == {
        "OD": ("progressive", {"kmax": 47.1, "age": 20, "sex": 1}),
        "OS": ("stable", {"kmax": 55.0, "age": 20, "sex": 1}),
    }
    assert not export.left_out


def test_same_day_repeats_are_averaged_at_both_ends(tmp_path):
    export = read(
        tmp_path,
        """patient,eye,date,kmax,k1,sex
        p,OD,2020-01-01 09:00,50.0,,
        p,OD,2020-01-01 09:05,50.6,44,F
        p,OD,2021-01-01,51.6,,
        p,OD,2021-01-01,50.8,,""",
    )
    (case,) = export.cases
    assert case.numbers == pytest.approx({"kmax": 50.3, "k1": 44, "sex": 0})
    assert case.labels == {"progression": "stable"}


@pytest.mark.parametrize(
    ("first", "second", "third", "expected"),
    [
        (",", ",", ",", "progressive"),
        ("no,", "no,0", ",none", "progressive"),
        ("2020-08-01,", ",", ",", CROSS_LINKED),
        (",", ",", "2020-08-01,", CROSS_LINKED),
        ("2022-01-01,", "2020-08-01,", ",", CROSS_LINKED),  # the earlier of two
        (",", ",", "2021-02-01,", "progressive"),
        ("2020-01-01,", ",", ",", CROSS_LINKED),
        (",", ",", "2019-12-31,", EARLIER_SURGERY),
        (",", ",2015-05-05", ",", EARLIER_SURGERY),
        (",", ",2020-08-01", ",", OPERATED),
    ],
)
def test_an_operation_typed_on_any_row_holds_for_the_eye(tmp_path, first, second, third, expected):
    rows = f"""p,OD,2020-01-01,50,{first}
        p,OD,2020-07-01,50,{second}
        p,OD,2021-02-01,52,{third}
        p,OS,2020-01-01,50
        p,OS,2021-02-01,50"""
    assert sorted(outcomes(tmp_path, rows, "cxl_date,surgery_date")) == sorted([expected, "stable"])


@pytest.mark.parametrize(
    ("reasons", "expected"),
    [
        (("", "", ""), "progressive"),
        (("", "poor scan", ""), "stable"),
        (("blinked", "", ""), SHORT),  # the second visit becomes the first
        (("graft", "", ""), EXCLUDED),
        (("", "Keratoplastik", ""), EXCLUDED),
        (("", "", "graft"), "progressive"),
        (("", "", "consent withdrawn"), EXCLUDED),
        (("QS", "QS", "QS"), EXCLUDED),
    ],
)
def test_an_exclusion_ends_the_eye_unless_it_is_about_the_scan(tmp_path, reasons, expected):
    visits = ("p,OD,2020-01-01,50", "p,OD,2020-07-01,53", "p,OD,2021-02-01,50")
    rows = "\n".join(map(",".join, zip(visits, reasons, strict=True)))
    assert outcomes(tmp_path, rows, "exclude") == [expected]


def test_an_excluded_row_still_gives_its_cross_linking_and_may_cover_both_eyes(tmp_path):
    rows = """p,OD,2020-01-01,50
        p,OD,2020-03-01,garbled,poor scan,2020-04-01
        p,OD,2021-02-01,50
        q,OD,2020-01-01,50
        q,OS,2020-01-01,50
        q,,,,laser surgery"""
    assert outcomes(tmp_path, rows, "exclude,cxl_date") == [CROSS_LINKED, EXCLUDED, EXCLUDED]


def test_a_sites_own_label_comes_first_and_the_rule_fills_the_blanks(tmp_path):
    rows = """own,OD,2020-01-01,50
        own,OD,2020-02-01,55,Stable
        lone,OD,,,progressive,,33
        derived,OD,2020-01-01,50
        derived,OD,2020-02-01,55
        grafted,OD,2020-01-01,50,stable,2010-01-01
        blank,OD,2020-01-01,,,,33
        blank,OD,2021-01-01,50"""
    expected = ["stable", "progressive", "progressive", EARLIER_SURGERY, NO_BASELINE]
    assert outcomes(tmp_path, rows, "progression,surgery_date,age") == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("p,OD,2020-01-01,50,stable\np,OD,2021-01-01,52,progressive", "row 3.*contradicts row 2"),
        ("p,OD,2020-01-01,50\np,OD,,52", "row 3: the date is missing"),
        ("p,OD,2020-01-01,50\np,,2021-01-01,52", "row 3: OD or OS is missing"),
        ("p,OD,2020-01-01,50\np,OD,2091-01-01,50", "row 3.*in the future"),
        ("p,OD,03/04/2020,50\np,OD,03/04/2021,50", "set `date_order`"),
        ("p,OD,2020-01-01,50\np,OD,2021-01-01,6.5", "row 3.*radius in mm"),
        ("p,OD,2020-01-01,50,,yes\np,OD,2021-01-01,50", "row 2: cxl_date 'yes' is not a date"),
        ("Exported on Monday", "row 2: it is not a visit"),
        (",OD,2020-01-01,50", "row 2: the patient is missing"),
    ],
)
def test_what_cannot_be_labelled_safely_is_named(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        outcomes(tmp_path, rows, "progression,cxl_date")


def test_a_sheet_with_no_way_to_a_label_names_the_missing_column(tmp_path):
    with pytest.raises(InputError, match="no column is named date"):
        read(tmp_path, "patient,eye,kmax\np,OD,50")


def test_predicting_takes_single_visits_with_no_date_or_patient(tmp_path):
    for text in ("case,kmax\na,50\nb,52", "case,patient,eye,kmax\na,p,OD,50\nb,p,OD,52"):
        assert [case.id for case in read(tmp_path, text, training=False).cases] == ["a", "b"]
    (case,) = read(tmp_path, "date,age\n03/04/2021,19", training=False).cases
    assert case.numbers == {"age": 19}


def test_predicting_from_a_history_uses_the_first_visit_of_each_untreated_eye(tmp_path):
    export = read(
        tmp_path,
        """case,patient,eye,date,kmax,cxl_date
        later,p,OD,2021-01-01,55,2020-06-01
        first,p,OD,2020-01-01,50,
        treated,p,OS,2020-01-01,50,2019-01-01""",
        training=False,
    )
    assert [(c.id, c.numbers, c.labels) for c in export.cases] == [("first", {"kmax": 50}, {})]
    assert [each.reason for each in export.left_out] == [NOT_FIRST, EARLIER_SURGERY]


@given(
    st.lists(
        st.tuples(st.integers(2021, 2024), st.integers(40, 70), st.sampled_from(["F", "M", ""])),
        max_size=4,
    ),
    st.randoms(),
)
def test_no_later_visit_and_no_order_of_rows_changes_an_input(later, random):
    rows = [
        "p,OD,2020-01-01,50,20,,,b.png",
        "p,OD,2020-01-01,50.2,20,,,a.png",
        "p,OD,2021-01-01,50,21,M,480,absent.png",
        *(f"p,OD,{year}-06-01,{k},{k},{sex},{10 * k},b.png" for year, k, sex in later),
    ]
    random.shuffle(rows)
    with tempfile.TemporaryDirectory() as name:
        for file, colour in {"a.png": "red", "b.png": "blue"}.items():
            Image.new("RGB", (8, 8), colour).save(Path(name) / file)
        header = "patient,eye,date,kmax,age,sex,thinnest,back_elevation"
        (case,) = read(Path(name), "\n".join([header, *rows])).cases
        assert case.numbers == pytest.approx({"kmax": 50.1, "age": 20})
        assert case.images["back_elevation"].pixels(8)[4, 4].tolist() == [255, 0, 0]


def test_the_map_fills_its_image_and_all_around_it_is_black(tmp_path, small_export):
    source = next((small_export / "images").glob("*back_elevation*"))
    (tmp_path / "map.jpg").write_bytes(source.read_bytes())
    (case,) = read(tmp_path, "back_elevation\nmap.jpg", training=False).cases
    pixels = case.images["back_elevation"].pixels(64)
    assert pixels.dtype == np.uint8
    assert (pixels.max(axis=2) > 0).mean() == pytest.approx(np.pi / 4, abs=0.01)
    assert (pixels.min(axis=2) > 220).mean() < 0.01  # the device's grey


def test_a_whole_screen_gives_its_back_elevation_map(tmp_path, public_data):
    source = public_data / "pentacam-screens" / "s00.png"
    (tmp_path / "screen.png").write_bytes(source.read_bytes())
    (case,) = read(tmp_path, "screen\nscreen.png", training=False).cases
    pixels = case.images["back_elevation"].pixels(64).astype(int)
    assert not pixels[:8, :8].any()
    assert (np.ptp(pixels, axis=2) > 60).mean() > 0.6

    def redrawn(top):
        scales = {"back_elevation": (top, -top)}
        (case,) = read(tmp_path, "screen\nscreen.png", training=False, scales=scales).cases
        return case.images["back_elevation"].pixels(64)[20:44, 20:44].reshape(-1, 3)

    # The same colours on a finer scale mean a flatter map.
    assert redrawn(10).std(axis=0).sum() < redrawn(150).std(axis=0).sum() / 2


def test_visits_take_their_kmax_and_map_from_a_device_folder(tmp_path):
    device.write_table(
        tmp_path / "INDEX-LOAD.CSV",
        "Roth;Ida;5;17.05.2000;23.04.2020;09:15:02;Right;;44;46;2;OK;50,0;480;",
        "Roth;Ida;5;17.05.2000;20.01.2021;10:15:02;Right;;45;47;2;OK;51,5;470;",
    )
    for visit in ("23042020_091502", "20012021_101502"):
        device.screen().save(tmp_path / f"Roth_Ida_OD_{visit}_4 Maps Refr.JPG")
    (case,) = read(tmp_path, "patient,eye,date\n5,OD,2021-01-20\n5,OD,2020-04-23").cases
    assert case.labels == {"progression": "progressive"}
    assert case.numbers == {"age": 19, "kmax": 50, "k1": 44, "k2": 46, "thinnest": 480}
    assert "23042020" in case.images["back_elevation"].source.screen.path.name
