"""Reads an export as a run would, opens every image, and collects every problem."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from corneafed.common.arrays import Pixels
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.data.exports.export import Export, Finding, by_row
from corneafed.data.exports.settings import ExportSettings
from corneafed.inference.check.duplicates import ImageHashes, duplicates, hash_images
from corneafed.tasks.base import Task, TaskRules

NO_LABEL = "no label"
CASES_SHOWN = 240
_LEFT_OUT_SHOWN = 24
_PREVIEW_SIZE = 160


@dataclass(frozen=True)
class CaseCount:
    """A number of cases, and the number of patients that they belong to."""

    cases: int
    patients: int

    @classmethod
    def of(cls, cases: Sequence[Case]) -> "CaseCount":
        return cls(len(cases), len({case.patient for case in cases}))


@dataclass(frozen=True)
class Inspection:
    """The result of `corneafed.check`.

    Attributes
    ----------
    task : Task
        The task that the export was read for.
    export : Export
        Its usable `cases`, those `left_out`, the `problems` that would stop a run, and `warnings`.
        Unreadable images and duplicates are among the findings.
    classes : mapping of str to mapping of str to CaseCount
        Counts by target and then by class. Empty if labels were not read.
    previews : sequence of (Case, mapping of str to ndarray)
        An even sample of up to 240 cases, with their images as the model will see them.
    left_out_previews : sequence of (Case, mapping of str to ndarray)
        The same for up to 24 cases that were left out.
    """

    task: Task
    export: Export
    classes: Mapping[str, Mapping[str, CaseCount]]
    previews: Sequence[tuple[Case, Mapping[str, Pixels]]]
    left_out_previews: Sequence[tuple[Case, Mapping[str, Pixels]]]

    @property
    def total(self) -> CaseCount:
        """The number of usable cases and patients."""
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
    resources: Resources,
) -> Inspection:
    """Inspect an export. Unless `training`, it needs no patient ids or labels."""
    progress = resources.progress
    with task.reading(progress):
        export = task.read(settings, targets=targets, rules=rules, training=training)
    export = task.measure(export, settings, task.inputs, resources)
    all_cases = (*export.cases, *export.faulty)
    shown = range(0, len(export.cases), max(1, math.ceil(len(export.cases) / CASES_SHOWN)))
    readable: list[tuple[Case, ImageHashes]] = []
    usable: list[Case] = []
    previews, problems = [], list(export.problems)
    with progress("Opening every image", len(all_cases)) as advance:
        for number, case in enumerate(all_cases):
            try:
                hashes = hash_images(case)
                if number in shown and case.images:
                    previews.append((case, task.preview(case, _PREVIEW_SIZE)))
                readable.append((case, hashes))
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
