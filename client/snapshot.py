"""Tracks the cases of exact runs, so that subtracting two runs cannot isolate a few patients."""

import datetime
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from corneafed.common import migrations
from corneafed.common.spec import Spec
from corneafed.common.stored import Stored
from corneafed.data.cases import Case
from corneafed.studies.protocol import CaseSelection


class CaseFingerprint(Spec):
    """A case as it entered the sums. Its id is left out, since that may be a row number."""

    content: str  # the SHA-256 of everything but the labels
    labels: dict[str, str | None]  # for each target of the run

    @classmethod
    def of(cls, case: Case, targets: Collection[str]) -> Self:
        labels = {target: case.labels.get(target) for target in targets}
        return cls(content=_digest(_content(case)), labels=labels)

    def matches(self, other: "CaseFingerprint") -> bool:
        """Whether the content is equal, and so is the label of every target that both have."""
        shared = self.labels.keys() & other.labels.keys()
        return self.content == other.content and all(
            self.labels[target] == other.labels[target] for target in shared
        )


class Snapshot(Stored):
    """The sites, settings and cases of an exact run."""

    format: int = 2
    sites: tuple[str, ...]
    selection: CaseSelection | None  # None if it is only known to differ from the next run's
    patients: dict[str, tuple[CaseFingerprint, ...]]

    @classmethod
    def read(cls, path: Path, cases: Sequence[Case], selection: CaseSelection) -> Self:
        """Load a snapshot. Migrating an old format needs the next run's `cases` and `selection`."""
        known = ((content, _digest(content)) for content in map(_content, cases))
        return cls.load(
            path, lambda stored: migrations.snapshot(stored, known, selection.model_dump())
        )


@dataclass(frozen=True)
class SnapshotUpdate:
    """The cases that the next exact run would use, and how it differs from the last one."""

    cases: list[Case]
    snapshot: Snapshot
    waiting: int  # patients with cases that are held back
    changed: list[str]  # patients who were withdrawn or corrected
    moved: list[str]  # sites that joined or left
    reselected: bool  # whether the settings that select cases have changed


def update_snapshot(
    last: Snapshot | None,
    cases: Sequence[Case],
    *,
    targets: Collection[str],
    sites: Collection[str],
    selection: CaseSelection,
    minimum: int | None,
) -> SnapshotUpdate:
    """Compare `cases` with the last snapshot, and decide which of them the next run uses.

    Withdrawals and corrections apply at once. New cases wait until their class has `minimum` new
    patients. If `minimum` is None, no case is added.
    """
    fingerprints = [CaseFingerprint.of(case, targets) for case in cases]
    rows = defaultdict(list)
    for row, case in enumerate(cases):
        rows[case.patient].append(row)
    changed, added = [], dict(rows) if last else {}
    for patient, before in last.patients.items() if last else ():
        extra = _new_rows(before, added.pop(patient, []), fingerprints)
        if extra is None:
            changed.append(patient)
        elif extra:
            added[patient] = extra
    groups = {
        p: {g for row in new for g in _groups(cases[row], targets)} for p, new in added.items()
    }
    waiting = added.keys() - (_addable(groups, minimum) if minimum else set())
    held_back = {row for patient in waiting for row in added[patient]}
    used = {
        patient: [row for row in patient_rows if row not in held_back]
        for patient, patient_rows in rows.items()
    }
    snapshot = Snapshot(
        sites=tuple(sorted(sites)),
        selection=selection,
        patients={
            p: tuple(fingerprints[row] for row in patient_rows)
            for p, patient_rows in used.items()
            if patient_rows
        },
    )
    return SnapshotUpdate(
        [case for row, case in enumerate(cases) if row not in held_back],
        snapshot,
        len(waiting),
        sorted(changed),
        sorted(set(sites) ^ set(last.sites)) if last else [],
        last is not None and last.selection != selection,
    )


def _content(case: Case) -> dict[str, Any]:
    """Return everything that a sum can take from a case, except its labels.

    What was read off its images follows from them, and depends on which inputs a run asks for.
    """
    return {
        "images": {n: image.digest() for n, image in case.images.items() if n not in case.derived},
        "numbers": {n: value for n, value in case.numbers.items() if n not in case.derived},
        "values": dict(case.values),
        "eye": None if "eye" in case.derived else case.eye,
        "date": case.date,
        "age": case.age,
        "sex": case.sex,
    }


def _digest(content: dict[str, Any]) -> str:
    text = json.dumps(content, sort_keys=True, default=datetime.date.isoformat)
    return hashlib.sha256(text.encode()).hexdigest()


def _new_rows(
    before: Sequence[CaseFingerprint], rows: list[int], fingerprints: Sequence[CaseFingerprint]
) -> list[int] | None:
    """Return a patient's new rows, or None if an earlier case of theirs has changed or gone."""
    extra = list(rows)
    for old in before:
        if (same := next((row for row in extra if old.matches(fingerprints[row])), None)) is None:
            return None
        extra.remove(same)
    return extra


def _groups(case: Case, targets: Collection[str]) -> list[tuple[str | None, ...]]:
    """Return the (target, class, input) of each sum that a case enters."""
    return [
        (t, case.labels.get(t), name) for t in targets for name in (*case.images, *case.numbers)
    ]


def _addable(groups: dict[str, set[tuple[str | None, ...]]], minimum: int) -> set[str]:
    """Return the most patients who can be added with no sum gaining fewer than `minimum`."""
    patients = set(groups)
    while True:
        sizes = Counter(group for patient in patients for group in groups[patient])
        few = {p for p in patients if any(sizes[group] < minimum for group in groups[p])}
        if not few:
            return patients
        patients -= few
