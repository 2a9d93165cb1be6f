import datetime
import time

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from corneafed.common.errors import InputError
from corneafed.data.cases import Target
from corneafed.data.exports import sheet, workbook
from corneafed.data.exports.cases import EXCLUDED, read_cases
from corneafed.data.exports.grid import MAX_ROWS
from corneafed.data.exports.quantities import INDICES
from corneafed.data.exports.settings import ExportSettings

TARGETS = [
    Target(name="diagnosis", classes=dict.fromkeys(["normal", "suspect", "keratoconus"], "")),
    Target(name="grade", classes=dict.fromkeys("012", "")),
    Target(
        name="esi", classes=dict.fromkeys(["none", "mild", "ectasia"], ""), edges=(0, 5, 30, 95)
    ),
]
CLEAN = """\
case,patient,eye,date,age,sex,image,kmax,thinnest,diagnosis
c1,007,OD,2021-04-23,34,female,maps/a.png,44.5,1050,normal
c2,Müller,OS,2021-03-04,27,male,maps/é.png,58.125,,keratoconus
"""
EXPECTED = [
    ("c1", "007", "OD", "2021-04-23", 34, "female", "a.png", [44.5, 1050], "normal"),
    ("c2", "müller", "OS", "2021-03-04", 27, "male", "é.png", [58.125], "keratoconus"),
]
SEEDED = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "export/maps").mkdir(parents=True)
    for name in ["export/maps/a.png", "export/maps/é.png", "outside.png"]:
        (tmp_path / name).touch()
    return tmp_path / "export"


@pytest.fixture
def read(folder):
    def read(content=None, *, training=True, dates_matter=True, **site):
        if isinstance(content, openpyxl.Workbook):
            content.save(folder / "cases.xlsx")
        elif content is not None:
            data = content.encode() if isinstance(content, str) else content
            (folder / "cases.csv").write_bytes(data)
        return read_cases(
            ExportSettings(**{"export": folder} | site),
            images=["image"],
            numbers=INDICES,
            targets=TARGETS,
            training=training,
            dates_matter=dates_matter,
        )

    return read


def summary(export):
    return [
        (
            *(case.id, case.patient, case.eye, str(case.date), case.age, case.sex),
            *(case.images["image"].path.name, [*case.numbers.values()], case.labels["diagnosis"]),
        )
        for case in export.validated().cases
    ]


def causes(export):
    return "\n".join(map(str, export.problems))


def respell(text, changes):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def column(name, *cells):
    rows = [f"p{number};44;1;{cell}" for number, cell in enumerate(cells)]
    return "\n".join([f"patient;k2;grade;{name}", *rows])


def book(*rows):
    excel = openpyxl.Workbook()
    for row in rows:
        excel.active.append(row)
    return excel


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {",": ";", "44.5": "44,5", "58.125": "58,125", "1050": "1.050"},
        {",": "\t"},
        {",": " , "},
        {"44.5": '"44,5"', "1050": '"1,050"'},
        {"\n": "\r\n"},
        {"\n": "\r"},
        {"\n": ",,\n\n,,,\n"},
        {"case,": "Cornea clinic; patient list\nPatient,2021\n\ncase,"},
        {",": ";", "case;": "sep=;\ncase;"},
        {"patient": " Patient ID", "kmax": "K Max (D):", "thinnest": "THINNEST [µm]"},
        {"OD": "right", "OS": "L", "female": "F", "normal": "Normal.", "Müller": " MÜLLER\u00a0"},
        {"maps/a.png": ".\\MAPS\\A.PNG", "é": "e\u0301"},
        {"maps/": "D:\\Exports\\2021\\maps\\"},
        {"007": '="007"'},
        {"2021-04-23": "23/04/2021", "2021-03-04": "4/3/2021"},
        {"2021-04-23": "4/23/21 9:30 AM", "2021-03-04": "3/4/21 0:00"},
        {"44.5": "44.5 D", "1050": "1050µm", ",,": ",N/A,"},
        {"diagnosis\n": "diagnosis\n,,,,years,,,D,µm,\n"},
        {"keratoconus\n": "keratoconus\nMean,,,,30.5,,,51.3,1050,\n"},
        {"normal\n": "normal\n" + CLEAN.splitlines()[0] + "\n"},
    ],
    ids=ascii,
)
def test_a_sheet_as_people_save_it_reads_as_the_clean_one(read, changes):
    assert summary(read(respell(CLEAN, changes))) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings_need_no_setting(read, encoding):
    assert summary(read(CLEAN.encode(encoding))) == EXPECTED


