"""What reading an export gives."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.data.cases import Case

_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class Finding:
    origin: str
    cause: str
    of_header: bool = False  # and so of no patient

    @classmethod
    def at(cls, origin: str, message: str) -> "Finding":
        """From an error's message, which may itself start with the origin."""
        return cls(origin, message.removeprefix(f"{origin}: "))

    def __str__(self) -> str:
        return f"{self.origin}: {self.cause}"


def by_row(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    def place(finding: Finding) -> tuple[str, int]:
        row = re.fullmatch(r"(.*), row (\d+)", finding.origin)
        return (row[1], int(row[2])) if row else (finding.origin, 0)

    return tuple(sorted(dict.fromkeys(findings), key=place))


@dataclass(frozen=True)
class LeftOut:
    """A case that is rightly not used."""

    origin: str
    patient: str
    reason: str  # one of the task's fixed `reasons`; only their counts leave the site
    case: Case | None = None  # for `check` to draw, where its picture is the reason


@dataclass(frozen=True)
class Export:
    folder: Path
    cases: tuple[Case, ...]
    left_out: tuple[LeftOut, ...] = ()
    problems: tuple[Finding, ...] = ()  # each stops a run until a person corrects it
    warnings: tuple[Finding, ...] = ()  # for `check` to show; they stop nothing
    faulty: tuple[Case, ...] = ()  # of rows with a problem, for `check` to look for more

    @property
    def labelled(self) -> Sequence[Case]:
        return [case for case in self.cases if case.labels]

    def validated(self) -> "Export":
        """This export, or an error that lists what is wrong with it."""
        if self.problems:
            raise InputError(self.listing("cannot be used as it is"))
        return self

    def listing(self, verdict: str) -> str:
        lines = [f"  {problem}" for problem in self.problems[:_PROBLEMS_SHOWN]]
        if (more := len(self.problems) - len(lines)) > 0:
            lines.append(f"  and {more} more; `corneafed check` lists them all")
        return "\n".join([f"{self.folder} {verdict}:", *lines])
