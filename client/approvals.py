"""The jobs that were proposed to this site, and a person's decision on each."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from corneafed.common import migrations
from corneafed.common.errors import InputError
from corneafed.common.spec import Spec
from corneafed.common.stored import Stored, now
from corneafed.federation.messages import Refusal, RefusedError

SHORTEST_HASH = 8

Status = Literal["waiting", "approved", "declined"]


class RunSummary(Spec):
    """One run of a job, in plain words."""

    summary: tuple[str, ...]
    concerns: tuple[str, ...]  # who could be singled out; any concern needs a person's approval


class ApprovalRequest(Stored):
    """A proposed job as a person reads it, and their decision."""

    format: int = 2
    job: str  # the hash of the job as it was sent
    received: str
    runs: dict[str, RunSummary]  # by task
    status: Status
    decided: str | None = None

    def enforce(self) -> None:
        """Raise `RefusedError` unless the job is approved."""
        if self.status != "approved":
            raise RefusedError(Refusal.WAITING if self.status == "waiting" else Refusal.DECLINED)


@dataclass(frozen=True)
class Approvals:
    """A folder of approval requests, each named by its job's hash."""

    folder: Path

    def all(self) -> list[ApprovalRequest]:
        requests = (
            ApprovalRequest.load(file, migrations.approval_request)
            for file in self.folder.glob("*.json")
        )
        return sorted(requests, key=lambda each: each.received)

    def waiting(self) -> list[ApprovalRequest]:
        return [each for each in self.all() if each.status == "waiting"]

    def of_job(self, job: str) -> ApprovalRequest | None:
        file = self._file(job)
        return ApprovalRequest.load(file, migrations.approval_request) if file.exists() else None

    def submit(
        self, job: str, runs: Mapping[str, RunSummary], *, needs_person: bool
    ) -> ApprovalRequest:
        """Store a request. It is approved at once, unless it needs a person or has a concern."""
        waits = needs_person or any(run.concerns for run in runs.values())
        status: Status = "waiting" if waits else "approved"
        request = ApprovalRequest(job=job, received=now(), runs=dict(runs), status=status)
        request.save(self._file(job))
        return request

    def find(self, prefix: str) -> ApprovalRequest:
        """Return the one request whose job's hash begins with `prefix`."""
        if len(prefix := prefix.strip().lower()) < SHORTEST_HASH:
            raise InputError(f"Give at least the first {SHORTEST_HASH} characters of the hash.")
        requests = [each for each in self.all() if each.job.startswith(prefix)]
        if len(requests) != 1:
            count = "More than one job" if requests else "No job"
            raise InputError(f"{count} at this site has a hash that starts with {prefix}.")
        return requests[0]

    def decide(self, request: ApprovalRequest, status: Status) -> None:
        """Store the decision with `request` as the person read it, even if it has changed since."""
        decided = request.model_copy(update={"status": status, "decided": now()})
        decided.save(self._file(request.job))

    def _file(self, job: str) -> Path:
        return self.folder / f"{job}.json"
