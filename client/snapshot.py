"""What a site stores of its exact runs: the cases that each began with, and who was summed."""

import json
import secrets
from collections import defaultdict
from collections.abc import Collection, Container, Sequence
from pathlib import Path
from typing import Self

from corneafed.common import migrations
from corneafed.common.files import delete_file
from corneafed.common.spec import Spec
from corneafed.common.stored import StateError, Stored, write_state
from corneafed.data.cases import Case
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.history import SummedCase, SummedRun, content_digest, content_of


class CaseFingerprint(Spec):
    """A case as a run was offered it. Its id is left out, since that may be a row number."""

    content: str  # the SHA-256 of everything but the labels
    labels: dict[str, str | None]  # for each target of the run


class Snapshot(Stored):
    """The cases that an unfinished exact run began with, and must resume with."""

    format: int = 2
    patients: dict[str, tuple[CaseFingerprint, ...]]
    compared: bool = True  # false if the run began before runs were compared with each other
    drops_copies: bool = False  # false if it began before files were compared across sites

    @classmethod
    def of(cls, cases: Sequence[Case], contents: Sequence[str], targets: Collection[str]) -> Self:
        patients = defaultdict(list)
        for case, content in zip(cases, contents, strict=True):
            labels = {target: case.labels.get(target) for target in targets}
            patients[case.patient].append(CaseFingerprint(content=content, labels=labels))
        return cls(patients=dict(patients), drops_copies=True)

    @classmethod
    def read(cls, path: Path, cases: Sequence[Case]) -> Self:
        """Load a snapshot. Migrating an old format needs the export's `cases`."""
        return cls.load(path, lambda stored: migrations.snapshot(stored, _known(cases)))

    def positions(self, cases: Sequence[Case], contents: Sequence[str]) -> list[int]:
        """Find the snapshot's cases among `cases`. Refuse if one has changed or gone."""
        unmatched, found = {p: list(each) for p, each in self.patients.items()}, []
        for position, (case, content) in enumerate(zip(cases, contents, strict=True)):
            for old in unmatched.get(case.patient, ()):
                if old.content == content and all(
                    case.labels.get(target) == label for target, label in old.labels.items()
                ):
                    unmatched[case.patient].remove(old)
                    found.append(position)
                    break
        if any(unmatched.values()):
            raise RefusedError(Refusal.CHANGED)
        return found


class TaskHistory(Stored):
    """Who was summed in each exact run of one task, by run id, oldest first."""

    format: int = 2
    runs: dict[str, SummedRun] = {}

    @classmethod
    def read(cls, path: Path, cases: Sequence[Case]) -> Self:
        """Load a history. Migrating an old format needs the export's `cases`."""
        return cls.load(path, lambda stored: migrations.task_history(stored, _known(cases)))

    def with_run(self, run: str, record: SummedRun) -> Self:
        """Add or extend a run's record. A resumed run must sum whom it summed before."""
        if before := self.runs.get(run):
            shorter, longer = sorted((before, record), key=lambda each: len(each.rows))
            rows = set(shorter.rows)
            if not rows <= set(longer.rows) or _entries(before, rows) != _entries(record, rows):
                raise RefusedError(Refusal.CHANGED)
            record = longer
        return self.model_copy(update={"runs": self.runs | {run: record}})

    def forgetting(self, withdrawn: Container[str]) -> Self:
        """Keep of withdrawn patients only which sums they were in, for later runs to cover."""
        patients = {case.patient for run in self.runs.values() for case in run.cases}
        aliases = {p: secrets.token_hex(8) for p in patients if p in withdrawn}

        def forgotten(case: SummedCase) -> SummedCase:
            if case.patient not in aliases:
                return case
            rows = dict.fromkeys(case.rows, "")
            return SummedCase(
                patient=aliases[case.patient], content="", labels=case.labels, rows=rows
            )

        runs = {
            name: run.model_copy(update={"cases": tuple(map(forgotten, run.cases))})
            for name, run in self.runs.items()
        }
        return self.model_copy(update={"runs": runs})


def forget_in_history(path: Path, withdrawn: Container[str]) -> None:
    """Remove withdrawn patients from a stored history. A damaged one is deleted."""
    try:
        if old := migrations.forget_in_old_history(json.loads(path.read_bytes()), withdrawn):
            write_state(path, json.dumps(old).encode())
        else:
            TaskHistory.load(path).forgetting(withdrawn).save(path)
    except (StateError, ValueError, KeyError, TypeError):
        delete_file(path)


def _known(cases: Sequence[Case]) -> migrations.KnownCases:
    return ((content, content_digest(content)) for content in map(content_of, cases))


def _entries(run: SummedRun, rows: set[str]) -> list[tuple[str, str, str]]:
    return sorted(
        (case.patient, row, digest)
        for case in run.cases
        for row, digest in case.rows.items()
        if row in rows
    )
