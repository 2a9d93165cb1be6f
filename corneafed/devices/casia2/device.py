"""Turns a Casia2 folder into a sheet of cases, joining each scan to its row of the ESI table."""

import datetime
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.text import fold
from corneafed.data.exports.cases import CaseReader, patient_key
from corneafed.data.exports.export import Finding
from corneafed.data.exports.files import SCAN_SUFFIX
from corneafed.data.exports.rows import Column, Row
from corneafed.data.exports.sheet import Sheet
from corneafed.devices.casia2.scan import SCAN
from corneafed.devices.casia2.settings import ScanSettings
from corneafed.devices.casia2.xpf import is_other_protocol, read_xpf

SUFFIX = SCAN_SUFFIX
_EXAM = ("patient", "eye", "date")
_CLOCK = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d))?[\d.]* ?(?:([ap])\.?m)?")
_BARE_CLOCK = re.compile(r"(\d{1,2})[.\- ]?(\d\d)[.\- ]?(\d\d)()")

Records = list[tuple[str, dict[str, str]]]  # each row's origin, and its cells by column


def scans_in(export: Path) -> list[Path]:
    """The .3dv files under a folder, or `export` alone if it is one."""
    paths = [export] if export.suffix.lower() == SUFFIX else export.rglob("*")
    return sorted(p for p in paths if p.suffix.lower() == SUFFIX and not p.name.startswith("."))


def device_sheet(
    scans: Sequence[Path], table: Sheet | None, settings: ScanSettings, reader: CaseReader
) -> Sheet:
    """Builds a sheet with a row for each scan, then one for each table row that has no scan."""
    records: Records = []
    problems = []
    for scan in scans:
        name = scan.relative_to(settings.folder).as_posix()
        try:
            xpf = read_xpf(
                scan, reader.files, settings, ["protocol", *(_EXAM if table else ["eye"])]
            )
            records.append((name, {"case": name, SCAN: name, **xpf}))
        except InputError as error:
            problems.append(Finding(name, str(error)))
    headers = dict(settings.xpf_keys)
    if table is None:
        return _sheet(settings.folder, records, headers, settings, problems)
    problems += [*table.problems, *(table.lacks([n]) for n in _EXAM if n not in table.columns)]
    if table.columns.keys() >= set(_EXAM):
        wanted = [each for each in records if not is_other_protocol(each[1], settings)]
        exams = _sheet(settings.folder, wanted, headers, settings).rows
        records = _joined(records, _match(exams, table.rows, reader), table)
        problems += [problem for row in (*exams, *table.rows) for problem in row.problems]
    headers = {name: column.header for name, column in table.columns.items()} | headers
    return replace(_sheet(table.path, records, headers, settings, problems), header=table.header)


def _match(exams: Sequence[Row], rows: Sequence[Row], reader: CaseReader) -> dict[str, Row]:
    """Maps each scan to the one row of the same patient, eye and day whose time agrees."""

    def day(row: Row) -> tuple[str, str | None, datetime.date | None]:
        return _person(row.identifier("patient")), row.choice("eye", reader.eyes), row.date("date")

    by_day = defaultdict(list)
    for row in rows:
        if all(key := day(row)) and not row.problems:
            by_day[key].append(row)
    matches: dict[str, Row] = {}
    claimed: dict[int, Row] = {}
    for exam in exams:
        fitting = [
            row
            for row in by_day[day(exam)]
            if all(ours == theirs for ours, theirs in zip(_time(exam), _time(row), strict=False))
        ]
        if len({tuple(map(row.raw, row.columns)) for row in fitting}) > 1:
            lines = " or ".join(str(row.line) for row in fitting)
            exam.fault(f"it could be row {lines} of the ESI table; give each row its exam's `time`")
        elif fitting and (first := claimed.setdefault(fitting[0].line, exam)) is not exam:
            exam.fault(
                f"both it and {first.origin} fit {fitting[0].origin}; remove a copy, or give each "
                "exam a row with its `time`"
            )
        elif fitting:
            matches[exam.origin] = fitting[0]
    return matches


def _joined(records: Records, matches: Mapping[str, Row], table: Sheet) -> Records:
    def cells(row: Row) -> dict[str, str]:
        return {name: row.raw(name) for name in table.columns if name not in ("case", SCAN)}

    joined = [
        (f"{scan} with {matches[scan].origin}", cells(matches[scan]) | scan_cells)
        if scan in matches
        else (scan, scan_cells)
        for scan, scan_cells in records
    ]
    spelling = {_person(scan_cells["patient"]): scan_cells["patient"] for _, scan_cells in records}
    used = {row.line for row in matches.values()}
    for row in table.rows:
        if row.line not in used and (patient := row.text("patient")):
            joined.append(
                (row.origin, cells(row) | {"patient": spelling.get(_person(patient), patient)})
            )
    return joined


def _person(patient: str | None) -> str:
    """A patient key without leading zeros, which a spreadsheet drops but the .xpf keeps."""
    return re.sub(r"^0+(?=.)", "", patient_key(patient or ""))


def _time(row: Row) -> tuple[int, ...]:
    """The row's hour, minute and second, as far as they are given."""
    clock = _CLOCK.search(fold(f"{row.raw('time')} {row.raw('date')}"))
    if not (clock := _BARE_CLOCK.fullmatch(row.raw("time")) or clock):
        return ()
    hour, *rest = (int(part) for part in clock.groups()[:3] if part)
    time = (hour % 12 + 12 * (clock[4] == "p") if clock[4] else hour, *rest)
    return time if any(time) else ()  # programs write midnight after a date that has no time


def _sheet(
    path: Path,
    records: Records,
    headers: Mapping[str, str],
    settings: ScanSettings,
    problems: Sequence[Finding] = (),
) -> Sheet:
    columns = {
        name: Column(header, [cells.get(name, "") for _, cells in records], settings, False)
        for name, header in ({"case": "case", SCAN: SCAN} | dict(headers)).items()
    }
    rows = (Row(origin, n + 1, n, columns, settings) for n, (origin, _) in enumerate(records))
    return Sheet(path, tuple(headers.values()), columns, tuple(rows), tuple(problems))
