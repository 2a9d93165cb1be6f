import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corneafed.common.errors import InputError
from corneafed.common.validation import validate
from corneafed.cornea.topography import MAPS
from corneafed.devices.pentacam.folder import person_key
from corneafed.devices.pentacam.reader import FAILED_QUALITY
from corneafed.tasks.keratoconus.task import TASK
from tests.devices.pentacam import device

ROWS = [
    "Müller;Anna Lena;0042;17.05.1990;23.04.2021;09:15:02;Right;;43,1;44,5;-1,4;OK;45,2;541;",
    "Müller;Anna Lena;0042;17.05.1990;23.04.2021;09:16:40;Left;;43,0;44,0;-1,0;OK;44,9;538;",
    "O'Neil;Tom;77;02.11.1999;03.04.2021;14:00:11;Right;;46,0;50,0;4,0;Blinking !;55,5;470;",
]
SCREENS = [
    "Müller_Anna Lena_OD_23042021_091502_4 Maps Refr.JPG",
    "Müller_Anna Lena_OS_23042021_091640_4 Maps Refr.JPG",
    "2021/ONeil_Tom_OD_03042021_140011_4 Maps Refr.PNG",
]
SHEET = "patient,eye,diagnosis\n0042,OD,normal\n0042,OS,suspect\n77,OD,keratoconus\n"
SECOND_VISIT = "O'Neil;Tom;77;02.11.1999;20.12.2021;10:00:30;Right;;46;51;5;OK;57;460;"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "2021").mkdir()
    for name in [*SCREENS, "ONeil_Tom_OD_03042021_140011_Belin.JPG", "ZERNIKE-WFA.CSV"]:
        (tmp_path / name).touch()
    device.write_table(tmp_path / "INDEX-LOAD_04-09-2025.CSV", *ROWS)
    return tmp_path


@pytest.fixture
def read(folder):
    def read(sheet=SHEET, *more_rows, training=True, **site):
        if sheet:
            (folder / "our labels.csv").write_text(sheet, "utf-8")
        if more_rows:
            device.write_table(folder / "INDEX-LOAD.CSV", *more_rows)
        settings = TASK.settings(export=folder, **site)
        return TASK.read(settings, targets=TASK.targets, rules=TASK.rules(), training=training)

    return read


def joined(export):
    return [
        (case.images["sagittal"].screen.path.name, case.numbers["kmax"])
        for case in export.validated().cases
    ]


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET,
        SHEET.replace("0042", "42"),
        SHEET.replace("0042", '"MÜLLER, Anna-Lena"').replace("77", "Tom O'Neil"),
        "Surname;First name;Eye;Diagnosis\nMüller;Anna Lena;R;normal\nMüller;Anna Lena;L;normal\n"
        "O'Neil;Tom;R;suspect\n",
        "patient,name,eye,date,diagnosis\n77,Anna Lena Müller,R,23/4/21,normal\n"
        "77,Anna Lena Müller,L,23/4/21,normal\nS2,Tom O'Neil,,3/4/21,suspect\n",
    ],
    ids=["ids", "ids without their zeros", "names as ids", "names only", "a study's own numbers"],
)
def test_a_sheet_that_names_no_file_finds_each_screen_and_its_indices(read, sheet):
    names = [name.removeprefix("2021/") for name in SCREENS]
    assert joined(read(sheet, date_order="day-first")) == list(
        zip(names, [45.2, 44.9, 55.5], strict=True)
    )


def test_tables_of_one_exam_are_joined_and_the_sheet_comes_first(read, folder):
    device.write_table(
        folder / "PACHY-LOAD.CSV",
        "Müller;Anna Lena;0042;04/23/2021;9:15:02 AM;Right;3.05;541;",
        header="Last Name:;First Name:;Pat-ID:;Exam Date:;Exam Time:;Exam Eye:;"
        "AC Depth;Pachy Min.:;",
    )
    (case,) = read("patient,eye,kmax,diagnosis\n42,OD,46,normal\n").validated().cases
    assert case.numbers == pytest.approx(
        {"k1": 43.1, "k2": 44.5, "kmean": 43.8, "kmax": 46, "astigmatism": 1.4}
        | {"thinnest": 541, "acd": 3.05}
    )
    assert (case.age, case.date) == (30, datetime.date(2021, 4, 23))


def test_a_sheet_that_names_a_screen_gets_its_indices(read):
    export = read(f"patient,screen,diagnosis\nS1,{SCREENS[1]},normal\n")
    assert joined(export) == [(SCREENS[1], 44.9)]
    assert "2 of the device's exams are not used" in export.warnings[0].cause


def test_matrices_join_by_the_id_in_their_footer(read, folder):
    device.write_matrices(folder, "anon_OS_01022022_0930", PatientID="A-5", **{"Pachy Min": "400"})
    export = read("patient,diagnosis\na5,suspect\n").validated()
    (case,) = export.cases
    assert (tuple(case.images), case.eye, case.numbers["thinnest"]) == (MAPS, "OS", 400)
    assert case.numbers["kmax"] == pytest.approx(device.topography(0.5).indices()["kmax"], abs=0.1)
    assert "and their footer 400" in export.warnings[0].cause


