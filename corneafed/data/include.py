"""The `include` of a job: which of a site's cases it uses.

Each patient is judged by their own rows alone, as a private run requires.
"""

import datetime
import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Literal, Self, TypeVar

from pydantic import Field, model_validator

from corneafed.common.plain_text import Name, Word
from corneafed.common.spec import Spec
from corneafed.data.cases import Case, column_of, level
from corneafed.data.exports.export import Export, Finding, LeftOut

T = TypeVar("T", float, datetime.date)

MOST_CRITERIA = 8
_NOT_THE_ONE = "another eye or visit of the same patient"


class Range(Spec, Generic[T]):
    """Values from `low` to `high`, both included. One end may be open."""

    low: T | None = None
    high: T | None = None

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low is None and self.high is None:
            raise ValueError("a range needs at least one end")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError(f"nobody is from {self}; put the lower end first")
        return self

    def __contains__(self, value: T) -> bool:
        above = self.low is None or self.low <= value
        return above and (self.high is None or value <= self.high)

    def __str__(self) -> str:
        low, high = (f"{e:.10g}" if isinstance(e, float) else e for e in (self.low, self.high))
        if low is not None and high is not None:
            return f"{low} to {high}"
        less, more = ("less", "more") if isinstance(low or high, str) else ("earlier", "later")
        return f"{low} or {more}" if high is None else f"{high} or {less}"


@dataclass(frozen=True)
class _Criterion:
    name: str
    wanted: str
    met: Callable[[Case], bool | None]  # None if the case has no value

    @property
    def reasons(self) -> tuple[str, str]:
        return f"{self.name} is not {self.wanted}", f"{self.name} is not recorded"


class Include(Spec):
    """The criteria that a case must all meet. One that lacks a value does not meet it."""

    age: Range[float] | None = None  # in completed years, at the exam
    date: Range[datetime.date] | None = None
    sex: Literal["female", "male"] | None = None
    numbers: dict[Name, Range[float]] = Field({}, max_length=MOST_CRITERIA)
    categories: dict[Name, tuple[Word, ...]] = Field({}, max_length=MOST_CRITERIA)
    one_eye: bool = False

    def sentences(self) -> list[str]:
        """The criteria in words."""
        met = "; ".join(f"{each.name} is {each.wanted}" for each in self._criteria())
        sentences = [f"Only exams are used where {met}."] if met else []
        if self.one_eye:
            sentences.append("One exam of each patient is used: the first, of a side drawn by lot.")
        return sentences

    def reasons(self) -> tuple[str, ...]:
        """Every reason that `applied_to` may give for leaving a case out."""
        unmet = [reason for each in self._criteria() for reason in each.reasons]
        return (*unmet, _NOT_THE_ONE) if self.one_eye else tuple(unmet)

    def applied_to(self, export: Export) -> Export:
        """Move the cases that are not chosen to the export's `left_out`."""
        criteria = list(self._criteria())
        reasons = [_first_unmet(criteria, case) for case in export.cases]
        if self.one_eye:
            own = defaultdict(list)
            for index, case in enumerate(export.cases):
                if case.labels and not reasons[index]:
                    own[case.patient].append(index)
            for indices in own.values():
                for index in sorted(indices, key=lambda i: _precedence(export.cases[i]))[1:]:
                    reasons[index] = _NOT_THE_ONE
        pairs = list(zip(export.cases, reasons, strict=True))
        kept = tuple(case for case, reason in pairs if not reason)
        left_out = (LeftOut(case.origin, case.patient, why) for case, why in pairs if why)
        warnings = export.warnings
        if pairs and not kept:
            warnings += (Finding(export.folder.name, "the job's `include` chooses no case"),)
        return replace(
            export,
            cases=kept,
            left_out=(*export.left_out, *left_out),
            warnings=warnings,
            unchosen=tuple(case for case, reason in pairs if reason),
        )

    def _criteria(self) -> Iterator[_Criterion]:
        if age := self.age:
            yield _Criterion(
                "age", str(age), lambda c: None if c.age is None else c.age // 1 in age
            )
        if date := self.date:
            yield _Criterion("date", str(date), lambda c: c.date in date if c.date else None)
        if sex := self.sex:
            yield _Criterion("sex", sex, lambda c: c.sex and c.sex == sex)
        yield from map(_of_number, self.numbers, self.numbers.values())
        yield from map(_of_category, self.categories, self.categories.values())


def _of_number(name: str, wanted: Range[float]) -> _Criterion:
    def met(case: Case) -> bool | None:
        return None if math.isnan(value := case.number(name)) else value in wanted

    return _Criterion(name, str(wanted), met)


def _of_category(name: str, values: Sequence[str]) -> _Criterion:
    def met(case: Case) -> bool | None:
        if name not in map(column_of, case.numbers):
            return None
        return any(case.has(level(name, value)) for value in values)

    return _Criterion(name, " or ".join(values), met)


def _first_unmet(criteria: Sequence[_Criterion], case: Case) -> str | None:
    for criterion in criteria:
        if not (met := criterion.met(case)):
            return criterion.reasons[met is None]
    return None


def _precedence(case: Case) -> tuple[bool, datetime.date]:
    """The side follows from the patient's id, so that neither a label nor the job has a say.

    Ties keep the export's order. A case's id may be its row number, which other patients shift.
    """
    side = "OD" if hashlib.sha256(case.patient.encode()).digest()[0] % 2 else "OS"
    return case.eye != side, case.date or datetime.date.max
