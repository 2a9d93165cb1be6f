"""What reading an export gives."""

from dataclasses import dataclass
from pathlib import Path

from core.errors import InputError
from core.federation.cases import Case

_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class Finding:
    origin: str
    cause: str

    def __str__(self) -> str:
        return f"{self.origin}: {self.cause}"


@dataclass(frozen=True)
class LeftOut:
    """A case that is rightly not used."""

    origin: str
    patient: str
    reason: str  # one of the task's fixed `reasons`; only their counts leave the site


@dataclass(frozen=True)
class Export:
    folder: Path
    cases: tuple[Case, ...]
    left_out: tuple[LeftOut, ...] = ()
    problems: tuple[Finding, ...] = ()  # each stops a run until a person corrects it

    def sound(self) -> "Export":
        """This export, or an error that lists what is wrong with it."""
        if self.problems:
            lines = [f"  {problem}" for problem in self.problems[:_PROBLEMS_SHOWN]]
            if (more := len(self.problems) - len(lines)) > 0:
                lines.append(f"  and {more} more; `corneafed check` lists them all")
            raise InputError("\n".join([f"{self.folder} cannot be used as it is:", *lines]))
        return self