@pytest.mark.parametrize(
    ("sheet", "more_rows", "cause"),
    [
        ("patient,diagnosis\n42,normal", [], "either eye: OD 2021-04-23 09:15:02"),
        ("patient,diagnosis\n43,normal", [], "no exam under this patient's id or name"),
        ("patient,eye,diagnosis\n77,OS,normal", [], "this patient has OD 2021-04-03"),
        ("patient,diagnosis\n77,normal", [SECOND_VISIT], "any of 2 exams.*`repeat_exams`"),
        ("patient,date,diagnosis\n77,03/04/2021,normal", [], "set `date_order`"),
        ("patient,diagnosis\n77,normal\nTom O'Neil,normal", [], "same exam as row 2"),
        ("patient,name,diagnosis\n77,Ida Roth,normal", [], "this id under another name"),
        ("name,diagnosis\nTom O'Neil,normal", [SECOND_VISIT.replace("77", "78")], "two patients"),
        (f"patient,eye,screen,diagnosis\n1,OS,{SCREENS[0]},normal", [], "name, which says OD"),
        (SHEET, [ROWS[0].replace("45,2", "49,0")], "contradicts INDEX-LOAD"),
        (SHEET, [ROWS[0].replace("45,2", "7,4")], "looks like a radius in mm"),
        (SHEET, [ROWS[1], ROWS[0].replace(";;", ";dry; tired;")], "more cells than the header"),
        (SHEET, [ROWS[2]], "LOAD.CSV, row 2: .*3 April 2021 or 4 March 2021; set `date_order`"),
    ],
)
def test_a_join_that_is_not_certain_is_named(read, sheet, more_rows, cause):
    with pytest.raises(InputError, match=cause):
        read(sheet, *more_rows).validated()


def test_a_bad_row_of_a_patient_who_is_not_in_the_sheet_stops_nothing(read):
    assert len(read(SHEET, "Roth;Ida;5;;soon;;Both;;7;;;;;;", ROWS[0]).validated().cases) == 3


@pytest.mark.parametrize(
    ("sheet", "site", "kmax"),
    [
        ("patient,date,diagnosis\n77,2021-04-03,normal", {}, 55.5),
        ("patient,date,time,diagnosis\n77,2021-12-20,10:05,normal", {}, 58),
        ("patient,diagnosis\n77,normal", {"repeat_exams": "last"}, 58),
        ("patient,diagnosis\n77,normal", {"repeat_exams": "first"}, 57),  # the first that passed
    ],
)
def test_a_date_a_time_or_the_setting_picks_one_of_several_exams(read, sheet, site, kmax):
    repeat = SECOND_VISIT.replace("10:00", "10:05").replace(";57;", ";58;")
    (case,) = read(sheet, SECOND_VISIT, repeat, **site).validated().cases
    assert case.numbers["kmax"] == kmax


def test_a_failed_quality_status_is_shown_and_left_out_only_on_request(read):
    (warning,) = read().warnings
    assert (warning.origin, "'Blinking !'" in warning.cause) == ("our labels.csv, row 4", True)
    strict = read(failed_quality="leave-out").validated()
    assert (len(strict.cases), [each.reason for each in strict.left_out]) == (2, [FAILED_QUALITY])


def test_without_a_sheet_cases_are_named_by_id_and_never_by_name(read, folder):
    (folder / "Roth_Ida_OS_05052021_101010_4 Maps Refr.JPG").touch()
    assert [case.id for case in read(None, training=False).validated().cases] == [
        "77 OD 2021-04-03 14:00:11",
        "0042 OD 2021-04-23 09:15:02",
        "0042 OS 2021-04-23 09:16:40",
        "OS 2021-05-05 10:10:10",
    ]
    assert read(None, training=False, name_cases_by_file=True).cases[-1].id.startswith("Roth_Ida")
    assert "no label sheet" in read(None).problems[0].cause


def test_predictions_for_a_device_folder_hold_no_name(cli, small_run, tmp_path):
    (export := tmp_path / "export").mkdir()
    device.screen().save(export / SCREENS[0])
    device.write_matrices(export, "Roth_Ida_OS_05052021_1010", LastName="Roth")
    assert cli("predict", small_run, export, "--out", tmp_path / "out.csv")[0] == 0
    written = (tmp_path / "out.csv").read_text()
    assert [line.split(",")[0] for line in written.splitlines()[1:]] == [
        "OD 2021-04-23 09:15:02",
        "OS 2021-05-05 10:10:00",
    ]


@pytest.mark.parametrize("numbers", [[1], [1, 2, 3], [5, 5], [*range(15), 3]])
def test_a_scale_that_no_colour_bar_has_is_refused(numbers):
    with pytest.raises(InputError, match=r"scales\.sagittal: .*colour bar"):
        validate(TASK.settings, {"export": ".", "scales": {"sagittal": numbers}}, "site.yaml")


def test_scales_need_the_screen_that_they_were_read_from(read):
    scales = {"thickness": [300, 900]}
    with pytest.raises(InputError, match="needs `scales_from`"):
        validate(TASK.settings, {"export": ".", "scales": scales}, "site.yaml")
    with pytest.raises(InputError, match="`scales_from`: gone is missing"):
        read(scales=scales, scales_from="gone")


@given(st.lists(st.integers(1, 999), min_size=1, max_size=3), st.sampled_from("-/. _"))
def test_ids_match_however_they_are_punctuated_but_never_run_together(numbers, mark):
    key = person_key("00" + mark.join(map(str, numbers)))
    assert [int(part) for part in key.split("-")] == numbers
