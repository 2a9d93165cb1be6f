"""A site's state folder: all that it must remember between runs. Only its owner can read it."""

import getpass
import hashlib
import os
import shlex
import subprocess
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from filelock import FileLock

from corneafed.client.approvals import ApprovalRequest, Approvals, Status
from corneafed.client.audit import AuditAnchor, AuditLog, AuditRecord
from corneafed.client.privacy_ledger import Ledger, LedgerEntry, LedgerError
from corneafed.client.snapshot import forget_in_history
from corneafed.client.training_records import HashedPatients, hashed_id
from corneafed.common import migrations
from corneafed.common.cache import Cache
from corneafed.common.errors import CorneafedError, InputError
from corneafed.common.files import OWNER_ONLY, delete_file, delete_folder, move
from corneafed.common.folder_names import dated_name
from corneafed.common.folders import make_private, pages_folder
from corneafed.common.progress import Progress, silent
from corneafed.common.resources import Resources
from corneafed.common.short_id import short_id
from corneafed.common.stored import StateError, Stored, now
from corneafed.data.exports.identifiers import patient_key, plain_id, spellings_of
from corneafed.federation.messages import DeclineReason

_LEDGER, _AUDIT = "ledger.json", "audit.jsonl"


class Withdrawals(HashedPatients):
    """The patients who must stay out of every run."""

    format: int = 2


class Holdings(Stored):
    """The patients whose data runs have read, and the caches that hold features of it."""

    patients: frozenset[str] = frozenset()
    caches: frozenset[Path] = frozenset()


class Stoppage(Stored):
    """Why this site last stopped a job. The cause may name patients, so it stays here."""

    time: str
    cause: str


