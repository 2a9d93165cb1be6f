"""The jobs that were proposed to this site, and a person's decision on each."""

import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from corneafed.common import migrations
from corneafed.common.errors import InputError
from corneafed.common.job_details import JobDetails
from corneafed.common.spec import Spec
from corneafed.common.stored import StateError, Stored, now
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.messages import DeclineReason, Refusal, RefusedError

SHORTEST_HASH = 8
PROBLEM = "  "  # starts a line of a summary that quotes a problem in the export
ABANDONED_SECONDS = 300  # a coordinator asks every few seconds for as long as its job waits

Status = Literal["waiting", "approved", "declined"]


class RunFacts(Spec):
    """What a person needs to know of a run, as it stood when the job arrived."""

    details: JobDetails
    title: str  # of the task
    answers: dict[str, tuple[str, ...]]  # sentences, by the question that they answer
    privacy: Budget | None
    lifetime_epsilon: float
    lifetime_delta: float


class RunSummary(Spec):
    """One run of a job, in plain words."""

    facts: RunFacts | None = None  # None in a request of 0.3 or earlier
    summary: tuple[str, ...]  # its method and safeguards, and the export's problems
    concerns: tuple[str, ...]  # who could be singled out; any concern needs a person's approval


class ApprovalRequest(Stored):
    """A proposed job as a person reads it, and their decision."""

    format: int = 2
    job: str  # the hash of the job as it was sent
    received: str
    runs: dict[str, RunSummary]  # by task
    status: Status
    decided: str | None = None
    days: int | None = None  # that an approval lasts; None if it predates that limit
    reason: DeclineReason | None = None

    @property
    def title(self) -> str:
        """The job's own title, or else those of its tasks."""
        facts = [run.facts for run in self.runs.values() if run.facts]
        if not facts:
            return ", ".join(self.runs)
        return facts[0].details.title or ", ".join(each.title for each in facts)

    @property
    def expired(self) -> bool:
        if self.status != "approved" or self.days is None:
            return False
        return (self.decided or self.received) < now(days_later=-self.days)

    def enforce(self) -> None:
        """Raise `RefusedError` unless the job is approved."""
        if self.status == "waiting":
            raise RefusedError(Refusal.WAITING)
        if self.status == "declined":
            raise RefusedError(Refusal.DECLINED, reason=self.reason)


@dataclass(frozen=True)
class Approvals:
    """A folder of approval requests, each named by its job's hash."""

    folder: Path

    def all(self) -> list[ApprovalRequest]:
        """Return every request that can be read."""
        return self._read(self.folder.glob("*.json"))

    def damaged(self) -> list[Path]:
        return sorted(file for file in self.folder.glob("*.json") if not self._readable(file))

    def waiting(self) -> list[ApprovalRequest]:
        """Return the requests that wait for a person, and that a coordinator still asks about."""
        since = time.time() - ABANDONED_SECONDS
        recent = (file for file in self.folder.glob("*.json") if file.stat().st_mtime > since)
        return [each for each in self._read(recent) if each.status == "waiting"]

    def last_asked(self) -> ApprovalRequest | None:
        """Return the request of the job that runs, if one does: sites take one at a time."""
        files = self.folder.glob("*.json")
        newest = max(files, key=lambda file: file.stat().st_mtime, default=None)
        return self._readable(newest) if newest else None

    def title_of(self, job: str) -> str | None:
        request = self._readable(self._file(job))
        return request.title if request else None

    def of_job(self, job: str) -> ApprovalRequest | None:
        """Return the job's request, if it has one. Raises `StateError` if that is damaged."""
        file = self._file(job)
        return ApprovalRequest.load(file, migrations.approval_request) if file.exists() else None

    def note_asking(self, job: str) -> None:
        """Record that the coordinator has just asked about the job, as its file's time."""
        os.utime(self._file(job))

    def submit(
        self, job: str, runs: Mapping[str, RunSummary], *, needs_person: bool, days: int
    ) -> ApprovalRequest:
        """Store a request. It is approved at once, unless it needs a person or has a concern."""
        waits = needs_person or any(run.concerns for run in runs.values())
        status: Status = "waiting" if waits else "approved"
        request = ApprovalRequest(
            job=job, received=now(), runs=dict(runs), status=status, days=days
        )
        request.save(self._file(job))
        return request

    def forget_patients(self) -> None:
        """Remove every sentence that can name a patient, and empty each damaged request."""
        for file in self.damaged():
            file.write_bytes(b"")
        for request in self.all():
            runs = {
                task: RunSummary(
                    facts=run.facts,
                    summary=tuple(each for each in run.summary if not each.startswith(PROBLEM)),
                    concerns=tuple(filter(migrations.names_no_patient, run.concerns)),
                )
                for task, run in request.runs.items()
            }
            if runs != request.runs:
                request.model_copy(update={"runs": runs}).save(self._file(request.job))

    def find(self, prefix: str) -> ApprovalRequest:
        """Return the one request whose job's hash begins with `prefix`."""
        if len(prefix := prefix.strip().lower()) < SHORTEST_HASH:
            raise InputError(f"Give at least the first {SHORTEST_HASH} characters of the hash.")
        requests = [each for each in self.all() if each.job.startswith(prefix)]
        if len(requests) != 1:
            count = "More than one job" if requests else "No job"
            raise InputError(f"{count} at this site has a hash that starts with {prefix}.")
        return requests[0]

    def is_decided(self, job: str, status: Status, reason: DeclineReason | None) -> bool:
        """Whether this very decision is already in force."""
        stored = self._readable(self._file(job))
        return bool(
            stored
            and stored.days
            and not stored.expired
            and (stored.status, stored.reason) == (status, reason)
        )

    def decide(
        self, request: ApprovalRequest, status: Status, reason: DeclineReason | None = None
    ) -> None:
        """Store the decision with `request` as the person read it, even if it has changed since."""
        decided = request.model_copy(update={"status": status, "decided": now(), "reason": reason})
        decided.save(self._file(request.job))

    def _read(self, files: Iterable[Path]) -> list[ApprovalRequest]:
        return sorted(filter(None, map(self._readable, files)), key=lambda each: each.received)

    @staticmethod
    def _readable(file: Path) -> ApprovalRequest | None:
        try:
            return ApprovalRequest.load(file, migrations.approval_request)
        except StateError:
            return None

    def _file(self, job: str) -> Path:
        return self.folder / f"{job}.json"
