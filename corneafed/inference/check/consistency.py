"""Numbers and labels that are each possible, but that an honest export would not hold."""

import datetime
from collections import defaultdict
from collections.abc import Iterator, Sequence

from corneafed.data.cases import Case, column_of
from corneafed.data.exports.export import Finding
from corneafed.data.exports.quantities import INDICES

# Narrower than what a reader accepts. Only a failed scan or a slip of the hand gives more.
_CREDIBLE = {
    "k1": (24, 100),
    "k2": (24, 110),
    "kmean": (24, 105),
    "kmax": (28, 150),
    "thinnest": (80, 1100),
    "pachy_apex": (80, 1400),
}
_CONSTANT_PATIENTS = 10  # so many never share one measurement by chance
_NOT_MEASURED = ("age", "sex")  # a school or an army may screen people who are alike in these


def absurd_numbers(cases: Sequence[Case]) -> Iterator[Finding]:
    for case in cases:
        absurd = [
            f"{INDICES[name].label} {value:g} {INDICES[name].unit}"
            for name, (low, high) in _CREDIBLE.items()
            if (value := case.numbers.get(name)) is not None and not low <= value <= high
        ]
        if absurd:
            cause = f"no eye is credible with {', '.join(absurd)}; correct it, or fill `exclude`"
            yield Finding(case.origin, cause)


def constant_columns(cases: Sequence[Case], origin: str) -> tuple[list[Finding], list[Finding]]:
    """The problems and the warnings for numbers that every patient has the same."""
    values, patients = defaultdict(set), defaultdict(set)
    for case in cases:
        for name, value in {**case.numbers, **case.values}.items():
            values[name].add(value)
            patients[name].add(case.patient)
    problems, warnings = [], []
    for name, (value, *others) in values.items():
        if others or name != column_of(name) or len(patients[name]) < _CONSTANT_PATIENTS:
            continue
        cause = f"{name} is {value:g} for all {len(patients[name])} patients who have it"
        if name in _NOT_MEASURED or name not in INDICES:
            warnings.append(Finding(origin, cause))
        else:
            problems.append(Finding(origin, f"{cause}; if it was not measured, leave it blank"))
    return problems, warnings


def conflicting_labels(cases: Sequence[Case]) -> tuple[list[Finding], list[Finding]]:
    """The problems and the warnings for an eye with two labels. Undated rows may be two visits."""
    first_seen: dict[object, Case] = {}
    problems, warnings = [], []
    for case in (case for case in cases if case.eye):
        # A device's score differs a little between repeats, and may cross into the next band.
        for target in (name for name in case.labels if name not in case.values):
            first = first_seen.setdefault((case.patient, case.eye, case.date, target), case)
            if first.labels[target] == case.labels[target]:
                continue
            cause = (
                f"its {target} is {case.labels[target]}, but {first.origin} gives the same eye "
                f"{first.labels[target]}"
            )
            if case.date:
                cause += " on the same date; correct one, or fill `exclude`"
                problems.append(Finding(case.origin, cause, other=first.origin))
            else:
                cause += ", and no date shows that they are two visits"
                warnings.append(Finding(case.origin, cause, other=first.origin))
    return problems, warnings


def future_dates(cases: Sequence[Case]) -> Iterator[Finding]:
    for case in cases:
        if case.date and case.date > datetime.date.today():
            yield Finding(case.origin, f"its date, {case.date}, is in the future")
