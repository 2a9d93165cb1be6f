"""Flattens a REDCap export, in which a patient's own row holds what their visits share.

Each patient is flattened from their own rows alone, as a private run requires.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from corneafed.common.text import fold, quote
from corneafed.data.exports.exclusions import BETWEEN_REASONS, EXCLUDE, exclusion, patient_of
from corneafed.data.exports.files import PICTURE_SUFFIXES, SCAN_SUFFIX
from corneafed.data.exports.header import header_key
from corneafed.data.exports.quantities import INDICES
from corneafed.data.exports.rows import Column, Row
from corneafed.data.exports.sheet import Sheet

_INSTANCE = ("redcaprepeatinstance", "repeatinstance")  # as raw data, and with labels
_EVENT = ("redcapeventname", "eventname")
_IDS = {"patient", "case"}
_OF_THE_PATIENT = {"age", "sex", EXCLUDE}
_FILES = (*PICTURE_SUFFIXES, SCAN_SUFFIX, ".csv")


def flattened(sheet: Sheet) -> Sheet:
    """Return a sheet with a row for each visit. Any other kind of sheet is returned as it is."""
    instance, event = (
        next((each for each in sheet.unread if header_key(each.header) in keys), None)
        for keys in (_INSTANCE, _EVENT)
    )
    if not (instance or event) or "patient" not in sheet.columns:
        return sheet
    copies = {
        name: replace(column, cells=list(column.cells), sources={})
        for name, column in sheet.columns.items()
    }
    sheet = sheet.with_columns(copies, read=[each for each in (instance, event) if each])
    records = defaultdict(list)
    for row in sheet.rows:
        if patient := patient_of(row):
            records[patient].append(row)
    absorbed = {row.index for rows in records.values() for row in _merge(rows, instance, event)}
    return replace(sheet, rows=tuple(row for row in sheet.rows if row.index not in absorbed))


def _merge(rows: Sequence[Row], instance: Column | None, event: Column | None) -> list[Row]:
    """Fill the blanks of one patient's visits, and return the rows that are no visit."""

    def repeats(row: Row) -> bool:
        return bool(instance and instance.cells[row.index])

    def event_of(row: Row) -> str:
        return event.cells[row.index] if event else ""

    filled = {row.index: set(filter(row.raw, row.columns)) - _IDS - _OF_THE_PATIENT for row in rows}
    visits = [row for row in rows if filled[row.index] and (repeats(row) or _is_exam(row))]
    # A field is on one form. So a row that fills a visit's fields is a visit, however bare.
    of_visits = set().union(*(filled[row.index] for row in visits or rows))
    visits = [row for row in rows if filled[row.index] & of_visits]
    kept = {row.index for row in visits}
    others = [row for row in rows if row.index not in kept]
    if not visits:  # an excluded patient is still counted
        return [row for row in others if not (exclusion(row) or row.problems)]

    by_event: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_event[event_of(row)].append(row)
    visited = set(map(event_of, visits))
    enrolment = [row for row in others if event_of(row) not in visited]
    names = rows[0].columns.keys() - _IDS - {EXCLUDE}
    at_enrolment = {name: _givers(enrolment, name) for name in names}
    sexes = _givers(rows, "sex")
    for own in (by_event[each] for each in visited):
        its_visits = [row for row in own if row.index in kept]
        above = [row for row in own if row.index not in kept]
        beside = [row for row in its_visits if not repeats(row)]
        for name in names:
            givers = _givers(above, name) or (name in _OF_THE_PATIENT and _givers(beside, name))
            _fill(
                its_visits, name, givers or at_enrolment[name] or (sexes if name == "sex" else [])
            )
        reasons = list(dict.fromkeys(filter(None, map(exclusion, (*above, *enrolment)))))
        for visit in its_visits if reasons else ():
            cell = BETWEEN_REASONS.join(filter(None, [exclusion(visit), *reasons]))
            visit.columns[EXCLUDE].cells[visit.index] = cell
    return [row for row in others if not row.problems]


def _is_exam(row: Row) -> bool:
    return any(
        name == "date" or name in INDICES or row.raw(name).lower().endswith(_FILES)
        for name in filter(row.raw, row.columns)
    )


def _givers(rows: Sequence[Row], name: str) -> list[Row]:
    """A row for each value that these rows have in a column."""
    return list({fold(row.raw(name)): row for row in rows if row.raw(name)}.values())


def _fill(visits: Sequence[Row], name: str, givers: Sequence[Row]) -> None:
    """Fill the visits' blank cells in a column, unless the rows that could do so disagree."""
    for visit in (each for each in visits if givers and not each.raw(name)):
        column, first = visit.columns[name], givers[0]
        if len(givers) > 1:
            either = " or ".join(f"{quote(r.raw(name))}, as in row {r.line}," for r in givers[:2])
            visit.fault(f"{quote(column.header)} could be {either} so give it in this row")
        else:
            column.cells[visit.index] = first.raw(name)
            column.sources[visit.index] = first.line
