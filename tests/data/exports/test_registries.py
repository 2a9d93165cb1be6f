"""Sheets as a registry such as REDCap exports them: tick boxes, repeating visits and codes."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from corneafed.client.training_records import HashedPatients
from corneafed.common.errors import InputError
from corneafed.data.exports.identifiers import plain_id, spellings_of
from corneafed.data.exports.questions import PossibleExclusion
from corneafed.studies.registry import task_named

HEADER = "patient,eye,kmax,diagnosis"
both_ways = pytest.mark.parametrize("infer", [True, False])


@pytest.fixture
def read(tmp_path):
    def read(*lines, task="keratoconus", training=True, **site):
        (tmp_path / "cases.csv").write_text("\n".join(lines), "utf-8")
        task = task_named(task)
        given = task.settings(export=tmp_path, **site)
        return task.read(given, targets=task.targets, rules=task.rules(), training=training)

    return read


def eyes(export):
    return [f"{case.patient} {case.eye}" for case in export.validated().cases]


def marked(header, blank, mark):
    """Two patients, the second of whom has `mark` in the row of one eye."""
    rows = [f"1,OD,44,normal,{blank}", f"2,OD,45,normal,{mark}", f"2,OS,46,normal,{blank}"]
    return f"{HEADER},{header}", *rows


PATIENT, ROW, NOBODY = ["1 OD"], ["1 OD", "2 OS"], ["1 OD", "2 OD", "2 OS"]


@both_ways
@pytest.mark.parametrize(
    ("header", "blank", "mark", "kept"),
    [
        ("Exclude (choice=Consent withdrawn)", "Unchecked", "Checked", PATIENT),
        ("Exclude? (choice='Opted out')", "", "Opted out", PATIENT),
        ("Reason for exclusion (choice=Poor scan)", "Unchecked", "Checked", ROW),
        ("Exclude (choice=None)", "Unchecked", "Checked", NOBODY),
        ("exclude", "Unchecked", "Checked", ROW),
        ("withdrawn___1", "0", "1", PATIENT),
        ("Consent withdrawn", "No", "Yes", PATIENT),
        ("OptOut", "", "2024-01-05", PATIENT),
        ("exclude,exclusion reason", ",", ",withdrew", PATIENT),
        ("Exclude (choice=Yes),Exclude (choice=Yes)", "0,0", "1,0", ROW),
        ("exclude", "n/a", "UNK", ROW),
        ("consent_date,exclusion_form_complete", "2020-01-01,2", ",0", NOBODY),
    ],
)
def test_a_plain_exclusion_is_understood(read, infer, header, blank, mark, kept):
    assert eyes(read(*marked(header, blank, mark), infer=infer)) == kept


@both_ways
@pytest.mark.parametrize(
    ("header", "blank", "mark", "role", "kept"),
    [
        ("withdrawal_date", "", "2024-01-05", "patient", PATIENT),
        ("Status (choice=Withdrew)", "Unchecked", "Checked", "patient", PATIENT),
        ("Einwilligung", "ja", "nein", "consent", PATIENT),
        ("Consent (choice=No)", "Unchecked", "Checked", "patient", PATIENT),
        ("Ausschlussgrund", "", "Narbe", "row", ROW),
        ("excl_crit___2", "0", "1", "row", ROW),
        ("Do not use", "", "x", "row", ROW),
        ("Eligible", "1", "0", "include", ROW),
    ],
)
def test_a_likely_exclusion_is_asked_about_and_a_setting_answers(
    read, infer, header, blank, mark, role, kept
):
    lines = marked(header, blank, mark)
    (problem,) = read(*lines, infer=infer).problems
    assert (problem.of_header, problem.question) == (True, PossibleExclusion(header, role))
    assert eyes(read(*lines, infer=infer, exclusions={header: role})) == kept
    assert eyes(read(*lines, infer=infer, exclusions={header: "ignore"})) == NOBODY
    assert eyes(read(*lines, infer=infer, training=False)) == NOBODY


def test_a_tick_box_s_code_may_be_a_withdrawal_until_the_site_says(read):
    lines = marked("exclude___2", "0", "1")
    assert eyes(read(*lines[:-1])) == PATIENT
    doubted = read(*lines, infer=False)
    assert [case.patient for case in doubted.cases] == ["1"]
    assert [each.of_header for each in doubted.problems] == [False]
    assert eyes(read(*lines, exclusions={"exclude___2": "row"})) == ROW
    assert eyes(read(*lines, words={"exclude": {"exclude___2": "poor scan"}})) == ROW


def test_consent_is_given_once_for_a_patient_and_never_by_silence(read):
    rows = ["1,OD,44,normal,yes", "1,OS,44,normal,", "2,OD,45,normal,"]
    assert eyes(read(f"{HEADER},ok", *rows, exclusions={"ok": "consent"})) == ["1 OD", "1 OS"]


def test_an_exclusion_setting_that_would_do_nothing_is_refused(read):
    lines = marked("Weg", "", "x")
    assert "which is absent" in read(*lines, exclusions={"Wek": "row"}).problems[0].cause
    with pytest.raises(InputError, match="under `exclusions`"):
        read(*lines, columns={"withdrawn": "Weg"})


REPEATS = [
    "patient,redcap_repeat_instrument,redcap_repeat_instance,sex,age,exclude___1,eye,date,kmax,drug",
    "1,,,M,19,0,,,,",
    "1,visit,1,,,,OD,2021-03-01,47.1,",
    "1,drugs,1,,,,,,,ketotifen",
    "1,visit,2,,,,OD,2022-03-14,48.6,",
    "2,,,F,24,0,,,,",
    "2,visit,1,,,,OS,2021-03-02,50.0,",
    "2,visit,2,,,,OS,2022-04-20,50.2,",
    "3,,,F,31,0,,,,",
]
EVENTS = [
    "patient,Event Name,sex,age,eye,date,kmax",
    "1,Enrolment,M,19,,,",
    "1,Baseline,,,OD,2021-03-01,47.1",
    "1,Year 1,,,OD,2022-03-14,48.6",
    "2,Baseline,,24,OS,2021-03-02,50.0",
    "2,Year 1,F,,OS,2022-04-20,50.2",
    "2,Year 2,,,,,",
]


@given(data=st.data(), infer=st.booleans(), sheet=st.sampled_from([REPEATS, EVENTS]))
@settings(
    max_examples=20,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
def test_visits_take_age_and_sex_from_the_patient_s_row_in_any_order(read, data, infer, sheet):
    rows = data.draw(st.permutations(sheet[1:]))
    export = read(sheet[0], *rows, task="progression", infer=infer).validated()
    assert {
        c.patient: (c.age, c.sex, c.numbers["kmax"], *c.labels.values()) for c in export.cases
    } == {
        "1": (19, "male", 47.1, "progressive"),
        "2": (24, "female", 50.0, "stable"),
    }
    assert not export.left_out


def test_an_exclusion_in_the_patient_s_row_takes_every_visit(read):
    lines = [line.replace("1,,,M,19,0", "1,,,M,19,1") for line in REPEATS]
    export = read(*lines, task="progression", exclusions={"exclude___1": "row"})
    assert (eyes(export), [each.patient for each in export.left_out]) == (["2 OS"], ["1"])


def test_a_label_serves_only_its_own_event_and_a_bad_cell_names_its_row(read):
    lines = [
        "patient,redcap_event_name,redcap_repeat_instance,age,diagnosis,eye,kmax",
        *(
            "1,a,,30,normal,,",
            "1,a,1,,,OD,44",
            "1,b,,32,suspect,,",
            "1,b,1,,,OD,47",
            "1,c,1,,,OD,49",
        ),
    ]
    cases = read(*lines).validated().cases
    assert [(case.age, *case.labels.values()) for case in cases] == [
        *((30, "normal"), (32, "suspect"), (None,))
    ]
    (problem,) = read(*(line.replace("32", "old") for line in lines)).problems
    assert "row 5: age 'old', from row 4, is not a number" in str(problem)


def test_a_sheet_without_redcap_s_columns_is_not_filled_in(read):
    export = read("patient,age,eye,kmax,diagnosis", "1,30,,,", "1,,OD,44,normal")
    assert export.problems
    assert export.cases[0].age is None


def kmax(export):
    return [case.numbers.get("kmax") for case in export.validated().cases]


def with_kmax(*cells):
    return "patient,k1,kmax,diagnosis", *(f"{n},44,{cell},normal" for n, cell in enumerate(cells))


@both_ways
def test_a_usual_code_that_no_eye_can_have_is_absent(read, infer):
    codes = ["UNK", "NASK", "ni", "Not asked (NASK)", ".a", "999", "999.0", "-9", "-99", "-1"]
    assert kmax(read(*with_kmax(*codes, "47"), infer=infer)) == [None] * len(codes) + [47]


@both_ways
def test_a_code_that_could_be_a_measurement_is_asked_about(read, infer):
    lines = with_kmax("45", "99", "99.0", "999")
    for export in read(*lines, infer=infer), read(*lines, infer=infer, missing=["XX"]):
        questions = export.problems if infer else export.warnings
        assert [each.origin for each in questions] == ["cases.csv, row 3", "cases.csv, row 4"]
        assert not any(case.numbers.get("kmax") == 99 for case in export.cases)
    assert kmax(read(*lines, infer=infer, missing={"kmax": [99]})) == [45, None, None, None]
    assert kmax(read(*lines, infer=infer, missing={"kmax": []})) == [45, 99, 99, None]


def test_a_code_among_its_neighbours_is_a_measurement_unless_it_is_heaped(read):
    export = read(*with_kmax("93", "99", "104"))
    assert (kmax(export), len(export.warnings)) == ([93, 99, 104], 1)
    assert len(read(*with_kmax("93", "99", "99", "99", "104")).problems) == 3


def test_minus_nine_is_a_cylinder_only_among_minus_cylinders(read):
    header, nine = "patient,astigmatism,diagnosis", "1,-9,normal"
    assert read(header, nine, "2,-4.5,normal").validated().cases[0].numbers == {"astigmatism": 9}
    assert read(header, nine, "2,8.5,normal").problems


def test_the_site_s_codes_serve_every_column_but_the_ids(read):
    lines = ["patient,sex,date,k1,kmax,diagnosis", "77,77,XX,44,77.0,77", "2,F,,44,XX,normal"]
    first, second = read(*lines, missing=["77", "xx"]).validated().cases
    assert (first.patient, first.sex, first.labels) == ("77", None, {})
    assert first.numbers == second.numbers == {"k1": 44}


def test_a_short_code_is_never_taken_for_a_missing_name_or_label(read):
    export = read(HEADER, "Ni,OD,44,normal", "2,OD,44,NP", "3,OD,44,UNK")
    assert [case.patient for case in export.cases] == ["ni", "3"]
    assert "'NP' is not one of" in export.problems[0].cause


@pytest.mark.parametrize("spelling", ["7.0", '"7,0"', "007", "07.00"])
def test_an_id_with_a_decimal_zero_is_not_a_second_patient(read, spelling):
    rows = [f"{spelling},OD,44,normal,", "7,OS,45,normal,", "7.1,OS,45,normal,"]
    (problem,) = read(f"{HEADER},exclude", *rows).problems
    assert "write one patient one way" in problem.cause
    rows[1] += "withdrew"
    assert eyes(read(f"{HEADER},exclude", *rows)) == ["7.1 OS"]
    stored = spelling.strip('"')
    assert plain_id(stored) in spellings_of("7")
    assert "7" in spellings_of(stored)


@pytest.mark.parametrize(("purged", "exported"), [("7", "7.0"), ("7.0", "007"), ("7,00", "7.0")])
def test_a_withdrawal_covers_every_spelling_of_an_id(purged, exported):
    withdrawn = HashedPatients().including([purged])
    assert exported in withdrawn
    assert "7.1" not in withdrawn
    assert "70" not in withdrawn
