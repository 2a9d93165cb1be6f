"""In a private run, no row or file changes another patient's cases, or whether the site refuses."""

import random
import shutil

import pytest

from corneafed.common.errors import InputError
from corneafed.studies.registry import task_named

PATIENTS = {f"p{n}" for n in range(6)}
TABLE = "Last Name:;First Name:;Pat-ID:;Exam Date:;Exam Time:;Exam Eye:;K Max (Front):;"
# What another patient's row may hold in any cell. None of it is the id of one of `PATIENTS`.
CELLS = [
    *(b"", b"q", b"OD", b"47", b"47,5", b"1.234", b"normal", b"Total", b"mm", b"withdrew", b"c1"),
    *(b'"', b'"Kay" on referral', b'5" tall', b'"open', b'shut"', b";;;;;;;;;;;;", b"\t|\t|\t|"),
    *(b"\xe9", b"\x81\xff", b"\xc3\xa9", b"\0", b"\x1a", b"x" * 140_000, b"," * 2100 + b"x"),
    *(b"13/02/2021", b"02/13/2021", b"2021-02-30", b"01/02/2021", b"09:00", "Müller1".encode()),
    *(b"patient,eye,date,age,sex,k1,k2,kmax,thinnest,diagnosis,image,type,grade", b"q.3dv"),
    *(b"E:\\old\\img\\0.png", b"img/1.png", b"IMG/q.png", b"../q.png"),
]
FILES = {
    "IMG/q.png": b"",
    "img/q.png": b"",
    "q.csv": b"a;b\n1;2\n",
    "q.xlsx": b"PK\x03\x04",
    "q.3dv": b"",
    "BAD-LOAD.CSV": b"\0\x81",
    "Q_Q_OD_01022021_0900_PAC.CSV": b'"',
    "Q_Q_OD_99992021_0900_4 Maps Refr.JPG": b"",
    # Namesakes, one of them examined on the same day.
    "Müller1_Ann_OD_13022021_160000_4 Maps Refr.JPG": b"",
    "Müller2_Ann_OS_13022021_090000_4 Maps Refr.JPG": b"",
    "Müller3_Ann_OD_99992021_090000_4 Maps Refr.JPG": b"",
    "day/INDEX-LOAD.CSV": f"{TABLE}\nMüller1;Ann;q;13/02/2021;16:00:00;OD;60;\n".encode(),
    "old/INDEX-LOAD.CSV": f"{TABLE}\nMüller4;Ann;q;02/13/2021;never;OD;60;\n".encode(),
}


def lines(header, row, encoding="utf-8"):
    return [line.encode(encoding) for line in (header, *(row.format(n=n) for n in range(6)))]


# Each is a task, its files by line, and how many cases it gives. None is a refusal.
EXPORTS = {
    "trailing commas": (
        "keratoconus",
        {"cases.csv": lines("patient,kmax,diagnosis", "p{n},47,normal,")},
        6,
    ),
    "ambiguous cells": (
        "keratoconus",
        {"labels.csv": lines("case;patient;date;kmax;diagnosis", "c{n};p{n};01/02/2021;47;normal")},
        6,
    ),
    "accents": (
        "keratoconus",
        {
            "cases.csv": lines(
                "case,patient,thinnest (µm),diagnosis,note", 'é{n},p{n},500,normal,"a, b"'
            )
        },
        6,
    ),
    "windows accents": (
        "keratoconus",
        {"cases.csv": lines("case,patient,kmax,diagnosis", "é{n},p{n},47,normal", "cp1252")},
        6,
    ),
    "moved": (
        "ulcer",
        {"cases.csv": lines("patient,image,type", "p{n},D:\\study\\Img\\{n}.png,4")},
        6,
    ),
    "by id": (
        "keratoconus",
        {
            "cases.csv": lines("patient,name,eye,diagnosis", "p{n},Müller{n} Ann,OD,normal"),
            "INDEX-LOAD.CSV": lines(TABLE, "Müller{n};Ann;p{n};13/02/2021;09:00:00;OD;5{n};"),
        },
        6,
    ),
    "by name and time": (
        "keratoconus",
        {
            "cases.csv": lines(
                "patient,name,eye,date,time,diagnosis",
                "p{n},Ann Müller{n},OD,2021-02-13,09:00,normal",
            ),
            "INDEX-LOAD.CSV": lines(TABLE, "Müller{n};Ann;d{n};13/02/2021;09:00:00;OD;5{n};"),
        },
        6,
    ),
    "visits": (
        "progression",
        {
            "cases.csv": lines("patient,eye,date,kmax", "p{n},OD,2019-01-01,50")
            + lines("", "p{n},OD,2020-01-01,5{n}")[1:]
        },
        6,
    ),
    "no scans": (
        "esi",
        {"esi.csv": lines("patient,eye,date,file,esi", "p{n},OD,2021-02-13,a,4")},
        0,
    ),
    "no inputs": ("keratoconus", {"cases.csv": lines("patient,diagnosis", "p{n},normal")}, 0),
    "no patients": ("keratoconus", {"cases.csv": lines("kmax,diagnosis", "47,normal")}, None),
}


