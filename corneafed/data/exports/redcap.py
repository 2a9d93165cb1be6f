"""Flattens a REDCap export, in which a patient's own row holds what their visits share.

Each patient is flattened from their own rows alone, as a private run requires.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from corneafed.common.text import quote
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

    visited = set(map(event_of, visits))
    for visit in visits:
        above = [row for row in others if event_of(row) == event_of(visit)]
        beside = [r for r in visits if event_of(r) == event_of(visit) and not repeats(r)]
        enrolment = [row for row in others if event_of(row) not in visited]
        for name in visit.columns.keys() - _IDS - {EXCLUDE}:
            candidates = [above, enrolment]
            if name in _OF_THE_PATIENT:
                candidates = [above, beside, enrolment, rows if name == "sex" else []]
            _fill(visit, name, candidates)
        if reasons := [exclusion(row) for row in (visit, *above, *enrolment) if exclusion(row)]:
            visit.columns[EXCLUDE].cells[visit.index] = BETWEEN_REASONS.join(reasons)
    return [row for row in others if not row.problems]


def _is_exam(row: Row) -> bool:
    return any(
        name == "date" or name in INDICES or row.raw(name).lower().endswith(_FILES)
        for name in filter(row.raw, row.columns)
    )


def _fill(visit: Row, name: str, candidates: Sequence[Sequence[Row]]) -> None:
    """Fill a blank cell from the first group of rows that has it."""
    if visit.raw(name):
        return
    givers = next(filter(None, ([r for r in group if r.raw(name)] for group in candidates)), [])
    if not givers:
        return
    first, column = givers[0], visit.columns[name]
    if other := next((row for row in givers if row.raw(name) != first.raw(name)), None):
        visit.fault(
            f"its {column.header} could be {quote(first.raw(name))}, as in row {first.line}, or "
            f"{quote(other.raw(name))}, as in row {other.line}; give it in this row"
        )
        return
    column.cells[visit.index] = first.raw(name)
    column.sources[visit.index] = column.sources.get(first.index, first.line)
