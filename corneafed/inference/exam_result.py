"""A model's prediction for one exam, with its members' votes and explanations."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from corneafed.common.cache import MemoryCache
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.data.cases import Target
from corneafed.data.exports.settings import ExportSettings
from corneafed.evaluation.interfaces import Cell
from corneafed.evaluation.out_of_distribution import MemberPredictions
from corneafed.features.explanation.heat import Explanation
from corneafed.inference.exam import Exam, as_export, hide_temporary_paths
from corneafed.inference.prediction import predict
from corneafed.inference.reasons import Reason, reasons
from corneafed.studies.registry import task_named
from corneafed.studies.saved_model import BACKBONES, Model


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


@dataclass(frozen=True)
class ExamResult:
    """The result of `LoadedModel.examine`.

    Attributes
    ----------
    row : mapping of str to str, float or None
        The predictions: a row of `PredictionTable.rows`, without `case`.
    votes : mapping of str to mapping of str to Vote
        Each member's prediction, by target and then by member.
    unfamiliar : tuple of str
        The members whose input is unlike their training data.
    explanations : mapping of str to list of Explanation
        By member. Each has `pixels` of shape `(height, width, 3)`, `heat` by target of shape
        `(height, width)`, `first_layer`, and `overlay(target)`, which draws the heat map.
    reasons : mapping of str to list of Reason
        By target, the few measurements that speak most for the answer, strongest first.
    eye : {"OD", "OS"} or None
        The eye, as typed or as read from the files.
    numbers : mapping of str to float
        The measurements, as typed or as read from the files.
    warnings : tuple of str
        Findings about the exam that did not prevent a prediction.
    """

    row: Mapping[str, Cell]
    votes: Mapping[str, Mapping[str, Vote]]
    unfamiliar: tuple[str, ...]
    explanations: Mapping[str, list[Explanation]]
    reasons: Mapping[str, list[Reason]]
    eye: str | None
    numbers: Mapping[str, float]
    warnings: tuple[str, ...]


def examine(model: Model, folder: Path, exam: Exam, site: ExportSettings) -> ExamResult:
    """Predict and explain one exam. Its features are cached in memory, for this call only."""
    resources = Resources(folder / BACKBONES, MemoryCache())
    with as_export(exam, task_named(model.task).form, site) as settings:
        table = predict(model, folder, settings, resources)
        if table.left_out:
            raise InputError(f"This exam is left out: {table.left_out[0].reason}.")
        (row,), (case,) = table.rows, table.cases
        votes = {t.name: _votes(model, t, table.votes) for t in model.targets}
        return ExamResult(
            row={name: cell for name, cell in row.items() if name != "case"},
            votes=votes,
            unfamiliar=tuple(name for name, (flag,) in table.votes.unfamiliar.items() if flag),
            explanations=model.explain(case, resources, row),
            reasons={
                target: reasons(
                    model,
                    case,
                    resources,
                    target=target,
                    outcome=outcome,
                    members=_counted(votes[target]),
                )
                for target, outcome in model.outcomes(row).items()
            },
            eye=case.eye,
            numbers=case.numbers,
            warnings=tuple(
                hide_temporary_paths(str(each), settings.export) for each in table.warnings
            ),
        )


def warm_up(model: Model, folder: Path) -> None:
    """Load every network, so that damaged weights fail at once and the first exam is not slow."""
    model.votes([], Resources(folder / BACKBONES, MemoryCache()))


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