def write(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    for name, content in ({f"img/{n}.png": b"" for n in range(6)} | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"\r\n".join(content) if isinstance(content, list) else content)


def read(task, folder, **settings):
    task = task_named(task)
    given = task.settings(export=folder, **{"infer": False} | settings)
    return task.read(given, targets=task.targets, rules=task.rules(), training=True)


def outcome(task, folder, **settings):
    """What the site would sum for `PATIENTS`, or None if it would refuse."""
    try:
        export = read(task, folder, **settings)
    except InputError:
        return None
    if any(problem.of_header for problem in export.problems):
        return None
    cases = [
        (c.patient, c.eye, c.date, c.numbers, c.labels, [i.path for i in c.images.values()])
        + (() if c.id.startswith("row") else (c.id,))
        for c in export.cases
        if c.patient in PATIENTS
    ]
    return cases, [
        (each.patient, each.reason) for each in export.left_out if each.patient in PATIENTS
    ]


def neighbours(files, rng):
    """Exports with one more file, and then with one more row."""
    for name, content in FILES.items():
        yield files | {name: content}
    for number in range(2 * len(CELLS)):
        name = rng.choice(list(files))
        rows = list(files[name])
        delimiter = b";" if b";" in rows[0] else b","
        cells = (
            rows[1]
            .replace(b"p0", b"q")
            .replace(b"d0", b"q")
            .replace(b"09:", b"16:")
            .split(delimiter)
        )
        cells = cells[: len(cells) - rng.choice([0, 0, 1, 2])] or [b"q"]
        cells[rng.randrange(len(cells))] = CELLS[number % len(CELLS)]
        if number >= len(CELLS):
            cells[rng.randrange(len(cells))] = rng.choice(CELLS)
        rows.insert(rng.choice([1, 3, len(rows)]), delimiter.join(cells))
        yield files | {name: rows}


@pytest.mark.parametrize("name", EXPORTS)
def test_no_row_or_file_changes_another_patient_or_a_refusal(tmp_path, name):
    task, files, cases = EXPORTS[name]
    write(folder := tmp_path / "export", files)
    before = outcome(task, folder)
    assert (before and len(before[0])) == cases
    for neighbour in neighbours(files, random.Random(name)):
        write(folder, neighbour)
        assert outcome(task, folder) == before, str(neighbour)[:2000]


def test_the_same_neighbours_do_change_an_exact_reading(tmp_path):
    task, files, _ = EXPORTS["by id"]
    write(tmp_path, files)
    before = outcome(task, tmp_path, infer=True)

    def changed(neighbour):
        write(tmp_path, neighbour)
        return outcome(task, tmp_path, infer=True) != before

    assert any(map(changed, neighbours(files, random.Random(0))))


def test_a_broken_line_loses_only_itself_and_still_records_a_withdrawal(tmp_path):
    rows = lines('patient,"kmax\n(D)",diagnosis,exclude,note', "p{n},47,normal,,")
    rows += [b'p0,47,normal,withdrew,"she rang', b'q,47,normal,,"Kay" on referral']
    write(tmp_path, {"cases.csv": rows})
    export = read("keratoconus", tmp_path)
    assert {case.patient for case in export.cases} == PATIENTS - {"p0"}
    assert "quotation marks do not pair up" in export.problems[-1].cause


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_the_usual_encodings_need_no_setting(tmp_path, encoding):
    write(tmp_path, {"cases.csv": "patient\tkmax\tdiagnosis\r\nZoé\t47\tnormal".encode(encoding)})
    assert read("keratoconus", tmp_path).cases[0].patient == "zoé"


def test_a_table_s_ambiguous_dates_follow_the_site_file(tmp_path):
    files = EXPORTS["by id"][1]
    table = [line.replace(b"13/02", b"03/02") for line in files["INDEX-LOAD.CSV"]]
    write(tmp_path, files | {"INDEX-LOAD.CSV": table})
    assert not read("keratoconus", tmp_path).cases
    assert read("keratoconus", tmp_path, date_order="day-first").cases[0].date.month == 2
    both = {"date_order": "day-first", "table_date_order": "month-first"}
    assert read("keratoconus", tmp_path, **both).cases[0].date.month == 3
