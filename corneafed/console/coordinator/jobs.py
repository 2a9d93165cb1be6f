"""The list of jobs, and one job: its progress while it runs, and then its results."""

from dataclasses import dataclass
from pathlib import Path

from starlette.responses import Response

from corneafed.common.errors import CorneafedError
from corneafed.console.coordinator.job_form import saved_form
from corneafed.console.documents import document
from corneafed.console.routing import ConsolePage
from corneafed.console.viewing import open_viewer
from corneafed.console.visit import Go, Page, Visit
from corneafed.evaluation.results import TaskResult
from corneafed.report.headline import opening, remarks
from corneafed.server import jobs
from corneafed.server.overview import overview
from corneafed.server.run_folder import MODEL, REPORT
from corneafed.server.state import ServerState


@dataclass(frozen=True)
class _Outcome:
    result: TaskResult
    has_model: bool


def task_folders(job: jobs.JobStatus) -> dict[str, Path]:
    """Where each task of a job has its report and model."""
    return {task: job.out / task if len(job.tasks) > 1 else job.out for task in job.tasks}


def _show_all(visit: Visit) -> Page:
    state = ServerState.open(visit.folder.state)
    listed = jobs.list_jobs(state)
    return Page(
        "coordinator/jobs.html",
        server=overview(state),
        service=visit.service,
        jobs=listed,
        running=[jobs.watch(state, each.id) for each in listed if each.state == "running"],
    )


def _show(visit: Visit) -> Page:
    state, job = ServerState.open(visit.folder.state), _job(visit)
    outcomes, skipped, unreadable = [], [], None
    if job.state == "finished":
        try:
            result, folders = jobs.result(state, job.id), task_folders(job)
            outcomes = [_Outcome(r, (folders[r.task] / MODEL).is_dir()) for r in result.results]
            skipped = list(result.skipped)
        except (CorneafedError, OSError) as error:
            unreadable = str(error)
    return Page(
        "coordinator/job.html",
        section="jobs",
        job=job,
        server=overview(state),
        service=visit.service,
        outcomes=outcomes,
        skipped=skipped,
        unreadable=unreadable,
        opening=opening,
        remarks=remarks,
        has_form=saved_form(visit.folder, job.id) is not None,
    )


def _report(visit: Visit) -> Response:
    job = _job(visit)
    return document(task_folders(job).get(visit.text("task"), job.out) / REPORT)


def _model(visit: Visit) -> Page:
    job = _job(visit)
    folder = task_folders(job).get(visit.text("task"))
    return open_viewer(visit, folder and folder / MODEL, title=job.title)


def _stop(visit: Visit) -> Go:
    return Go("job", id=jobs.stop(ServerState.open(visit.folder.state), visit.text("id")).id)


def _resume(visit: Visit) -> Go:
    return Go("job", id=jobs.resume(ServerState.open(visit.folder.state), visit.text("id")).id)


def _job(visit: Visit) -> jobs.JobStatus:
    return jobs.watch(ServerState.open(visit.folder.state), visit.text("id"))


PAGES = (
    ConsolePage("jobs", ("coordinator",), _show_all),
    ConsolePage("job", ("coordinator",), _show, {"stop": _stop, "resume": _resume}),
    ConsolePage("job-report", ("coordinator",), _report),
    ConsolePage("job-model", ("coordinator",), _model),
)
