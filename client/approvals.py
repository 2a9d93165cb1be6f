"""Jobs that wait for a person at this site, and what that person decided."""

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
    concerns: tuple[str, ...]  # who could be singled out; these need a person under any policy


class ApprovalRequest(Stored):
    format: int = 2
    job: str  # the hash of the job as it was sent
    received: str
    runs: dict[str, RunSummary]  # by task
    status: Status
    decided: str | None = None

    def enforce(self) -> None:
        if self.status != "approved":
            raise RefusedError(Refusal.WAITING if self.status == "waiting" else Refusal.DECLINED)


@dataclass(frozen=True)
class Approvals:
    folder: Path

    def all(self) -> list[ApprovalRequest]:
        found = (
            ApprovalRequest.load(file, migrations.approval_request)
            for file in self.folder.glob("*.json")
        )
        return sorted(found, key=lambda each: each.received)

    def waiting(self) -> list[ApprovalRequest]:
        return [each for each in self.all() if each.status == "waiting"]

    def of_job(self, job: str) -> ApprovalRequest | None:
        file = self._file(job)
        return ApprovalRequest.load(file, migrations.approval_request) if file.exists() else None

    def submit(
        self, job: str, runs: Mapping[str, RunSummary], *, needs_person: bool
    ) -> ApprovalRequest:
        waits = needs_person or any(run.concerns for run in runs.values())
        status: Status = "waiting" if waits else "approved"
        request = ApprovalRequest(job=job, received=now(), runs=dict(runs), status=status)
        request.save(self._file(job))
        return request

    def find(self, start: str) -> ApprovalRequest:
        """The job whose hash begins like this."""
        if len(start := start.strip().lower()) < SHORTEST_HASH:
            raise InputError(f"Give at least the first {SHORTEST_HASH} characters of the hash.")
        found = [each for each in self.all() if each.job.startswith(start)]
        if len(found) != 1:
            count = "More than one job" if found else "No job"
            raise InputError(f"{count} at this site has a hash that starts with {start}.")
        return found[0]

    def decide(self, request: ApprovalRequest, status: Status) -> None:
        """The decision is on `request` as the person read it, whatever has arrived since."""
        decided = request.model_copy(update={"status": status, "decided": now()})
        decided.save(self._file(request.job))

    def _file(self, job: str) -> Path:
        return self.folder / f"{job}.json"
