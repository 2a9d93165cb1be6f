"""All that a model has to say about one exam."""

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
from corneafed.inference.exam import Exam, as_export, reworded
from corneafed.inference.prediction import predict
from corneafed.studies.registry import task_named
from corneafed.studies.saved_model import BACKBONES, Model


class VoteStatus(StrEnum):
    """What became of a member's vote."""

    COUNTED = "counted"
    NOT_CHOSEN = "not in the ensemble"
    DISTRUSTED = "set aside: unfamiliar input"
    NO_INPUT = "no input"


@dataclass(frozen=True)
class Vote:
    status: VoteStatus
    outputs: tuple[float, ...]  # a probability for each class, or the value; none without input


@dataclass(frozen=True)
class ExamResult:
    row: Mapping[str, Cell]  # as in predictions.csv
    votes: Mapping[str, Mapping[str, Vote]]  # by target and member
    unfamiliar: tuple[str, ...]  # the members that find their input so
    explanations: Mapping[str, list[Explanation]]  # by member
    eye: str | None  # as it was read, like the numbers
    numbers: Mapping[str, float]
    warnings: tuple[str, ...]


def examine(model: Model, folder: Path, exam: Exam, site: ExportSettings) -> ExamResult:
    """Nothing is kept: features are cached in memory, and for this exam only."""
    resources = Resources(folder / BACKBONES, MemoryCache())
    with as_export(exam, task_named(model.task).form, site) as settings:
        found = predict(model, folder, settings, resources)
        if found.left_out:
            raise InputError(f"This exam is left out: {found.left_out[0].reason}.")
        (row,), (case,) = found.rows, found.cases
        return ExamResult(
            row={name: cell for name, cell in row.items() if name != "case"},
            votes={t.name: _votes(model, t, found.votes) for t in model.targets},
            unfamiliar=tuple(name for name, (odd,) in found.votes.unfamiliar.items() if odd),
            explanations=model.explain(case, resources, row),
            eye=case.eye,
            numbers=case.numbers,
            warnings=tuple(reworded(str(each), settings.export) for each in found.warnings),
        )


def warm_up(model: Model, folder: Path) -> None:
    """Loads every network, so that damage shows at once and the first exam does not wait."""
    model.votes([], Resources(folder / BACKBONES, MemoryCache()))


def _votes(model: Model, target: Target, votes: MemberPredictions) -> dict[str, Vote]:
    trusted = votes.trusted(target.name)
    used = dict(zip(trusted, model.fusions[target.name].used(trusted)[:, 0], strict=True))
    found = {}
    for name, (outputs,) in votes[target.name].items():
        if np.isnan(outputs[0]):
            found[name] = Vote(VoteStatus.NO_INPUT, ())
        elif np.isnan(trusted[name][0, 0]):
            found[name] = Vote(VoteStatus.DISTRUSTED, tuple(outputs.tolist()))
        else:
            status = VoteStatus.COUNTED if used[name] else VoteStatus.NOT_CHOSEN
            found[name] = Vote(status, tuple(outputs.tolist()))
    return found