def test_another_encoding_is_a_setting(read):
    data = "patient,k1,grade\nЃорѓи,44,1".encode("cp1251")  # noqa: RUF001
    with pytest.raises(InputError, match="`encoding`"):
        read(data)
    assert read(data, encoding="cp1251").cases[0].patient == "ѓорѓи"


def test_a_workbook_reads_as_its_user_sees_it(read):
    excel = book(
        ["Cornea clinic"],
        CLEAN.splitlines()[0].split(","),
        ["c1", 7, "R", datetime.date(2021, 4, 23), 34.0, "f", "maps\\a.png", 44.5, 1050, "normal"],
        [],
        ["c2", "Müller", "L", 44259, "27", "M", "maps/é.png", 58.125, "#N/A", "Keratoconus"],
    )
    excel.active["B3"].number_format = "000"
    excel.create_sheet("Notes", 0).append(["diagnosis", "as the surgeon gave it"])
    export = read(excel)
    assert summary(export) == EXPECTED
    assert export.cases[1].origin == "cases.xlsx, row 5"


def test_a_merged_cell_holds_for_each_of_its_rows(read):
    excel = book(["k1", "patient", "grade"], [44, "a", 1], [45], [46, "b"])
    excel.active.merge_cells("B2:B3")
    excel.active.merge_cells("C2:C3")
    cases = read(excel).validated().cases
    assert [(c.patient, c.labels.get("grade")) for c in cases] == [("a", "1")] * 2 + [("b", None)]


def test_a_formula_without_a_result_is_not_taken_for_a_blank(read):
    excel = book(["patient", "k1", "grade", "note"], ["a", 44, "=1+1"], ["b", 44, 1, "=1+1"])
    (problem,) = read(excel).problems
    assert "row 2: grade '#NOT CALCULATED" in str(problem)


def test_dates_that_excel_half_converted_are_not_trusted(read):
    rows = [["a", 44, 1, datetime.date(2021, 4, 3)], ["b", 44, 1, "25/03/2021"]]
    assert "swapped" in causes(read(book(["patient", "k1", "grade", "date"], *rows)))


def test_cases_on_two_tabs_need_a_choice(read):
    excel = book(["patient", "k1", "grade"], ["a", 44, 1])
    excel.copy_worksheet(excel.active)["A2"] = "b"
    with pytest.raises(InputError, match=r"several tabs.*`worksheet`"):
        read(excel)
    assert read(excel, worksheet="sheet copy").cases[0].patient == "b"


