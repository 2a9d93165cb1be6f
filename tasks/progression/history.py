"""Groups the rows of a sheet into one history per eye."""

import datetime
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from corneafed.common.text import fold
from corneafed.data.exports.exclusions import (
    BETWEEN_REASONS,
    EXCLUDED,
    exclusion,
    set_aside_excluded,
)
from corneafed.data.exports.identifiers import patient_key
from corneafed.data.exports.rows import Row, Words
from corneafed.tasks.progression.rule import CROSS_LINKED, OPERATED

OPERATIONS = {"cxl_date": CROSS_LINKED, "surgery_date": OPERATED}

# Reasons for exclusion that concern one scan only. Any other reason could be a graft, so it ends
# the eye's follow-up: leaving an eye out is better than mislabelling it.
_ABOUT_THE_SCAN = re.compile(
    r"\b(scans?|quality|qs|blink\w*|fixation|align\w*|arte?i?facts?|duplicate|contact lens\w*)\b"
)
_UNDATED = datetime.date.min
_DAY = datetime.timedelta(1)


@dataclass
class History:
    """The sheet's rows for one eye of one patient."""

    patient: str
    rows: list[Row] = field(default_factory=list)
    bad_scans: list[Row] = field(default_factory=list)  # excluded scans; follow-up continues
    endings: list[Row] = field(default_factory=list)  # excluded rows that end follow-up

    @cached_property
    def visits(self) -> dict[datetime.date, list[Row]]:
        """The rows grouped by day, earliest first. A lone row needs no date."""
        needed = len(self.rows) > 1 or bool(self.stops)
        by_day = defaultdict(list)
        for row in self.rows:
            if needed and not row.text("date"):
                row.fault("the date is missing; it is needed to put this eye's history in order")
            day = row.date("date", needed=needed) or _UNDATED
            if needed and day > datetime.date.today():
                row.reject("date", "is in the future")
            by_day[day].append(row)
        return dict(sorted(by_day.items()))

    @cached_property
    def stops(self) -> dict[str, datetime.date]:
        """The last day whose exam still counts, for each reason that ends follow-up.

        Any one of the eye's rows can give that day.
        """
        days = defaultdict(list)
        for row in (*self.rows, *self.bad_scans, *self.endings):
            for column, reason in OPERATIONS.items():
                if fold(row.raw(column)) not in ("no", "0") and (day := row.date(column)):
                    days[reason].append(day)
        for row in self.endings:
            day = row.date("date", needed=False)
            days[EXCLUDED].append(day - _DAY if day else _UNDATED)
        return {reason: min(days[reason]) for reason in sorted(days)}


def histories(rows: Sequence[Row], eyes: Words[str | None], *, training: bool) -> list[History]:
    """One history per eye. When predicting, a row that cannot be linked is a first visit."""
    kept = {row.index for row in set_aside_excluded(rows)[0]}
    patients: dict[str | int, dict[str | int | None, History]] = defaultdict(dict)
    for row in rows:
        patient = patient_key(row.text("patient") or "")
        # Faults in an excluded row are discarded, so that nobody has to correct them.
        eye = (row if row.index in kept else replace(row, problems=[])).choice("eye", eyes)
        standalone = not training and row.index in kept and not (eye and "date" in row.columns)
        history = patients[patient or row.index].setdefault(
            row.index if standalone else eye, History(patient or row.origin)
        )
        if row.index in kept:
            history.rows.append(row)
        elif all(map(_ABOUT_THE_SCAN.search, exclusion(row).split(BETWEEN_REASONS))):
            history.bad_scans.append(row)
        else:
            history.endings.append(row)

    for by_eye in patients.values():
        if not (unsided := by_eye.get(None)):
            continue
        if sum(len(each.rows) for each in by_eye.values()) > 1:
            for row in (row for row in unsided.rows if not row.problems):
                row.fault("OD or OS is missing; it is needed to tell this patient's eyes apart")
        if not unsided.rows and len(by_eye) > 1:
            del by_eye[None]
            for history in by_eye.values():
                history.endings += unsided.endings
    return [history for by_eye in patients.values() for history in by_eye.values()]
