"""Runs a job to completion over real sites, which may disconnect and restart.

A lost message is sent again by the ServerApp. If a site or the server has restarted, the job is
replayed: finished tasks are skipped, training goes on from its checkpoint, and sites give the same
answers again. No site is ever dropped.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from corneafed.common.activity import Activity, ProgressMirror, Step
from corneafed.common.errors import CorneafedError, InputError
from corneafed.common.folders import exclusive_lock, is_held
from corneafed.common.progress import Progress
from corneafed.common.resources import Resources
from corneafed.common.version import VERSION
from corneafed.federation.enrolment import EnrolledSite, Presence, Presences
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.transport import Broadcast, SuperLinkLostError
from corneafed.flower.endpoint import Endpoint
from corneafed.flower.runs import open_run, presence, wait_for_sites
from corneafed.server.app import coordinate
from corneafed.server.coordinator import JobResult, run_job
from corneafed.server.job import Job
from corneafed.server.job_plan import planned_sites
from corneafed.server.job_store import JobStore, StoredJob
from corneafed.server.state import ServerState

_POLL_SECONDS = 1.0
_MOST_RESTARTS = 20  # of one site; a step that always crashes it must not be replayed for ever


def start_job(state: ServerState, job: Job, out: Path, progress: Progress) -> JobResult:
    """Store a new job and run it, writing its results to `out`."""
    with _only_job(state):
        return _finish(state, JobStore(state).add(job, out), progress)


def resume_job(state: ServerState, out: Path | None, progress: Progress) -> tuple[JobResult, Path]:
    """Resume the unfinished job in `out`, or the only one. Return its result and its folder."""
    with _only_job(state):
        stored_job = JobStore(state).unfinished(out)
        return _finish(state, stored_job, progress), stored_job.out


def look(state: ServerState) -> Presences:
    """Ask the running server for its version, and for the connection state of each site."""
    return presence(_endpoint(state))


def _endpoint(state: ServerState) -> Endpoint:
    def stopped() -> None:
        if not is_held(state.server_lock):
            raise SuperLinkLostError(
                "The server is not running. `corneafed server start` starts it."
            )

    stopped()  # a killed server leaves its file behind
    return Endpoint.wait_for(state.endpoint_file, stopped)


@contextmanager
def _only_job(state: ServerState) -> Iterator[None]:
    with exclusive_lock(
        state.job_lock, otherwise="A job is running, and sites take one at a time."
    ):
        look(state)
        yield


def _finish(state: ServerState, stored_job: StoredJob, progress: Progress) -> JobResult:
    store, folder = JobStore(state), stored_job.folder
    activity = Activity(state.activity_file, progress)
    try:
        with activity(f"Job of {stored_job.submitted}: {', '.join(stored_job.tasks)}", None):
            result = _run_with_retries(state, stored_job, activity)
    except (CorneafedError, OSError) as error:
        if isinstance(error, InputError) and planned_sites(folder) is None:
            store.forget(stored_job)  # the job itself is wrong, and no site has seen it
            folder.release()
            raise
        cause = str(error)
        if isinstance(error, OSError):
            cause = f"A file could not be written or read: {error}."
        with suppress(OSError):
            store.save(stored_job.model_copy(update={"stopped_by": cause}))
        kind = InputError if isinstance(error, InputError) else CorneafedError
        raise kind(
            f"{cause}\nFinished work is kept in {folder.path}. If the cause can be put right, "
            "`corneafed server resume` goes on from there."
        ) from error
    store.save(stored_job.model_copy(update={"finished": True, "stopped_by": None}))
    folder.release()
    return result


def _run_with_retries(state: ServerState, stored_job: StoredJob, progress: Progress) -> JobResult:
    job, resources = stored_job.job(), Resources.default(progress)

    def work(broadcast: Broadcast) -> JobResult:
        return run_job(broadcast, job, stored_job.folder, resources, send_files=True)

    restarts: Counter[str] = Counter()
    with closing(ProgressMirror(progress)) as pause:
        while True:
            try:
                return _Attempt(state, stored_job, pause).run(work)
            except RefusedError as error:
                if error.refusal is not Refusal.UNKNOWN_RUN:
                    raise
                restarts[error.site] += 1
                if restarts[error.site] >= _MOST_RESTARTS:
                    raise CorneafedError(
                        f"{error.site} has restarted {_MOST_RESTARTS} times during this job. It "
                        "may be running out of memory."
                    ) from error
                pause.show([Step(text=f"{error.site} has restarted; catching up")])
            except SuperLinkLostError:
                pause.show([Step(text="Paused: waiting for the server to start again")])
            time.sleep(_POLL_SECONDS)


class _Attempt:
    """One Flower run of the job. A restart of a site or of the server needs a new attempt."""

    def __init__(self, state: ServerState, stored_job: StoredJob, pause: ProgressMirror) -> None:
        self._state = state
        self._pause = pause
        self._roster = stored_job.roster
        names = planned_sites(stored_job.folder)
        self._sites: dict[str, EnrolledSite] = {
            each.name: each for each in stored_job.members if names is None or each.name in names
        }
        self._last_poll = time.monotonic()

    def run(self, work: Callable[[Broadcast], JobResult]) -> JobResult:
        while self._pause_reasons(self._sites):
            time.sleep(_POLL_SECONDS)
        keys = {site.node_key.encode(): name for name, site in self._sites.items()}
        with open_run(_endpoint(self._state), lambda: None) as grid:
            site_names = wait_for_sites(grid, keys, lambda: self._while_waiting(self._sites))
            return coordinate(work, grid, site_names, self._while_waiting)

    def _while_waiting(self, awaited: Collection[str]) -> None:
        if time.monotonic() - self._last_poll > _POLL_SECONDS:
            self._pause_reasons(awaited)

    def _pause_reasons(self, awaited: Collection[str]) -> list[Step]:
        """Show and return the reasons for a pause. Raise if waiting cannot help."""
        self._last_poll = time.monotonic()
        presences, admitted = look(self._state), self._state.register().roster.members
        if presences.version != VERSION:
            raise CorneafedError(
                f"The server runs corneafed {presences.version}, and this command is {VERSION}. "
                "Start the server again."
            )
        for name in awaited:
            if self._sites[name] not in admitted:
                raise CorneafedError(
                    f"{name} was revoked. A job's sites never change, so start a new job."
                )
        needs = (
            (name, self._awaited_action(presences.sites.get(name, Presence())))
            for name in sorted(awaited)
        )
        steps = [Step(text=f"Paused: waiting for {name} to {need}") for name, need in needs if need]
        self._pause.show(steps)
        return steps

    def _awaited_action(self, site: Presence) -> str | None:
        if not site.online:
            return f"connect ({site.why})" if site.why else "connect"
        return "confirm the roster" if site.roster < self._roster else None
