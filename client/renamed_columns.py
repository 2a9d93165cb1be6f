"""Lets an exact run be compared with earlier ones that read the same columns under other names.

Runs are compared input by input and class by class, by name. A job chooses its own names, and one
export can serve several tasks. So what was summed before is also recognised by its values.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from corneafed.data.cases import Case
from corneafed.federation.minimum.cells import of_whole_cases
from corneafed.federation.minimum.history import (
    SummedCase,
    SummedRun,
    as_numbers,
    input_digest,
    label_digests,
)
from corneafed.studies.protocol import Study

_SAME_INPUT = 0.5  # the share of two runs' values that agree, among the patients in both
_SAME_TARGET = 0.8  # the same, for labels

Values = set[tuple[str, str]]  # (patient, digest)


class Renaming:
    """Restates the records of earlier runs in the names of `study`, whose export has `cases`."""

    def __init__(self, study: Study, cases: Sequence[Case]) -> None:
        self._study, self._cases = study, cases

    def shares_an_input(self, run: SummedRun) -> bool:
        """Whether the run summed an input or a label that these patients have too."""
        return bool(self._inputs_of(run))

    def __call__(self, run: SummedRun) -> SummedRun:
        kept = self._values.keys() & {*run.rows, *run.label_rows}
        rows = {old: new for old, new in self._inputs_of(run).items() if not {old, new} & kept}
        targets, classes = self._targets_of(run), dict(run.classes)
        for new, (old, labels) in targets.items():
            classes[new] = {labels[c]: to for c, to in run.classes[old].items() if c in labels}

        def restated(case: SummedCase) -> SummedCase:
            labels = {
                new: renamed.get(case.labels.get(old, ""), "")
                for new, (old, renamed) in targets.items()
            }
            digests = {rows.get(row, row): digest for row, digest in case.rows.items()}
            return case.model_copy(update={"rows": digests, "labels": case.labels | labels})

        update = {
            "rows": tuple(rows.get(row, row) for row in run.rows),
            "label_rows": tuple(rows.get(row, row) for row in run.label_rows),
            "classes": classes,
            "cases": tuple(map(restated, run.cases)),
        }
        return run.model_copy(update=update)

    @cached_property
    def _values(self) -> dict[str, Values]:
        labels: dict[str, Values] = defaultdict(set)
        for case in self._cases:
            own = label_digests(case)
            for row, digest in (own | as_numbers([*own, *case.numbers])).items():
                labels[row].add((case.patient, digest))
        return {
            name: {(c.patient, input_digest(c, name)) for c in self._cases if c.has(name)}
            for name in self._study.inputs()
            if name not in labels
        } | labels

    def _inputs_of(self, run: SummedRun) -> dict[str, str]:
        """Map each row of the run to the input that now has most of its values, if any does."""
        both = {case.patient for case in run.cases} & {case.patient for case in self._cases}
        before: dict[str, Values] = defaultdict(set)
        for case in (case for case in run.cases if case.patient in both):
            for row in (row for row in case.rows if not of_whole_cases(row)):
                before[row].add((case.patient, case.rows[row]))
        now = {name: {v for v in own if v[0] in both} for name, own in self._values.items()}
        agreements = [
            (len(old & new) / len(old | new), row, name)
            for row, old in before.items()
            for name, new in now.items()
        ]
        found: dict[str, str] = {}
        for agreement, row, name in sorted(agreements, reverse=True):
            if agreement > _SAME_INPUT and row not in found and name not in found.values():
                found[row] = name
        return found

    def _targets_of(self, run: SummedRun) -> dict[str, tuple[str, dict[str, str]]]:
        """For each target that the run had under other names: its name then, and each label now."""
        found = {}
        for target in (each for each in self._study.targets if not each.numeric):
            if run.classes.get(target.name, {}).keys() == target.classes.keys():
                continue
            labels = defaultdict(set)
            for case in (case for case in self._cases if target.name in case.labels):
                labels[case.patient].add(case.labels[target.name])
            best = _SAME_TARGET
            for name in run.classes:
                pairs = Counter(
                    (case.labels[name], min(labels[case.patient]))
                    for case in run.cases
                    if name in case.labels and len(labels[case.patient]) == 1
                )
                renamed = dict(pair for pair, _ in reversed(pairs.most_common()))
                agreement = sum(map(pairs.__getitem__, renamed.items())) / max(pairs.total(), 1)
                if agreement >= best and len(set(renamed.values())) > 1:
                    best, found[target.name] = agreement, (name, renamed)
        return found