def test_every_problem_is_reported_by_its_spreadsheet_row(read):
    export = read(
        "Title\ncase,patient,image,diagnosis,note\n"
        'a,1,maps/a.png,normal,"two\nlines"\n\n'
        "b,2,maps/b.png,keratokonus,\nA,3,maps/a.png,normal,\nd,,,normal,\n"
    )
    expected = [
        "row 5: image 'maps/b.png' is missing",
        "row 5: diagnosis 'keratokonus' is not one of normal, suspect, keratoconus (did you mean "
        "'keratoconus'?); correct it, or say what it means under `words: diagnosis:`",
        "row 6: case 'A' is a duplicate of row 3",
        "row 7: the patient is missing",
        "row 7: it has no image; add one",
    ]
    for problem, start in zip(export.problems, expected, strict=True):
        assert str(problem).startswith(f"cases.csv, {start}")
    assert [case.id for case in export.cases] == ["a", "A"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (column("kmax", "7.8"), "looks like a radius in mm; give it in D"),
        (column("thinnest", "0,545"), "looks like mm; give it in µm"),
        (column("kmax", "445"), "outside the possible range"),
        (column("kmax", "about 44"), "is not a number"),
        (column("kmax", "inf"), "is not a number"),
        (column("esi", "96"), "outside the possible range, 0 to 95"),
        (column("sex", "1"), "`words: sex:`"),
        (column("diagnosis", "none"), "'none' is not one of"),
        (column("date", "03/04/2021"), "3 April 2021 or 4 March 2021; set `date_order`"),
        (column("date", "25/03/2021", "03/25/2021", "03/04/2021"), "row 4: date '03/04/2021'"),
        (column("date", "31/02/2021"), "is not a date"),
        (column("case", "1,23457E+11"), "spoiled by a spreadsheet"),
        (column("image", "../outside.png"), "outside the export"),
        (column("image", "maps\\..\\..\\outside.png"), "outside the export"),
        (column("image", "maps"), "is missing"),
        (column("image", "C:/2020/maps/a.png", "C:/2021/maps/a.png"), "row 3: image"),
        (column("K2", "45"), "'k2' and 'K2' could each be the k2 column"),
        (column("exlude", "graft"), "is 'exlude' the exclude column?"),
        ("patient,k1,grade\n007,44,1\n7,44,1", "only by leading zeros"),
        ("patient,k1,grade,exclude\na,44,1,\nb,44,2,1,", "row 3: it has more cells"),
        ("patient,k1,grade\n", "no cases"),
        ("patient,k1,grade\na,44,\n", "no case has a label"),
        ("patient,k1\na,44", "no column is named diagnosis or grade or esi"),
        ("k1,grade\n44,1", "no column is named patient"),
        ("patient,grade\na,1", "no column is named image or k1"),
    ],
)
def test_a_problem_names_its_cause(read, text, cause):
    assert cause in causes(read(text))


def test_a_full_path_must_lead_into_the_export(read, folder):
    (folder / "outside.png").touch()
    export = read(column("image", folder / "maps/a.png", folder.parent / "outside.png"))
    assert [case.images["image"].path for case in export.cases] == [folder / "maps/a.png"]
    assert "outside the export" in causes(export)


def test_an_ambiguous_date_is_resolved_by_the_setting_or_dropped_where_unused(read):
    text = column("date", "03/04/2021")
    assert read(text, date_order="month-first").cases[0].date == datetime.date(2021, 3, 4)
    assert read(text, dates_matter=False).validated().cases[0].date is None
    assert "is not month-first" in causes(
        read(column("date", "25/3/2021"), date_order="month-first")
    )


def test_labels_pass_through_the_sites_words_and_columns(read):
    export = read(
        "Nr,patient,k1,Befund,grade,esi\nA,x,44,kc,2.0,30\n a ,y,44,-,,4.9\nb,z,44,unklar,1,N/A",
        columns={"patient": "nr", "diagnosis": "Befund"},
        words={"diagnosis": {"KC": "Keratoconus", "-": "normal", "unklar": "unknown"}},
    )
    assert [(case.patient, case.labels, case.values) for case in export.validated().cases] == [
        ("a", {"diagnosis": "keratoconus", "grade": "2", "esi": "ectasia"}, {"esi": 30}),
        ("a", {"diagnosis": "normal", "esi": "none"}, {"esi": 4.9}),
        ("b", {"grade": "1"}, {}),
    ]