@dataclass(frozen=True)
class SiteState:
    """The files in a site's state folder.

    A person's commands write the membership, the decisions on jobs, and the withdrawals. The
    running client writes everything else. Both write the audit log and its anchor in the ledger.
    """

    folder: Path

    @classmethod
    def create(cls, folder: Path) -> Self:
        """Set up a new folder, or open a used one. A lost ledger is an error, never replaced."""
        state = cls(folder)
        if not state.exists():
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
        if not state.exists():
            raise InputError(f"{folder} is not a site's state folder: it has no {_LEDGER}.")
        state.ledger()
        return state

    def exists(self) -> bool:
        """Return whether the folder is a site's, even one that has lost its ledger."""
        return self.ledger_file.exists() or self.audit.path.exists()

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

    def result_folders(self) -> dict[str, Path]:
        """Return the folder of each job that has one, by hash. It is known by its name's end."""
        by_id = {folder.name.rpartition("-")[2]: folder for folder in self.results.glob("*")}
        jobs = {entry.job for entry in self.ledger().entries}
        return {job: by_id[short_id(job)] for job in jobs if short_id(job) in by_id}

    def results_of(self, job: str) -> Path:
        """Return the folder where a job's results are, or where they would arrive now."""
        if folder := self.result_folders().get(job):
            return folder
        return self.results / dated_name(now(), self.approvals.title_of(job) or "", short_id(job))

    def own_report(self, job: str, task: str) -> Path:
        return self.local_reports / f"{task}{self.report_suffix(job)}.html"

    @staticmethod
    def report_suffix(job: str) -> str:
        return f"-{short_id(job)}"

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
    def log_file(self) -> Path:
        return self.folder / "client.log"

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
            raise LedgerError(f"{error} Without its ledger, this site answers nothing.") from error

    def charge(self, entry: LedgerEntry) -> None:
        with self._ledger_lock():
            self.ledger().extended(entry).save(self.ledger_file)

    def log(self, record: AuditRecord) -> None:
        """Add a record to the audit log, and anchor it in the ledger if that can be read."""
        with self._ledger_lock():
            try:
                ledger = self.ledger()
            except LedgerError:  # the record joins the chain once the ledger has been restored
                self.audit.append(record, AuditAnchor())
            else:
                anchor = self.audit.append(record, ledger.audit)
                ledger.extended(audit=anchor).save(self.ledger_file)

    def log_act(
        self, act: str, *, job: str | None = None, about: bytes = b"", reason: str | None = None
    ) -> None:
        """Log what the person who runs this command did, with the hash of what they read."""
        digest = hashlib.sha256(about).hexdigest() if about else ""
        self.log(
            AuditRecord(
                time=now(), job=job, query=(act,), reason=reason, sha256=digest, person=_account()
            )
        )

    def decide(
        self, request: ApprovalRequest, status: Status, reason: DeclineReason | None = None
    ) -> None:
        """Log and store a person's decision on a job. Making it twice changes nothing."""
        if reason and status != "declined":
            raise InputError("Only a job that is declined takes a reason.")
        with FileLock(self.folder / "decision.lock", mode=OWNER_ONLY):
            if not self.approvals.is_decided(request.job, status, reason):
                read = request.model_dump_json().encode()
                self.log_act(status, job=request.job, about=read, reason=reason)
                self.approvals.decide(request, status, reason)

    def stoppage(self) -> Stoppage | None:
        try:
            return Stoppage.load(self._stoppage_file)
        except StateError:
            return None

    def note_stoppage(self, cause: str | None) -> None:
        """Record why this site stopped a job, or with None that no job is stopped."""
        with suppress(OSError):  # the cause may be a full disk
            if cause is None:
                delete_file(self._stoppage_file)
            else:
                Stoppage(time=now(), cause=cause).save(self._stoppage_file)

    def faults(self) -> list[str]:
        """Describe each damaged record that does not stop the site, for a person to see."""
        log = self.audit.fault(self.ledger().audit)
        approvals = (
            f"The approval {file} is damaged. If that job comes again, it needs a new one."
            for file in self.approvals.damaged()
        )
        return [*filter(None, [log]), *approvals]

    def withdrawals(self) -> Withdrawals:
        return Withdrawals.load(
            self._withdrawals_file, lambda stored: migrations.withdrawals(stored, hashed_id)
        )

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
            move(folder, folder.with_suffix(".ended"))
        for ended in folder.parent.glob("*.ended"):
            delete_folder(ended)

    def note_reading(self, patients: Iterable[str], cache: Cache) -> None:
        """Record that a run read these patients and used `cache`, for a later `purge`."""
        holdings = Holdings.load(self._holdings_file)
        caches = holdings.caches | ({cache.path.absolute()} if cache.path else set())
        patients = holdings.patients.union(map(plain_id, patients))
        Holdings(patients=patients, caches=caches).save(self._holdings_file)

    def resources(self, progress: Progress = silent) -> Resources:
        """Keep all that a coordinator causes to be written in the state folder."""
        resources = replace(Resources.default(progress), weights=self.folder / "weights")
        if os.environ.get("CORNEAFED_CACHE"):
            return resources
        return replace(resources, cache=Cache(self.folder / "features.sqlite"))

    def withdraw(self, patient: str) -> bool:
        """Purge a patient from this site's cache, and from the one that `check` uses."""
        if not patient.strip():
            raise InputError("The patient's id is empty.")
        return self.purge(patient, self.resources().cache, Resources.default().cache)

    def purge(self, identifier: str, *caches: Cache) -> bool:
        """Keep a patient out of every later sum. Returns whether any run here has read them.

        Caches, pages and the client's log are emptied whole, since they cannot say what is whose.
        """
        patient, before = plain_id(patient_key(identifier)), self.withdrawals()
        withdrawn = before.including([patient])
        withdrawn.save(self._withdrawals_file)
        self.log_act("withdrew a patient")
        holdings = Holdings.load(self._holdings_file)
        was_read = not holdings.patients.isdisjoint(spellings_of(patient))
        if was_read:
            for entry in self.ledger().entries:
                if entry.budget is None:
                    self.end_run(entry.run)
        self.approvals.forget_patients()
        delete_file(self._stoppage_file)
        for file in self.folder.glob("snapshots/*.json"):
            forget_in_history(file, withdrawn)
        for file in self.folder.glob(f"{self.log_file.name}*"):
            file.write_bytes(b"")
        kept = frozenset(each for each in holdings.patients if each not in withdrawn)
        holdings.model_copy(update={"patients": kept}).save(self._holdings_file)
        _clear([self.local_reports, pages_folder()], {*caches, *map(Cache, holdings.caches)})
        return was_read or patient in before

    def _ledger_lock(self) -> FileLock:
        return FileLock(self.folder / "ledger.lock", mode=OWNER_ONLY)

    @property
    def _withdrawals_file(self) -> Path:
        return self.folder / "withdrawals.json"

    @property
    def _stoppage_file(self) -> Path:
        return self.folder / "stoppage.json"

    @property
    def _holdings_file(self) -> Path:
        return self.folder / "holdings.json"


def _clear(folders: Iterable[Path], caches: Iterable[Cache]) -> None:
    """Delete the folders and empty the caches. One that fails does not keep the rest."""
    steps: list[Callable[[], None]] = [cache.clear for cache in caches]
    steps += [partial(delete_folder, folder) for folder in folders]
    failures = []
    for step in steps:
        try:
            step()
        except OSError as error:
            failures.append(f"{error.filename} ({error.strerror})")
    if failures:
        raise CorneafedError(
            f"The patient is withdrawn, but delete these yourself: {', '.join(failures)}."
        )


def _account() -> str:
    with suppress(OSError, KeyError):  # a container's user may have no name
        return getpass.getuser()
    return "an account with no name"
