"""Which cases exact runs answer from, so that two of them do not differ by a few patients."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from corneafed.common.spec import Spec
from corneafed.common.stored import Stored
from corneafed.data.cases import Case


class CaseFingerprint(Spec):
    """A case as it entered the sums. Its id is no part of it, since that may be a row number."""

    content: str
    labels: dict[str, str | None]  # for each target of the run

    @classmethod
    def of(cls, case: Case, targets: Collection[str]) -> Self:
        images = {name: picture.digest() for name, picture in case.images.items()}
        mappings = [sorted(each.items()) for each in (images, case.numbers, case.values)]
        content = repr((mappings, case.eye, case.date, case.age, case.sex))
        labels = {target: case.labels.get(target) for target in targets}
        return cls(content=hashlib.sha256(content.encode()).hexdigest(), labels=labels)

    def matches(self, other: "CaseFingerprint") -> bool:
        shared = self.labels.keys() & other.labels.keys()
        return self.content == other.content and all(
            self.labels[target] == other.labels[target] for target in shared
        )


class Snapshot(Stored):
    cohort: tuple[str, ...]
    selection: str  # a hash of the settings that pick among these patients
    patients: dict[str, tuple[CaseFingerprint, ...]]


@dataclass(frozen=True)
class SnapshotUpdate:
    """What the next run would answer from."""

    cases: list[Case]
    snapshot: Snapshot
    waiting: int  # patients with cases that are held back
    changed: list[str]  # patients who were withdrawn or corrected
    moved: list[str]  # sites that joined or left the cohort
    reselected: bool  # whether other settings pick among the patients


def update_snapshot(
    last: Snapshot | None,
    cases: Sequence[Case],
    *,
    targets: Collection[str],
    cohort: Collection[str],
    selection: str,
    minimum: int | None,
) -> SnapshotUpdate:
    """Withdrawals and corrections apply at once. Additions wait until their class has `minimum`.

    With no minimum, nothing is added.
    """
    prints = [CaseFingerprint.of(case, targets) for case in cases]
    rows = defaultdict(list)
    for row, case in enumerate(cases):
        rows[case.patient].append(row)
    changed, added = [], dict(rows) if last else {}
    for patient, before in last.patients.items() if last else ():
        extra = _beyond(before, added.pop(patient, []), prints)
        if extra is None:
            changed.append(patient)
        elif extra:
            added[patient] = extra
    groups = {
        p: {g for row in new for g in _groups(cases[row], targets)} for p, new in added.items()
    }
    waiting = added.keys() - (_numerous(groups, minimum) if minimum else set())
    held_back = {row for patient in waiting for row in added[patient]}
    used = {patient: [row for row in own if row not in held_back] for patient, own in rows.items()}
    snapshot = Snapshot(
        cohort=tuple(sorted(cohort)),
        selection=selection,
        patients={p: tuple(prints[row] for row in own) for p, own in used.items() if own},
    )
    return SnapshotUpdate(
        [case for row, case in enumerate(cases) if row not in held_back],
        snapshot,
        len(waiting),
        sorted(changed),
        sorted(set(cohort) ^ set(last.cohort)) if last else [],
        last is not None and last.selection != selection,
    )


def _beyond(
    before: Sequence[CaseFingerprint], rows: list[int], prints: Sequence[CaseFingerprint]
) -> list[int] | None:
    """A patient's rows that are new, or None if a case of theirs has changed or gone."""
    extra = list(rows)
    for old in before:
        if (same := next((row for row in extra if old.matches(prints[row])), None)) is None:
            return None
        extra.remove(same)
    return extra


def _groups(case: Case, targets: Collection[str]) -> list[tuple[str | None, ...]]:
    """The class sums that a case enters."""
    return [
        (t, case.labels.get(t), name) for t in targets for name in (*case.images, *case.numbers)
    ]


def _numerous(groups: dict[str, set[tuple[str | None, ...]]], minimum: int) -> set[str]:
    """The most patients who can be added with no class sum changing by fewer than `minimum`."""
    patients = set(groups)
    while True:
        sizes = Counter(group for patient in patients for group in groups[patient])
        few = {p for p in patients if any(sizes[group] < minimum for group in groups[p])}
        if not few:
            return patients
        patients -= few
