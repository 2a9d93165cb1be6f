"""Reads an export as a run would, opens every picture, and keeps going past each problem."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from corneafed.common.arrays import Pixels
from corneafed.common.errors import InputError
from corneafed.common.progress import Progress
from corneafed.data.cases import Case, Target
from corneafed.data.exports.export import Export, Finding, by_row
from corneafed.data.exports.settings import ExportSettings
from corneafed.inference.check.duplicates import ImageHashes, duplicates, fingerprint
from corneafed.tasks.base import Task, TaskRules

NO_LABEL = "no label"
CASES_SHOWN = 240
_LEFT_OUT_SHOWN = 24
_PREVIEW_SIZE = 160


@dataclass(frozen=True)
class CaseCount:
    cases: int
    patients: int

    @classmethod
    def of(cls, cases: Sequence[Case]) -> "CaseCount":
        return cls(len(cases), len({case.patient for case in cases}))


@dataclass(frozen=True)
class Inspection:
    task: Task
    export: Export  # with the problems and warnings that only a full reading finds
    classes: Mapping[str, Mapping[str, CaseCount]]  # by target
    previews: Sequence[tuple[Case, Mapping[str, Pixels]]]
    left_out_previews: Sequence[tuple[Case, Mapping[str, Pixels]]]

    @property
    def total(self) -> CaseCount:
        return CaseCount.of(self.export.cases)

    @property
    def inputs(self) -> Mapping[str, int]:
        """How many cases have each input."""
        return Counter(name for c in self.export.cases for name in (*c.images, *c.numbers))


def inspect(
    task: Task,
    settings: ExportSettings,
    *,
    targets: Sequence[Target],
    rules: TaskRules,
    training: bool,
    progress: Progress,
) -> Inspection:
    with task.reading(progress):
        export = task.read(settings, targets=targets, rules=rules, training=training)
    every = (*export.cases, *export.faulty)
    shown = range(0, len(export.cases), max(1, math.ceil(len(export.cases) / CASES_SHOWN)))
    readable: list[tuple[Case, ImageHashes]] = []
    usable: list[Case] = []
    previews, problems = [], list(export.problems)
    with progress("Opening every picture", len(every)) as advance:
        for number, case in enumerate(every):
            try:
                mark = fingerprint(case)
                if number in shown and case.images:
                    previews.append((case, task.preview(case, _PREVIEW_SIZE)))
                readable.append((case, mark))
                usable += [case] if number < len(export.cases) else []
            except* InputError as faults:
                causes = dict.fromkeys(map(str, faults.exceptions))
                problems += [Finding.at(case.origin, cause) for cause in causes]
            advance(1)
    conflicts, repeats = duplicates(readable, patients_known=training, two_eyed=task.two_eyed)
    export = replace(
        export,
        cases=tuple(usable),
        problems=by_row([*problems, *conflicts]),
        warnings=by_row([*export.warnings, *repeats]),
    )
    classes = {target.name: _counts(target, usable) for target in targets if training}
    unusable = [each.case for each in export.left_out if each.case][:_LEFT_OUT_SHOWN]
    left_out_previews = [(case, task.preview(case, _PREVIEW_SIZE)) for case in unusable]
    return Inspection(task, export, classes, previews, left_out_previews)


def _counts(target: Target, cases: Sequence[Case]) -> dict[str, CaseCount]:
    groups: dict[str, list[Case]] = {name: [] for name in target.classes}
    for case in cases:
        groups.setdefault(case.labels.get(target.name, NO_LABEL), []).append(case)
    return {name: CaseCount.of(group) for name, group in groups.items()}
