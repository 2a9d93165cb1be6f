"""Reads an export as a run would, opens every image, and collects every problem."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from corneafed.common.arrays import Pixels
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.data.exports.export import Export, Finding
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.summaries import summaries_from
from corneafed.data.exports.words import for_targets
from corneafed.data.include import Include
from corneafed.inference.check.guesses import Guesses, guess_settings
from corneafed.inference.check.review import review
from corneafed.inference.check.unused_settings import refuse_unused_settings, unused_settings
from corneafed.report.notebook import Block, Displayed, Listing
from corneafed.tasks.base import Task, TaskRules

NO_LABEL = "no label"
CASES_SHOWN = SUSPECTS_SHOWN = 240  # at about 45 kB each, more would make the page slow to open
_LEFT_OUT_SHOWN = 24
_PREVIEW_SIZE = 160

Preview = tuple[Case, Mapping[str, Pixels]]


@dataclass(frozen=True)
class CaseCount:
    """A number of cases, and the number of patients that they belong to."""

    cases: int
    patients: int

    @classmethod
    def of(cls, cases: Sequence[Case]) -> "CaseCount":
        return cls(len(cases), len({case.patient for case in cases}))


@dataclass(frozen=True, repr=False)
class Inspection(Displayed):
    """The result of `corneafed.check`.

    Attributes
    ----------
    task : Task
        The task that the export was read for.
    export : Export
        Each case is in one of its usable `cases`, those `left_out`, and those that are `faulty`.
        Its `problems` would stop an exact run, and its `warnings` would not.
    classes : mapping of str to mapping of str to CaseCount
        Counts by target and then by class. Empty if labels were not read.
    previews : sequence of (Case, mapping of str to ndarray)
        About 240 cases with no finding, of patients taken evenly, as the model will see them.
    left_out_previews : sequence of (Case, mapping of str to ndarray)
        The same for up to 24 cases that were left out.
    suspect_previews : sequence of (Case, mapping of str to ndarray)
        The same for up to 240 cases that a finding concerns, those with problems first.
    guesses : Guesses
        What the headers and words that were not understood are likely to mean. None was used.
    """

    task: Task
    export: Export
    classes: Mapping[str, Mapping[str, CaseCount]]
    previews: Sequence[Preview]
    left_out_previews: Sequence[Preview]
    suspect_previews: Sequence[Preview]
    guesses: Guesses

    @property
    def read(self) -> int:
        """The number of cases: usable, left out or faulty."""
        return len(self.export.cases) + len(self.export.left_out) + len(self.export.faulty)

    @property
    def verdict(self) -> str:
        """One sentence on whether the export can be used."""
        if self.export.problems:
            return "An exact run will not start until every problem is corrected."
        if self.export.warnings:
            return "Nothing stops a run, but a person should look at each warning."
        return "No problems."

    @property
    def total(self) -> CaseCount:
        """The number of usable cases and patients."""
        return CaseCount.of(self.export.cases)

    @property
    def inputs(self) -> Mapping[str, int]:
        """How many cases have each input."""
        return Counter(name for c in self.export.cases for name in (*c.images, *c.numbers))

    def _gist(self) -> str:
        total, export = self.total, self.export
        return (
            f"{self.task.name}, {total.cases} usable cases of {total.patients} patients; left out: "
            f"{len(export.left_out)}, problems: {len(export.problems)}, warnings: "
            f"{len(export.warnings)}"
        )

    def _blocks(self) -> Iterator[Block]:
        yield f"{self._gist()}. {self.verdict}"
        for target, counts in self.classes.items():
            rows = [(name, each.cases, each.patients) for name, each in counts.items()]
            yield Listing((target, "Cases", "Patients"), rows, whole=True)
        for name, found in ("Problem", self.export.problems), ("Warning", self.export.warnings):
            yield Listing(("Where", name), [(each.origin, each.cause) for each in found])


def inspect(
    task: Task,
    settings: ExportSettings,
    *,
    targets: Sequence[Target],
    rules: TaskRules,
    training: bool,
    resources: Resources,
    strict: bool = False,
    include: Include | None = None,
) -> Inspection:
    """Inspect an export. Unless `training`, it needs no patient ids or labels.

    A setting that has no effect is a warning, or if `strict` raises `InputError`.
    """
    progress = resources.progress
    with task.reading(progress), summaries_from(resources.cache):
        own = for_targets(settings, targets, task.targets)
        export = task.read(own, targets=targets, rules=rules, training=training)
        if strict:
            refuse_unused_settings(task, settings, export, targets)
        guesses = guess_settings(
            task, settings, targets=targets, rules=rules, training=training, export=export
        )
    unused = unused_settings(task, settings, export, targets)
    warnings = (*export.warnings, *(Finding("The site file", cause) for cause in unused))
    export = replace(export, warnings=warnings)
    export = task.measure(export, settings, task.inputs, resources)
    export = include.applied_to(export) if include and training else export
    cases = (*export.cases, *export.faulty)  # with the inputs that the review sets aside
    export = review(task, export, resources, labelled=training)
    findings = (*export.problems, *export.warnings)
    by_origin = {case.origin: case for case in cases}
    named = dict.fromkeys(origin for each in findings for origin in (each.origin, each.other))
    suspect = [by_origin[origin] for origin in named if origin in by_origin][:SUSPECTS_SHOWN]
    others = _sample([case for case in export.cases if case.origin not in named])
    unusable = [each.case for each in export.left_out if each.case][:_LEFT_OUT_SHOWN]
    with progress("Drawing the previews", len(suspect) + len(others) + len(unusable)) as advance:

        def previews(shown: Sequence[Case]) -> list[Preview]:
            drawn: list[Preview] = []
            for case in shown:
                drawn.append((case, _preview(task, case)))
                advance(1)
            return drawn

        classes = {target.name: _counts(target, export.cases) for target in targets if training}
        return Inspection(
            task, export, classes, previews(others), previews(unusable), previews(suspect), guesses
        )


def _sample(cases: Sequence[Case]) -> list[Case]:
    """Whole patients, taken evenly, so that each is shown with both eyes."""
    by_patient = defaultdict(list)
    for case in cases:
        by_patient[case.patient].append(case)
    step = max(1, math.ceil(len(cases) / CASES_SHOWN))
    return [case for own in list(by_patient.values())[::step] for case in own][: 2 * CASES_SHOWN]


def _preview(task: Task, case: Case) -> dict[str, Pixels]:
    """The task's preview or, if a file cannot be opened, the images that can."""
    with suppress(InputError):
        return task.preview(case, _PREVIEW_SIZE) if case.images else {}
    images = {}
    for name in sorted(case.images):
        with suppress(InputError):
            images[name] = case.images[name].pixels(_PREVIEW_SIZE)
    return images


def _counts(target: Target, cases: Sequence[Case]) -> dict[str, CaseCount]:
    groups: dict[str, list[Case]] = {name: [] for name in target.classes}
    for case in cases:
        groups.setdefault(case.labels.get(target.name, NO_LABEL), []).append(case)
    return {name: CaseCount.of(group) for name, group in groups.items()}
