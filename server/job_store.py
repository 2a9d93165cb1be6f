"""The jobs that a coordinator has started, so that they can be listed and resumed."""

import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal

from filelock import FileLock

from corneafed.common import migrations
from corneafed.common.errors import InputError
from corneafed.common.files import delete_file
from corneafed.common.folder_names import dated_name
from corneafed.common.folders import require_writable
from corneafed.common.spec import Spec
from corneafed.common.stored import Stored, now
from corneafed.common.text import quote, suggestion
from corneafed.federation.enrolment import EnrolledSite
from corneafed.server.job import Job
from corneafed.server.run_folder import RunFolder
from corneafed.server.state import ServerState

_JOB = "job"


class _Kept(Spec):
    format: Literal[2] = 2
    job: Job


class StoredJob(Stored):
    """The server's record of a job that was started."""

    id: str
    submitted: str
    out: Path
    tasks: tuple[str, ...]
    members: tuple[EnrolledSite, ...]  # the sites that it asks for
    roster: int  # the number of the roster that its sites must have confirmed
    finished: bool = False
    stopped_by: str | None = None  # the message of the error that last stopped it
    bad_input: bool = False  # whether that error was an `InputError`
    invalid: bool = False  # it could not be planned, so its folder was given up
    title: str = ""
    skipped: tuple[str, ...] = ()  # as in its `JobResult`

    @property
    def resumable(self) -> bool:
        return not (self.finished or self.invalid) and self.out.exists()

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.out, several=len(self.tasks) > 1)

    def job(self) -> Job:
        """Return the job as it was parsed at the start, since its files may have changed."""
        if (kept := self.folder.recall(_JOB, _Kept, migrations.job)) is None:
            raise InputError(f"{self.out} no longer holds this job, so it cannot be resumed.")
        return kept.job


class JobStore:
    """The `StoredJob` files in a server's state folder."""

    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._folder = state.folder / "jobs"

    def all(self) -> list[StoredJob]:
        jobs = map(StoredJob.load, self._folder.glob("*.json"))
        return sorted(jobs, key=lambda each: each.submitted)

    def has(self, job: str) -> bool:
        return bool(re.fullmatch(r"[\w-]{1,64}", job)) and self._file(job).exists()

    def get(self, job: str) -> StoredJob:
        if not self.has(job):
            raise InputError(f"No job has the id {quote(job)}.")
        return StoredJob.load(self._file(job))

    def editing(self) -> AbstractContextManager[object]:
        """Keep other processes from changing a record, or which job is current."""
        require_writable(self._state.folder)
        return FileLock(self._state.folder / "jobs.lock")

    def amend(self, job: str, **fields: object) -> None:
        with self.editing():
            self.save(self.get(job).model_copy(update=fields))

    def end(self, job: str, **fields: object) -> None:
        """Amend the job's record, and leave the server free for another job."""
        try:
            self.amend(job, **fields)
        finally:  # on a full disk the job must still stop
            with self.editing():
                if self._state.current_job() == job:
                    self._state.set_current_job(None)

    def add(self, job: Job, out: Path | None) -> StoredJob:
        """Check that the job's sites are admitted, claim the folder `out`, and store the job."""
        roster = self._state.register().roster
        members = roster.by_name()
        if not members:
            raise InputError("No site has been admitted yet.")
        asked = dict.fromkeys(name for each in job.entries for name in each.sites or members)
        for name in asked:
            if name not in members:
                raise InputError(
                    f"The job names the site {quote(name)}, which is not admitted"
                    f"{suggestion(name, list(members))}"
                )
        tasks = tuple(each.study.task for each in job.entries)
        out = out or self._state.folder / "runs" / dated_name(
            now(), job.title or " ".join(tasks), job.id
        )
        stored_job = StoredJob(
            id=job.id,
            title=job.title,
            submitted=now(),
            out=out.resolve(),
            tasks=tasks,
            members=tuple(members[name] for name in asked),
            roster=roster.number,
        )
        stored_job.folder.claim(exact=job.exact)
        stored_job.folder.keep(_JOB, _Kept(job=job))
        # A job whose folder was deleted must not be resumed into its successor's.
        for earlier in self.all():
            if earlier.out == stored_job.out and not earlier.finished:
                self._forget(earlier.id)
        self.save(stored_job)
        return stored_job

    def unfinished(self, out: Path | None) -> StoredJob:
        """Return the unfinished job that writes to `out`, or the only one if `out` is None."""
        jobs = [each for each in self.all() if out is None or each.out == out.resolve()]
        unfinished = [each for each in jobs if each.resumable]
        if len(unfinished) > 1:
            folders = ", ".join(str(each.out) for each in unfinished)
            raise InputError(f"Several jobs are unfinished. Name one of their folders: {folders}.")
        if not unfinished:
            raise InputError(f"There is no unfinished job{f' in {out}' if out else ''} to resume.")
        return unfinished[0]

    def save(self, stored_job: StoredJob) -> None:
        stored_job.save(self._file(stored_job.id))

    def _forget(self, job: str) -> None:
        delete_file(self._file(job))
        delete_file(self._state.step_log(job))

    def _file(self, job: str) -> Path:
        return self._folder / f"{job}.json"
