"""Says of each input of an exam whether the answer rests on it, and if not, why."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from corneafed.cornea.topography import MAPS
from corneafed.cornea.value_map import VALUE_INPUTS
from corneafed.data.cases import Case, column_of
from corneafed.data.form import Choice, Files, Number
from corneafed.devices.pentacam.reader import MATRICES, SCREEN
from corneafed.inference.exam import Exam
from corneafed.tasks.base import Task

TYPED = "typed in"
_NOT_READ = re.compile(r"its (\w+) (?:map has no values|is not read): (.*)")


@dataclass(frozen=True)
class ExamInput:
    """A picture, scan or number of an exam.

    Attributes
    ----------
    label : str
        What it is, such as "Thickness map" or "Kmax".
    source : str
        The names of the files that it came from, or "typed in".
    value : str
        For a number, its value and unit.
    cause : str or None
        Why it was not used, as a clause. None if it was.
    """

    label: str
    source: str
    value: str = ""
    cause: str | None = None


@dataclass(frozen=True)
class Usage:
    """What a model did with a case. Each collection holds names of inputs."""

    read: Collection[str]  # by any member
    counted: Collection[str]  # by a member whose prediction is in the answer
    unfamiliar: Collection[str]  # by a member that found the case unfamiliar
    incomplete: Collection[str]  # only by members that sat out, for want of other inputs
    rejected: Mapping[str, str]
    unreadable: Mapping[str, str]
    answered: bool

    def cause(self, names: Sequence[str], case: Case) -> str | None:
        """Why none of `names`, which are the forms of one input, was used."""
        held = {name for name in names if case.has(name) and name not in self.rejected}
        if held.intersection(self.counted):
            return None
        if not set(names).intersection(self.read):
            return "this model does not read it"
        if cause := _first(self.rejected, names):
            return cause
        if cause := _first(self.unreadable, names):
            return f"it could not be read: {cause}"
        if held.intersection(self.unfamiliar):
            return "it is unlike what the model was trained on"
        if not self.answered:
            return "it is not enough for an answer"
        if held and held <= {*self.incomplete}:
            return "the model uses it only together with inputs that this exam lacks"
        return "the model does without it when it has the other inputs"


def unreadable(
    warnings: Sequence[str], counted: Collection[str]
) -> tuple[dict[str, str], list[str]]:
    """Split warnings into why each map or index was not read, and the rest.

    A map that is `counted` although it has no values keeps its warning.
    """
    causes, rest = {}, []
    for warning in warnings:
        if match := _NOT_READ.search(warning):
            causes[match[1]] = match[2]
        if not match or (match[1] in MAPS and match[1] in counted):
            rest.append(warning)
    return causes, rest


def account(exam: Exam, task: Task, case: Case, usage: Usage) -> list[ExamInput]:
    """Every input that was given, and every index of the files that the model reads."""
    boxes = [field for field in task.form if isinstance(field, Files)]
    uploads = [field for field in boxes if field.column not in task.added.inputs]
    files = _maps if len(uploads) > 1 else _one_upload
    added = [
        ExamInput(field.label, _names(exam, field.column), "", usage.cause([field.column], case))
        for field in boxes
        if field not in uploads and exam.files.get(field.column)
    ]
    aside = [ExamInput("Other file", name, cause=cause) for name, cause in exam.set_aside]
    return [*files(exam, uploads, case, usage), *added, *_numbers(exam, task, case, usage), *aside]


def _one_upload(
    exam: Exam, uploads: Sequence[Files], case: Case, usage: Usage
) -> Iterator[ExamInput]:
    """All of the task's own inputs are made from this one."""
    for field in (field for field in uploads if exam.files.get(field.column)):
        used = usage.answered and not case.declared.issuperset(usage.counted)
        cause = usage.rejected.get(field.column, "the model cannot judge it")
        yield ExamInput(field.label, _names(exam, field.column), "", None if used else cause)


def _maps(exam: Exam, uploads: Sequence[Files], case: Case, usage: Usage) -> Iterator[ExamInput]:
    """As the reader does, each map is taken from its crop, or else the matrices, or the screen."""
    whole = [column for column in (MATRICES, SCREEN) if exam.files.get(column)]
    sources = set()
    for field in (field for field in uploads if field.column in MAPS):
        name = field.column
        if column := name if exam.files.get(name) else next(iter(whole), None):
            sources.add(column)
            cause = usage.cause((name, VALUE_INPUTS[name]), case)
            yield ExamInput(f"{field.label} map", _names(exam, column), "", cause)
    for field in uploads:
        if field.column in whole and field.column not in sources:
            other = "matrices" if MATRICES in sources else "cropped maps"
            cause = f"the same maps were taken from the {other}"
            yield ExamInput(field.label, _names(exam, field.column), "", cause)


def _numbers(exam: Exam, task: Task, case: Case, usage: Usage) -> Iterator[ExamInput]:
    device = _names(exam, MATRICES) or _names(exam, SCREEN)
    for field in task.form:
        name = field.column
        typed, known = bool(exam.typed(name)), name in case.numbers
        wanted = name in usage.read and (known or name in usage.unreadable)
        if isinstance(field, Number | Choice) and name in task.columns and (typed or wanted):
            value, own = exam.typed(name), [n for n in task.inputs if column_of(n) == name]
            if isinstance(field, Number) and known:
                value = f"{round(case.numbers[name], 2):g} {field.unit}".strip()
            yield ExamInput(field.label, TYPED if typed else device, value, usage.cause(own, case))


def _names(exam: Exam, column: str) -> str:
    return ", ".join(file.name for file in exam.files.get(column, ()))


def _first(causes: Mapping[str, str], names: Sequence[str]) -> str | None:
    return next((causes[name] for name in names if name in causes), None)
