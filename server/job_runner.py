"""Runs a job to completion over real sites, which may disconnect and restart.

A lost message is sent again by the ServerApp. If a site or the server has restarted, the job is
replayed: finished tasks are skipped, training goes on from its checkpoint, and sites give the same
answers again. No site is ever dropped. The server starts this as its child:

    python -m corneafed.server.job_runner STATE_FOLDER JOB_ID
"""

import os
import sys
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from corneafed.common.activity import Activity
from corneafed.common.errors import CorneafedError, InputError
from corneafed.common.folders import exclusive_lock
from corneafed.common.processes import end_with_parent
from corneafed.common.progress import Advance, Progress
from corneafed.common.resources import Resources
from corneafed.common.version import VERSION
from corneafed.federation.enrolment import EnrolledSite, Presence
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.transport import Broadcast, SuperLinkLostError
from corneafed.flower.runs import open_run, wait_for_sites
from corneafed.server.app import coordinate
from corneafed.server.coordinator import JobResult, run_job
from corneafed.server.job import Job
from corneafed.server.job_plan import planned_sites
from corneafed.server.job_store import JobStore, StoredJob
from corneafed.server.overview import endpoint_of, look
from corneafed.server.state import ServerState
from corneafed.server.waits import Waits

_POLL_SECONDS = 1.0
_MOST_RESTARTS = 20  # of one site; a step that always crashes it must not be replayed for ever


def run_current_job(state: ServerState, job: str) -> None:
    """Run the job until it finishes or fails, and store how it ended."""
    with exclusive_lock(state.job_lock, otherwise="Another job's process is still running."):
        if state.current_job() != job:  # it was stopped while this process started
            return
        store = JobStore(state)
        stored_job = store.get(job)
        try:
            if not stored_job.finished:
                result = _run_with_retries(state, stored_job)
                # Before the checkpoints go, so that a stop in between loses nothing.
                store.amend(job, finished=True, skipped=result.skipped)
        except (CorneafedError, OSError) as error:
            _fail(store, stored_job, error)
        else:
            stored_job.folder.release()
            store.end(job)


def _fail(store: JobStore, job: StoredJob, error: CorneafedError | OSError) -> None:
    cause, bad_input, invalid = str(error), isinstance(error, InputError), False
    if isinstance(error, OSError):
        cause = f"A file could not be written or read: {error}."
    with suppress(InputError):  # a proposal that is damaged can be restored
        invalid = bad_input and planned_sites(job.folder) is None
    if invalid:
        job.folder.release()
    store.end(job.id, stopped_by=cause, bad_input=bad_input, invalid=invalid)


def _run_with_retries(state: ServerState, stored_job: StoredJob) -> JobResult:
    if not os.access(stored_job.out, os.W_OK):
        raise CorneafedError(
            f"The server cannot write in {stored_job.out}. If it runs as a service that is kept "
            "out of other folders, run the job again with its results in the state folder."
        )
    progress = Activity(state.activity_file, _logging_to(state.step_log(stored_job.id)))
    job, restarts = stored_job.job(), Counter[str]()
    with (
        progress(f"Job of {stored_job.submitted}: {', '.join(stored_job.tasks)}", None),
        closing(Waits(state.awaited_file, progress)) as waits,
    ):
        while True:
            try:
                return _Attempt(state, stored_job, waits).run(job, Resources.default(progress))
            except RefusedError as error:
                if error.refusal is not Refusal.UNKNOWN_RUN:
                    raise
                restarts[error.site] += 1
                if restarts[error.site] >= _MOST_RESTARTS:
                    raise CorneafedError(
                        f"{error.site} has restarted {_MOST_RESTARTS} times during this job. It "
                        "may be running out of memory."
                    ) from error
                waits.pause(f"{error.site} has restarted; catching up")
            except SuperLinkLostError:
                waits.pause("Paused: waiting for the server to answer")
            time.sleep(_POLL_SECONDS)


def _logging_to(file: Path) -> Progress:
    @contextmanager
    def step(text: str, total: int | None) -> Iterator[Advance]:
        with suppress(OSError), file.open("ab") as log:
            log.write(f"{text}\n".encode(errors="replace"))
        yield lambda done: None

    return step


class _Attempt:
    """One Flower run of the job. A restart of a site needs a new attempt."""

    def __init__(self, state: ServerState, stored_job: StoredJob, waits: Waits) -> None:
        self._state = state
        self._waits = waits
        self._folder = stored_job.folder
        self._roster = stored_job.roster
        names = planned_sites(stored_job.folder)
        self._sites: dict[str, EnrolledSite] = {
            each.name: each for each in stored_job.members if names is None or each.name in names
        }
        self._last_poll = time.monotonic()

    def run(self, job: Job, resources: Resources) -> JobResult:
        def work(broadcast: Broadcast) -> JobResult:
            def watched(
                payload: bytes, sites: Collection[int] | None
            ) -> Iterator[tuple[int, bytes]]:
                self._last_poll = time.monotonic()
                return self._until_answered(broadcast(payload, sites))

            return run_job(
                watched,
                job,
                self._folder,
                resources,
                send_files=True,
                on_unapproved=self._waits.for_approval,
            )

        while blocked := self._blocked(self._sites):
            self._waits.for_replies((), blocked)
            time.sleep(_POLL_SECONDS)
        self._waits.for_replies((), {})
        keys = {site.node_key.encode(): name for name, site in self._sites.items()}
        with open_run(endpoint_of(self._state), lambda: None) as grid:
            site_names = wait_for_sites(grid, keys, lambda: self._while_waiting(self._sites))
            return coordinate(work, grid, site_names, self._while_waiting)

    def _until_answered(self, replies: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        yield from replies
        self._waits.for_replies((), {})

    def _while_waiting(self, awaited: Collection[str]) -> None:
        if time.monotonic() - self._last_poll > _POLL_SECONDS:
            self._waits.for_replies(awaited, self._blocked(awaited))

    def _blocked(self, awaited: Collection[str]) -> dict[str, str]:
        """Say what each site that cannot answer must do first. Raise if waiting cannot help."""
        self._last_poll = time.monotonic()
        presences, admitted = look(self._state), self._state.register().roster.members
        if presences.version != VERSION:
            raise CorneafedError(
                f"The server runs corneafed {presences.version}, and {VERSION} is now installed. "
                "Start the server again."
            )
        for name in awaited:
            if self._sites[name] not in admitted:
                raise CorneafedError(
                    f"{name} was revoked. A job's sites never change, so start a new job."
                )
        needs = {
            name: self._need(presences.sites.get(name, Presence())) for name in sorted(awaited)
        }
        return {name: need for name, need in needs.items() if need}

    def _need(self, site: Presence) -> str | None:
        if not site.online:
            return f"to connect ({site.why})" if site.why else "to connect"
        return "to confirm the roster" if site.roster < self._roster else None


if __name__ == "__main__":
    end_with_parent()
    run_current_job(ServerState(Path(sys.argv[1])), sys.argv[2])
