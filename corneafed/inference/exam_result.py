"""A model's prediction for one exam, with its members' votes and explanations."""

import datetime
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import numpy as np

from corneafed.common.cache import MemoryCache
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.form import EYE, with_identity
from corneafed.devices.pentacam.reader import SCREEN
from corneafed.evaluation.interfaces import Cell, Predictor
from corneafed.evaluation.out_of_distribution import MemberPredictions
from corneafed.features.explanation.heat import Explanation
from corneafed.inference import one_exam
from corneafed.inference.exam import Exam, as_export, check_fields, hide_temporary_paths
from corneafed.inference.exam_inputs import ExamInput, Usage, account, unreadable
from corneafed.inference.prediction import predict
from corneafed.inference.reasons import Reason, reasons
from corneafed.report.notebook import Block, Displayed, Listing
from corneafed.studies.registry import task_of
from corneafed.studies.saved_model import BACKBONES, Model
from corneafed.tasks.base import Task

_IDENTITY = ("case", "patient", "eye", "date")  # the columns of a row that are not predictions


class VoteStatus(StrEnum):
    """Whether a member's prediction entered the ensemble's, and if not, why."""

    COUNTED = "counted"
    NOT_CHOSEN = "not in the ensemble"
    DISTRUSTED = "set aside: unfamiliar input"
    NO_INPUT = "no input"


@dataclass(frozen=True)
class Vote:
    """One member's prediction for one target.

    Attributes
    ----------
    status : VoteStatus
        Whether the ensemble used it.
    outputs : tuple of float
        A probability for each class, or the one estimate of a numeric target. Empty if the exam
        lacks the member's input.
    """

    status: VoteStatus
    outputs: tuple[float, ...]


@dataclass(frozen=True, repr=False)
class ExamResult(Displayed):
    """The result of `LoadedModel.examine`.

    Attributes
    ----------
    row : mapping of str to str, float or None
        The predictions: a row of `PredictionTable.rows`, without the columns that name the case.
    withheld : str or None
        Why the model gives no answer, as a sentence. There are then no probabilities, votes,
        explanations or reasons.
    used, unused : tuple of ExamInput
        The inputs that the answer rests on, and all others, each with its `cause`.
    votes : mapping of str to mapping of str to Vote
        Each member's prediction, by target and then by member.
    unfamiliar : tuple of str
        The members whose input is unlike their training data.
    explanations : mapping of str to list of Explanation
        By member. Each has `pixels` of shape `(height, width, 3)`, `heat` by target of shape
        `(height, width)`, `first_layer`, and `overlay(target)`, which draws the heat map.
    reasons : mapping of str to list of Reason
        By target, the few measurements that speak most for the answer, strongest first.
    name : str or None
        The exam's `case`, or else what the names of its files have in common.
    eye : {"OD", "OS"} or None
        The eye, as typed or as read from the files.
    date : datetime.date or None
        The day of the exam, where the device's file names give it.
    numbers : mapping of str to float
        The measurements, as typed or as read from the files.
    warnings : tuple of str
        Findings about the exam that did not prevent a prediction.
    """

    row: Mapping[str, Cell]
    withheld: str | None
    used: tuple[ExamInput, ...]
    unused: tuple[ExamInput, ...]
    votes: Mapping[str, Mapping[str, Vote]]
    unfamiliar: tuple[str, ...]
    explanations: Mapping[str, list[Explanation]]
    reasons: Mapping[str, list[Reason]]
    name: str | None
    eye: str | None
    date: datetime.date | None
    numbers: Mapping[str, float]
    warnings: tuple[str, ...]

    def _gist(self) -> str:
        answers = (f"{target} {self.row[target]}" for target in self.votes)
        return "no answer" if self.withheld else ", ".join(answers)

    def _blocks(self) -> Iterator[Block]:
        if self.withheld:
            yield f"No answer. {self.withheld}"
        else:
            cells = [(name, cell) for name, cell in self.row.items() if cell != ""]
            yield Listing(("Prediction", ""), cells, whole=True)
        unused = [(each.label, each.cause) for each in self.unused]
        yield Listing(("Not used", "Why"), unused, whole=True)
        yield from self.warnings


