"""A saved model applied to an export."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target, column_of
from corneafed.data.exports.cases import open_cases, patient_key
from corneafed.data.exports.export import Export, Finding, LeftOut
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.summaries import summaries_from
from corneafed.devices.pentacam.reader import SCREEN
from corneafed.evaluation.analyses.operating_point import positive_score
from corneafed.evaluation.bands import decision_classes
from corneafed.evaluation.interfaces import Cell
from corneafed.evaluation.out_of_distribution import Cause, MemberPredictions
from corneafed.report.notebook import Block, Displayed, Listing
from corneafed.studies.registry import task_of
from corneafed.studies.saved_model import BACKBONES, Model
from corneafed.studies.vouching import unused
from corneafed.tasks.base import Task

UNFAMILIAR, REMARK = "unfamiliar", "remark"
_DECIMALS = 6


@dataclass(frozen=True, repr=False)
class PredictionTable(Displayed):
    """The result of `corneafed.predict`.

    Attributes
    ----------
    rows : list of dict
        One per case, with `case` (its id); `patient`, `eye` and `date`, if any case has one; and
        these columns for each target `T`:

        - classes: `T`, `p_T_CLASS` (with the classes taken as equally common) and, if the model
          is calibrated, `risk_T_CLASS` (at the training prevalence);
        - a number: `T`, `T_band` and `T_decision`;
        - `T_flag`, "yes" or "no", if the job asked for a sensitivity.

        They are None if the answer is withheld. `remark` says why, or which inputs were not used.
        If the model detects unfamiliar inputs, `unfamiliar` names the members that found one. A
        task may add columns.
    left_out : tuple of LeftOut
        The `origin` and `reason` of each case that was excluded.
    warnings : tuple of Finding
        Findings about the export that did not prevent prediction.
    cases : tuple of Case
        The cases as read, in the order of `rows`.
    votes : MemberPredictions
        Each member's predictions, by target and then by member, of shape `(cases, outputs)`. A
        row is NaN if the case lacks that member's input. For each case, `votes.withheld` has the
        reason for giving no answer, or None, and `votes.rejected` the inputs that were not used.
    """

    rows: list[dict[str, Cell]]
    left_out: tuple[LeftOut, ...]
    warnings: tuple[Finding, ...]
    cases: tuple[Case, ...]
    votes: MemberPredictions

    def _gist(self) -> str:
        withheld = sum(map(bool, self.votes.withheld))
        return f"cases: {len(self.rows)}, withheld: {withheld}, left out: {len(self.left_out)}"

    def _blocks(self) -> Iterator[Block]:
        yield f"{self._gist().capitalize()}."
        header = list(dict.fromkeys(name for row in self.rows for name in row))
        yield Listing(header, [list(map(row.get, header)) for row in self.rows])
        yield Listing(("Where", "Warning"), [(each.origin, each.cause) for each in self.warnings])


def predict(
    model: Model, folder: Path, settings: ExportSettings, resources: Resources
) -> PredictionTable:
    """Apply `model`, whose backbones are saved in `folder`, to the export in `settings`."""
    task = task_of(model)
    with task.reading(resources.progress), summaries_from(resources.cache):
        read = task.read(settings, targets=model.targets, rules=model.rules, training=False)
    export, read_warnings = read.validated(), set(read.warnings)
    if model.measures:
        export = task.measure(export, settings, model.inputs(), resources).validated()
    resources = replace(resources, weights=folder / BACKBONES)
    votes = model.votes(export.cases, resources)
    fused = model.fuse(votes)
    rows: list[dict[str, Cell]] = identity_cells(export.cases, settings)
    for target in model.targets:
        for row, output in zip(rows, fused[target.name], strict=True):
            answered = not np.isnan(output[0])
            row |= {
                name: cell if answered else None for name, cell in _cells(model, target, output)
            }
    for index, row in enumerate(rows if votes.unfamiliar else ()):
        row[UNFAMILIAR] = " ".join(name for name, flags in votes.unfamiliar.items() if flags[index])
    if model.preparer is not None:
        usable = list(map(task.without, export.cases, votes.rejected))
        for row, cells in zip(rows, model.preparer.columns(usable, resources), strict=True):
            row |= cells
    agreed = task.reconciled(model.targets, fused)  # differs only for a model that predates it
    unread = defaultdict(list)
    for warning in export.warnings:
        if warning not in read_warnings:
            unread[warning.origin].append(warning.cause)
    for index, (row, case) in enumerate(zip(rows, export.cases, strict=True)):
        rejected, withheld = votes.rejected[index], votes.withheld[index]
        remarks = [str(row.pop(REMARK, "")), *(() if rejected else unread[case.origin])]
        if votes.causes[index] is not Cause.REJECTED:
            remarks += unused(rejected)
        if any(fused[t][index].argmax() != it[index].argmax() for t, it in agreed.items()):
            remarks.append("these answers contradict each other, so at least one is wrong")
        remark = "; ".join(filter(None, remarks))
        if withheld:
            remark = f"No answer. {withheld} {remark[:1].upper()}{remark[1:]}".strip()
        row[REMARK] = remark
    warnings = (*export.warnings, *_in_no_row(task, model, export))
    return PredictionTable(rows, export.left_out, warnings, export.cases, votes)


def identity_cells(cases: Sequence[Case], settings: ExportSettings) -> list[dict[str, Cell]]:
    """The columns that say whose exam each row is. One that no case has is left out."""
    # A case holds its patient's id normalised, and its own name in place of a missing one.
    written = {patient_key(case.id): "" for case in cases}
    with suppress(InputError):  # a device's own export may have no sheet
        pictures = sorted({SCREEN}.union(*(case.images for case in cases)))  # for DICOM's ids
        sheet = open_cases(settings, pictures, pictures=pictures)
        names = [row.identifier("patient") for row in sheet.rows]
        written |= {patient_key(name): name for name in names if name}
    columns: dict[str, list[str]] = {
        "case": [case.id for case in cases],
        "patient": [written.get(case.patient, case.patient) for case in cases],
        "eye": [case.eye or "" for case in cases],
        "date": [str(case.date or "") for case in cases],
    }
    return [
        {name: cells[index] for name, cells in columns.items() if any(cells)}
        for index in range(len(cases))
    ]


def _in_no_row(task: Task, model: Model, export: Export) -> list[Finding]:
    """Warns of the model's inputs that no case has, as when a column has another header."""
    given = dict.fromkeys(task.sources.get(name, name) for name in model.inputs())
    had = {column_of(name) for case in export.cases for name in (*case.images, *case.numbers)}
    absent = [name for name in given if name not in had]
    if not absent or not export.cases:
        return []
    cause = (
        f"the model uses {', '.join(absent)}, which no row has. If the sheet has it under another "
        "header, rename that column, or name it under `columns` in a site file"
    )
    return [Finding(str(export.folder), cause, of_header=True)]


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
