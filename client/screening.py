"""Whether a site has anybody for a run, which it says before a person is asked to approve it.

Nobody has approved that answer, so it must not let a job's author search for a patient. It
depends on whole years and decades of age, each alone, and on no column that the job defines.
"""

import datetime
from collections.abc import Container

from corneafed.data.exports.export import Export
from corneafed.data.include import Include, Range

_DECADE = 10


def has_nobody(export: Export, include: Include | None, trained: Container[str]) -> bool:
    """True only if the run could use no patient. `trained` are those whom it may not score."""
    if any(problem.of_header for problem in export.problems):
        return False  # the person who approves it is told
    cases = [case for case in (*export.cases, *export.faulty) if case.patient not in trained]
    tests = [bool(cases)]
    if include and (dates := include.date):
        years = Range[float](low=_year(dates.low), high=_year(dates.high))
        tests.append(any(case.date and case.date.year in years for case in cases))
    if include and (ages := include.age):
        decades = Range[float](low=_decade(ages.low), high=_decade(ages.high))
        tests.append(any(c.age is not None and c.age // _DECADE in decades for c in cases))
    return not all(tests)


def _year(date: datetime.date | None) -> int | None:
    return date.year if date else None


def _decade(age: float | None) -> float | None:
    return None if age is None else age // _DECADE