def examine(model: Model, folder: Path, exam: Exam, site: ExportSettings) -> ExamResult:
    """Predict and explain one exam. Its features are cached in memory, for this call only."""
    task, resources = task_of(model), Resources(folder / BACKBONES, MemoryCache())
    form = with_identity(task.form)
    check_fields(exam, form)
    one_exam.check_names(exam)
    if eye := one_exam.stated_eye(exam):
        exam = replace(exam, cells={**exam.cells, EYE.column: exam.typed(EYE.column) or eye})
    with as_export(exam, form, site) as settings:
        table = predict(model, folder, settings, resources)
        if table.left_out:
            raise InputError(f"This exam is left out: {table.left_out[0].reason}.")
        (row,), (case,) = table.rows, table.cases
        (rejected,), (withheld,) = table.votes.rejected, table.votes.withheld
        if limits := one_exam.comparable(exam):
            in_files = _numbers_in_files(model, exam, site, resources, wanted=limits)
            one_exam.check_numbers(case.numbers, in_files, limits)

        votes = {t.name: {} if withheld else _votes(model, t, table.votes) for t in model.targets}
        unfamiliar = tuple(name for name, (flag,) in table.votes.unfamiliar.items() if flag)
        usable = task.without(case, rejected)
        voting = {name for each in votes.values() for name, vote in each.items() if vote.outputs}
        heeded = {name: _heeded(model.members[name], task, usable, resources) for name in voting}
        counted = {it for each in votes.values() for name in _counted(each) for it in heeded[name]}
        # What is said of the header concerns the sheet that we wrote.
        findings = [str(each) for each in table.warnings if not each.of_header]
        not_read, warnings = unreadable(
            [hide_temporary_paths(each, settings.export) for each in findings], counted
        )
        usage = Usage(
            read=model.inputs(),
            counted=counted,
            unfamiliar={it for name in unfamiliar for it in model.members[name].inputs()},
            incomplete={*model.inputs()}.difference(*heeded.values()),
            rejected=rejected,
            unreadable=not_read,
            answered=not withheld,
        )
        inputs = account(exam, task, case, usage)
        return ExamResult(
            row={name: cell for name, cell in row.items() if name not in _IDENTITY},
            withheld=withheld,
            used=tuple(each for each in inputs if not each.cause),
            unused=tuple(each for each in inputs if each.cause),
            votes=votes,
            unfamiliar=unfamiliar,
            explanations={} if withheld else model.explain(usable, resources, row),
            reasons={
                target: reasons(
                    model,
                    usable,
                    resources,
                    target=target,
                    outcome=outcome,
                    members=_counted(votes[target]),
                )
                for target, outcome in model.outcomes(row).items()
            },
            name=one_exam.name_of(exam),
            eye=case.eye,
            date=case.date,
            numbers=case.numbers,
            warnings=tuple(warnings),
        )


def warm_up(model: Model, folder: Path) -> None:
    """Load every network, so that damaged weights fail at once and the first exam is not slow."""
    model.votes([], Resources(folder / BACKBONES, MemoryCache()))


def _numbers_in_files(
    model: Model, exam: Exam, site: ExportSettings, resources: Resources, *, wanted: Collection[str]
) -> dict[str, float]:
    """The indices that the files give when nothing is typed, since a typed one takes precedence."""
    task = task_of(model)
    with as_export(Exam(exam.files, {}), task.form, site) as settings:
        export = task.read(settings, targets=model.targets, rules=model.rules, training=False)
        for case in task.measure(export, settings, {*model.inputs(), *wanted}, resources).cases:
            # A screen prints what its device measured; its colours only come near that.
            from_maps = {} if exam.files.get(SCREEN) else task.measurements(case)
            return from_maps | dict(case.numbers)
    return {}


def _heeded(member: Predictor, task: Task, case: Case, resources: Resources) -> set[str]:
    """The member's inputs, less the numbers that it ignores here because others are missing."""
    inputs = set(member.inputs())
    if numbers := [name for name in case.numbers if name in inputs]:
        variants = [case, *(task.without(case, [name]) for name in numbers)]
        own, *others = np.hstack(list(member.predict(variants, resources).values()))
        for name, outputs in zip(numbers, others, strict=True):
            # Relative, since a confident member's other probabilities are tiny.
            if np.allclose(own, outputs, rtol=1e-9, atol=0):
                inputs.remove(name)
    return inputs


def _counted(votes: Mapping[str, Vote]) -> list[str]:
    return [member for member, vote in votes.items() if vote.status is VoteStatus.COUNTED]


def _votes(model: Model, target: Target, votes: MemberPredictions) -> dict[str, Vote]:
    trusted = votes.trusted(target.name)
    used = dict(zip(trusted, model.fusions[target.name].used(trusted)[:, 0], strict=True))
    by_member = {}
    for name, (outputs,) in votes[target.name].items():
        if np.isnan(outputs[0]):
            by_member[name] = Vote(VoteStatus.NO_INPUT, ())
        elif np.isnan(trusted[name][0, 0]):
            by_member[name] = Vote(VoteStatus.DISTRUSTED, tuple(outputs.tolist()))
        else:
            status = VoteStatus.COUNTED if used[name] else VoteStatus.NOT_CHOSEN
            by_member[name] = Vote(status, tuple(outputs.tolist()))
    return by_member
