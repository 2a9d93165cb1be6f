"""A saved model applied to an export."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.data.exports.export import Finding, LeftOut
from corneafed.data.exports.settings import ExportSettings
from corneafed.evaluation.analyses.operating_point import positive_score
from corneafed.evaluation.bands import decision_classes
from corneafed.evaluation.interfaces import Cell
from corneafed.evaluation.out_of_distribution import MemberPredictions
from corneafed.studies.registry import task_named
from corneafed.studies.saved_model import BACKBONES, Model

UNFAMILIAR = "unfamiliar"
_DECIMALS = 6


@dataclass(frozen=True)
class PredictionTable:
    """The result of `corneafed.predict`.

    Attributes
    ----------
    rows : list of dict
        One per case, with `case` (its id) and these columns for each target `T`:

        - classes: `T`, `p_T_CLASS` (with the classes taken as equally common) and, if the model
          is calibrated, `risk_T_CLASS` (at the training prevalence);
        - a number: `T`, `T_band` and `T_decision`;
        - `T_flag`, "yes" or "no", if the job asked for a sensitivity.

        They are None if the case has none of the model's inputs. If the model detects unfamiliar
        inputs, `unfamiliar` names the members that found one. A task may add columns.
    left_out : tuple of LeftOut
        The `origin` and `reason` of each case that was excluded.
    warnings : tuple of Finding
        Findings about the export that did not prevent prediction.
    cases : tuple of Case
        The cases as read, in the order of `rows`.
    votes : MemberPredictions
        Each member's predictions, by target and then by member, of shape `(cases, outputs)`. A
        row is NaN if the case lacks that member's input.
    """

    rows: list[dict[str, Cell]]
    left_out: tuple[LeftOut, ...]
    warnings: tuple[Finding, ...]
    cases: tuple[Case, ...]
    votes: MemberPredictions


def predict(
    model: Model, folder: Path, settings: ExportSettings, resources: Resources
) -> PredictionTable:
    """Apply `model`, whose backbones are saved in `folder`, to the export in `settings`."""
    task = task_named(model.task)
    with task.reading(resources.progress):
        read = task.read(settings, targets=model.targets, rules=model.rules, training=False)
    export = read.validated()
    if model.measures:
        export = task.measure(export, settings, model.inputs(), resources).validated()
    resources = replace(resources, weights=folder / BACKBONES)
    votes = model.votes(export.cases, resources)
    fused = model.fuse(votes)
    rows: list[dict[str, Cell]] = [{"case": case.id} for case in export.cases]
    for target in model.targets:
        for row, output in zip(rows, fused[target.name], strict=True):
            answered = not np.isnan(output[0])
            row |= {
                name: cell if answered else None for name, cell in _cells(model, target, output)
            }
    for index, row in enumerate(rows if votes.unfamiliar else ()):
        row[UNFAMILIAR] = " ".join(name for name, flags in votes.unfamiliar.items() if flags[index])
    if model.preparer is not None:
        for row, cells in zip(rows, model.preparer.columns(export.cases, resources), strict=True):
            row |= cells
    return PredictionTable(rows, export.left_out, export.warnings, export.cases, votes)


def _cells(model: Model, target: Target, output: Floats) -> Iterator[tuple[str, Cell]]:
    """Yield one target's columns from one case's fused `output`, of shape `(outputs,)`."""
    if target.numeric:
        (value,), threshold = output.round(_DECIMALS).tolist(), model.thresholds[target.name]
        yield target.name, value
        yield f"{target.name}_band", target.band(value)
        yield f"{target.name}_decision", decision_classes(target)[value >= threshold]
    else:
        yield target.name, list(target.classes)[output.argmax()]
        for prefix, row in (("p", output), ("risk", model.risks(target.name, output))):
            if row is not None:
                names = (f"{prefix}_{target.name}_{name}" for name in target.classes)
                yield from zip(names, row.round(_DECIMALS).tolist(), strict=True)
    if flag := model.flags.get(target.name):
        yield (
            f"{target.name}_flag",
            "yes" if positive_score(target, output) >= flag.threshold else "no",
        )