def test_a_wrong_setting_is_not_ignored(read):
    assert "'Grund', which is absent" in causes(read(CLEAN, columns={"exclude": "Grund"}))
    assert "did you mean 'exclude'" in causes(read(CLEAN, columns={"exlude": "Grund"}))
    misspelt = read(CLEAN.replace(",normal", ",ok"), words={"diagnosis": {"ok": "norml"}})
    assert "did you mean 'normal'" in causes(misspelt)
    with pytest.raises(InputError, match="did you mean 'female'"):
        read(CLEAN, words={"sex": {"2": "femal"}})


def test_predicting_needs_no_patient_and_ignores_labels(read):
    (case,) = read("image,diagnosis\nmaps/a.png,nonsense", training=False).validated().cases
    assert (case.id, case.labels) == ("row 2", {})


def test_an_exclusion_takes_its_row_and_a_withdrawal_takes_the_patient(read):
    export = read(
        "patient,k1,grade,exclude\na,44,1,No\na,bad,1,graft\nb,44,1,\nB,44,1,Consent withdrawn\n"
        "c,44,1,0\nd,44,1,FALSE\ne,44,1,widerrufen\ne,44,1,\n",
        words={"exclude": {"Widerrufen": "consent withdrawn"}},
    ).validated()
    assert [case.patient for case in export.cases] == ["a", "c", "d"]
    assert [(each.patient, each.reason) for each in export.left_out] == [
        (patient, EXCLUDED) for patient in "abbee"
    ]


def test_the_sheet_is_found_or_the_choice_is_named(read, folder):
    with pytest.raises(InputError, match=r"has no cases\.csv"):
        read()
    (folder / "Labels.CSV").write_text(CLEAN, encoding="utf-8")
    (folder / "~$Labels.xlsx").touch()
    assert summary(read()) == EXPECTED
    (folder / "other.csv").touch()
    with pytest.raises(InputError, match="set `sheet`"):
        read()
    assert summary(read(sheet="labels.csv")) == EXPECTED
    assert summary(read(export=folder / "Labels.CSV")) == EXPECTED
    assert summary(read(CLEAN)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"\xd0\xcf\x11\xe0", r"old \.xls"),
        (b'patient,k1,grade,note\na,44,1,"open\nb,44,1,', "row 2: a cell's quotation marks"),
        (b"patient,k1\n" + b"a," * 3000, "limit of 2,000 columns"),
        (b"patient\n" + b"a\n" * (MAX_ROWS + 1), "limit of 200,000 rows"),
    ],
    ids=["empty", "damaged", "xls", "open quote", "wide", "long"],
)
def test_a_file_that_is_no_sheet_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(sheet, "MAX_SHEET_BYTES"), (workbook, "MAX_UNPACKED_BYTES"), (workbook, "MAX_ROWS")],
)
def test_a_workbook_past_a_limit_is_refused(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(InputError, match="limit"):
        read(book(["patient", "k1", "grade"], ["a", 44, 1]))


def test_time_is_linear_in_rows(read):
    def seconds(rows):
        text = CLEAN + "".join(
            f"x{n},p{n},R,3/4/2021,30,f,MAPS/{n}.png,44,500,normal\n" for n in range(rows)
        )
        start = time.process_time()
        assert len(read(text).problems) == 2 * rows
        return time.process_time() - start

    assert seconds(5000) < 25 * seconds(500)


@SEEDED
@given(start=st.integers(0, len(CLEAN)), cut=st.integers(0, 12), junk=st.text(max_size=8))
def test_no_edit_to_a_sheet_crashes_the_reader(read, start, cut, junk):
    try:
        export = read(CLEAN[:start] + junk + CLEAN[start + cut :])
    except InputError:
        return
    assert export.cases or export.problems


@SEEDED
@given(name=st.text(st.characters(categories=["Ll", "Lo", "Sc"], min_codepoint=161), min_size=1))
def test_utf8_is_never_taken_for_another_encoding(read, name):
    assert read(f"case,k1\n{name},44", training=False).cases[0].id == name
