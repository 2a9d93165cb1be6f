"""Submits, stops, resumes and watches jobs. The server runs them, so no call here has to last."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from corneafed.common.activity import Step, read_activity
from corneafed.common.errors import CorneafedError, InputError
from corneafed.common.files import delete_file
from corneafed.common.folders import is_held
from corneafed.common.version import VERSION
from corneafed.evaluation.results import Curves
from corneafed.learners.gradient.curves import curves_so_far
from corneafed.server.coordinator import JobResult
from corneafed.server.job import Job
from corneafed.server.job_store import JobStore, StoredJob
from corneafed.server.overview import look
from corneafed.server.state import ServerState
from corneafed.server.waits import read_awaited

JobState = Literal["running", "stopped", "failed", "invalid", "finished"]

_STOPPING_SECONDS = 10


@dataclass(frozen=True)
class JobStatus:
    """A job at one moment. An invalid one could not be planned, and no site has seen it."""

    id: str
    title: str
    submitted: str
    out: Path
    tasks: tuple[str, ...]
    sites: tuple[str, ...]
    state: JobState
    cause: str | None  # why it failed, or is invalid
    bad_input: bool  # whether that cause is a wrong file or setting of the coordinator's
    resumable: bool
    steps: tuple[Step, ...] = ()
    awaited: dict[str, str] = field(default_factory=dict)  # by site, such as "to connect"
    curves: dict[str, Curves] = field(default_factory=dict)  # by task, until the job finishes


def submit(state: ServerState, job: Job, out: Path | None = None) -> JobStatus:
    """Hand a job to the running server. Its results go to `out`, or else into the state folder.

    A job that was submitted before, by its id, is not started again.
    """
    store = JobStore(state)
    with store.editing():
        if not store.has(job.id):
            _require_free_server(state)
            _hand_over(state, store.add(job, out).id)
    return watch(state, job.id)


def stop(state: ServerState, job: str) -> JobStatus:
    """Stop a job if it is running. Its finished tasks and rounds are kept, for `resume`."""
    with JobStore(state).editing():
        if running := state.current_job() == job:
            state.set_current_job(None)
    deadline = time.monotonic() + _STOPPING_SECONDS
    while running and is_held(state.job_lock) and time.monotonic() < deadline:
        time.sleep(0.05)
    if running and (stored_job := JobStore(state).get(job)).finished:
        stored_job.folder.release()  # it may have been stopped just before it could
    return watch(state, job)


def resume(state: ServerState, job: str) -> JobStatus:
    """Have the server go on with a job, unless it is running or finished."""
    store = JobStore(state)
    with store.editing():
        stored_job = store.get(job)
        if not (stored_job.finished or state.current_job() == job):
            if not stored_job.resumable:
                raise InputError(f"{stored_job.out} no longer holds this job, so start a new one.")
            _require_free_server(state)
            store.save(stored_job.model_copy(update={"stopped_by": None, "bad_input": False}))
            _hand_over(state, job)
    return watch(state, job)


def watch(state: ServerState, job: str) -> JobStatus:
    """Return a job's state, with its progress, the sites that it awaits, and its curves."""
    current = state.current_job()  # first: a job's record is final once it is not the current one
    stored_job = JobStore(state).get(job)
    status = _status(stored_job, current)
    curves = {task: curves_so_far(stored_job.folder.checkpoints(task)) for task in status.tasks}
    status = replace(status, curves={task: each for task, each in curves.items() if each})
    if status.state != "running":
        return status
    if is_held(state.job_lock):
        steps, awaited = read_activity(state.activity_file), read_awaited(state.awaited_file)
        return replace(status, steps=steps, awaited=awaited)
    if is_held(state.server_lock):
        return status
    return replace(status, steps=(Step(text="Paused: waiting for the server to start again"),))


def list_jobs(state: ServerState) -> list[JobStatus]:
    """List every job, newest first, without the details that `watch` adds."""
    current = state.current_job()
    return [_status(each, current) for each in reversed(JobStore(state).all())]


def result(state: ServerState, job: str) -> JobResult:
    """Read a finished job's results from its folder."""
    stored_job = JobStore(state).get(job)
    if not stored_job.finished:
        raise InputError("That job has not finished.")
    if not (results := tuple(filter(None, map(stored_job.folder.saved, stored_job.tasks)))):
        raise InputError(f"{stored_job.out} no longer holds this job's results.")
    return JobResult(results, stored_job.skipped)


def _require_free_server(state: ServerState) -> None:
    if (version := look(state).version) != VERSION:
        raise CorneafedError(
            f"The server runs corneafed {version}, and this is {VERSION}. Start the server again."
        )
    if state.current_job():
        raise CorneafedError("A job is running, and sites take one at a time. Wait, or stop it.")


def _hand_over(state: ServerState, job: str) -> None:
    for stale in (state.activity_file, state.awaited_file):
        delete_file(stale)
    state.set_current_job(job)


def _status(job: StoredJob, current: str | None) -> JobStatus:
    state: JobState = "failed" if job.stopped_by else "stopped"
    if job.id == current:
        state = "running"
    elif job.finished or job.invalid:
        state = "finished" if job.finished else "invalid"
    return JobStatus(
        id=job.id,
        title=job.title or ", ".join(job.tasks),
        submitted=job.submitted,
        out=job.out,
        tasks=job.tasks,
        sites=tuple(member.name for member in job.members),
        state=state,
        cause=job.stopped_by if state in ("failed", "invalid") else None,
        bad_input=job.bad_input,
        resumable=state != "running" and job.resumable,
    )
