"""A site's state folder: all that it must remember between runs. Only its owner can read it."""

import hashlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from corneafed.client.approvals import Approvals
from corneafed.client.audit import AuditLog
from corneafed.client.privacy_ledger import Ledger
from corneafed.common.cache import Cache
from corneafed.common.errors import InputError
from corneafed.common.files import OWNER_ONLY
from corneafed.common.folders import make_private
from corneafed.common.stored import StateError, Stored
from corneafed.data.exports.cases import patient_key, plain_id

_LEDGER, _AUDIT = "ledger.json", "audit.jsonl"


class Withdrawals(Stored):
    """The ids of the patients who must stay out of every run."""

    patients: frozenset[str] = frozenset()

    def __contains__(self, patient: object) -> bool:
        return plain_id(str(patient)) in self.patients


class Holdings(Stored):
    """The patients whose data runs have read, and the caches that hold features of it."""

    patients: frozenset[str] = frozenset()
    caches: frozenset[Path] = frozenset()


@dataclass(frozen=True)
class SiteState:
    """The files in a site's state folder.

    A person's commands write the membership, the decisions on jobs, and the withdrawals. The
    running client writes everything else.
    """

    folder: Path

    @classmethod
    def create(cls, folder: Path) -> Self:
        """Set up a new folder, or open a used one. A lost ledger is an error, never replaced."""
        state = cls(folder)
        if not (state.ledger_file.exists() or state.audit.path.exists()):
            make_private(folder)
            Withdrawals().save(state._withdrawals_file)
            Holdings().save(state._holdings_file)
            Ledger.of(()).save(state.ledger_file)
            state.audit.path.touch(OWNER_ONLY)
        return cls.open(folder)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Open an existing folder, and check its ledger."""
        state = cls(folder)
        if not (state.ledger_file.exists() or state.audit.path.exists()):
            raise InputError(f"{folder} is not a site's state folder: it has no {_LEDGER}.")
        state.ledger()
        return state

    @property
    def ledger_file(self) -> Path:
        return self.folder / _LEDGER

    @property
    def audit(self) -> AuditLog:
        return AuditLog(self.folder / _AUDIT)

    @property
    def approvals(self) -> Approvals:
        return Approvals(self.folder / "jobs")

    @property
    def results(self) -> Path:
        return self.folder / "results"

    def results_of(self, job: str) -> Path:
        return self.results / job[:12]

    @property
    def local_reports(self) -> Path:
        return self.folder / "local-reports"

    @property
    def trained(self) -> Path:
        return self.folder / "trained"

    @property
    def client_lock(self) -> Path:
        return self.folder / "client.lock"

    @property
    def activity_file(self) -> Path:
        return self.folder / "activity.json"

    @property
    def approve_command(self) -> str:
        """The command that shows what awaits approval, quoted for this system's shell."""
        words = ["corneafed", "client", "approve", "--state", str(self.folder.absolute())]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

    def ledger(self) -> Ledger:
        try:
            return Ledger.read(self.ledger_file)
        except StateError as error:
            raise StateError(f"{error} Without its ledger, this site answers nothing.") from error

    def withdrawals(self) -> Withdrawals:
        return Withdrawals.load(self._withdrawals_file)

    def history_file(self, task: str) -> Path:
        return self.folder / "snapshots" / f"{task}.json"

    def has_history(self, task: str) -> bool:
        """Whether the task has had an exact run. A lost file counts, so that loading it fails."""
        ran = any(each.task == task and not each.budget for each in self.ledger().entries)
        return ran or self.history_file(task).exists()

    def run_folder(self, run: str) -> Path:
        """Return the folder of a run's stored releases. It exists only until the run ends."""
        return self.folder / "runs" / hashlib.sha256(run.encode()).hexdigest()[:32]

    def end_run(self, run: str) -> None:
        """Delete a run's folder, after which the run cannot be opened again."""
        if (folder := self.run_folder(run)).exists():
            # Rename first: a half-deleted folder would let the run draw its noise again.
            folder.rename(folder.with_suffix(".ended"))
        for ended in folder.parent.glob("*.ended"):
            shutil.rmtree(ended)

    def note_reading(self, patients: Iterable[str], cache: Cache) -> None:
        """Record that a run read these patients and used `cache`, for a later `purge`."""
        holdings = Holdings.load(self._holdings_file)
        caches = holdings.caches | ({cache.path.absolute()} if cache.path else set())
        patients = holdings.patients.union(map(plain_id, patients))
        Holdings(patients=patients, caches=caches).save(self._holdings_file)

    def purge(self, identifier: str, cache: Cache) -> bool:
        """Keep a patient out of every later sum. Returns whether any run here has read them.

        Caches are emptied whole: they are keyed by content, so they cannot say whose a row is.
        """
        patient, holdings = plain_id(patient_key(identifier)), Holdings.load(self._holdings_file)
        Withdrawals(patients=self.withdrawals().patients | {patient}).save(self._withdrawals_file)
        for each in {cache, *map(Cache, holdings.caches)}:
            each.clear()
        if patient not in holdings.patients:
            return False
        if self.local_reports.exists():
            shutil.rmtree(self.local_reports)
        for entry in self.ledger().entries:
            if entry.budget is None:
                self.end_run(entry.run)
        return True

    @property
    def _withdrawals_file(self) -> Path:
        return self.folder / "withdrawals.json"

    @property
    def _holdings_file(self) -> Path:
        return self.folder / "holdings.json"
