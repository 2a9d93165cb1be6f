"""The result of reading an export: its cases, and what is wrong or left out."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.data.cases import Case
from corneafed.data.exports.questions import Question, SheetHeader

_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class Finding:
    """A problem or warning, with the place in the export that it concerns."""

    origin: str
    cause: str
    of_header: bool = False  # it concerns the header, and so no patient
    other: str | None = None  # the origin of a second case that it concerns
    question: Question | None = None  # what a setting could answer

    @classmethod
    def at(cls, origin: str, message: str) -> "Finding":
        """Make a finding from an error message, which may already start with the origin."""
        return cls(origin, message.removeprefix(f"{origin}: "))

    def __str__(self) -> str:
        return f"{self.origin}: {self.cause}"


def by_row(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Return the distinct findings, sorted by file and row number."""

    def place(finding: Finding) -> tuple[str, int]:
        row = re.fullmatch(r"(.*), row (\d+)", finding.origin)
        return (row[1], int(row[2])) if row else (finding.origin, 0)

    return tuple(sorted(dict.fromkeys(findings), key=place))


@dataclass(frozen=True)
class LeftOut:
    """A case that is deliberately not used. This is not a problem with the export."""

    origin: str
    patient: str
    reason: str  # one of the task's fixed `reasons`; only their counts leave the site
    case: Case | None = None  # for `check` to draw, if its image is the reason


@dataclass(frozen=True)
class Export:
    """The cases read from one folder, with everything that was found wrong or left out."""

    folder: Path
    cases: tuple[Case, ...]
    left_out: tuple[LeftOut, ...] = ()
    problems: tuple[Finding, ...] = ()  # each stops a run until a person corrects it
    warnings: tuple[Finding, ...] = ()  # for `check` to show; they stop nothing
    faulty: tuple[Case, ...] = ()  # from rows with a problem; `check` inspects these too
    named: frozenset[str] | None = None  # the pictures and scans that any row names, as `file_name`
    header: SheetHeader | None = None  # of its sheet, if it has one
    reviewed: bool = False  # whether it has been measured, and has the findings that span rows
    unchosen: tuple[Case, ...] = ()  # the cases that a job's `include` left out

    @property
    def labelled(self) -> Sequence[Case]:
        return [case for case in self.cases if case.labels]

    def validated(self) -> "Export":
        """Return this export, or raise an `InputError` that lists its problems."""
        if self.problems:
            raise InputError(self.listing("cannot be used as it is"))
        return self

    def listing(self, summary: str) -> str:
        """Return the first problems as text, under a line of the folder and `summary`."""
        lines = [f"  {problem}" for problem in self.problems[:_PROBLEMS_SHOWN]]
        if (more := len(self.problems) - len(lines)) > 0:
            lines.append(f"  and {more} more; `corneafed check` lists them all")
        return "\n".join([f"{self.folder} {summary}:", *lines])
