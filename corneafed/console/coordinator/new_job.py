"""Writing a job or loading its file, reading it over, and starting it."""

import secrets
from dataclasses import replace
from pathlib import Path

from starlette.responses import Response

from corneafed.client.approval_sheet import SheetSection, detail_answers
from corneafed.client.approval_summary import study_answers
from corneafed.common.errors import InputError
from corneafed.common.yaml_file import yaml_text
from corneafed.console.browsing import YAML, browse, typed_path
from corneafed.console.coordinator import job_form
from corneafed.console.coordinator.jobs import task_folders
from corneafed.console.documents import download
from corneafed.console.routing import ConsolePage
from corneafed.console.visit import Go, Page, Visit
from corneafed.server import jobs
from corneafed.server.job import Job, JobEntry, load_job, parse_job
from corneafed.server.run_folder import MODEL
from corneafed.server.state import ServerState
from corneafed.studies.protocol import TrainingStudy
from corneafed.studies.registry import installed, task_of

_KINDS = {"train": "Trains a model", "evaluate": "Tests a model", "describe": "Describes patients"}


def _show_form(visit: Visit) -> Page:
    state, earlier = ServerState.open(visit.folder.state), visit.text("form")
    titles = {job.id: job for job in jobs.list_jobs(state)}
    return Page(
        "coordinator/new_job.html",
        section="jobs",
        id=_new_id(),
        saved=job_form.saved_form(visit.folder, earlier) if earlier else None,
        tasks=installed().values(),
        sites=list(state.register().roster.by_name()),
        models={key: (titles[key.split()[0]], task) for key, (task, _) in _models(visit).items()},
        form=job_form,
    )


def _models(visit: Visit) -> dict[str, tuple[str, Path]]:
    """The models of finished jobs: the task and folder of each, by job and task."""
    return {
        f"{job.id} {task}": (task, folder / MODEL)
        for job in jobs.list_jobs(ServerState.open(visit.folder.state))
        for task, folder in task_folders(job).items()
        if job.state == "finished" and (folder / MODEL).is_dir()
    }


def _write(visit: Visit) -> Go:
    _parse_form(visit, visit.values)
    job_form.save_form(visit.folder, visit.text("id"), visit.values)
    return Go("review", form=visit.text("id"))


def _show_browser(visit: Visit) -> Page:
    listing = browse(visit.text("path"), YAML)
    return Page("coordinator/job_file.html", section="jobs", listing=listing)


def _show_review(visit: Visit) -> Page:
    form, file = visit.text("form"), visit.text("file")
    shared = {"section": "jobs", "form": form, "file": file}
    try:
        job = _job(visit)
    except InputError as error:
        return Page("coordinator/review.html", fault=str(error), **shared)
    details = job.entries[0].study.details
    sheet = [SheetSection("The job", detail_answers(details)), *map(_section, job.entries)]
    title = details.title or ", ".join(each.heading for each in sheet[1:])
    return Page(
        "coordinator/review.html",
        fault=None,
        title=title,
        sheet=sheet,
        id=form or _new_id(),
        **shared,
    )


def _section(entry: JobEntry) -> SheetSection:
    study = entry.study
    recipe = f", by the recipe {study.recipe_name}" if isinstance(study, TrainingStudy) else ""
    answers = {
        "What it does": (f"{_KINDS[study.kind]}{recipe}.",),
        **study_answers(study),
        "Hospitals": (", ".join(entry.sites or ["Every one that offers this task."]),),
        "Privacy": (
            f"Differential privacy, at {study.privacy}." if study.privacy else "Exact sums.",
        ),
    }
    return SheetSection(task_of(study).title, answers)


def _start(visit: Visit) -> Go:
    state, chosen = ServerState.open(visit.folder.state), job_form.job_id(visit.text("id"))
    return Go("job", id=jobs.submit(state, replace(_job(visit), id=chosen)).id)


def _download(visit: Visit) -> Response:
    text = yaml_text(job_form.job_content(_saved(visit), _models(visit)))
    return download("job.yaml", text.encode())


def _job(visit: Visit) -> Job:
    if visit.text("form"):
        return _parse_form(visit, _saved(visit))
    return load_job(typed_path(visit.text("file")))


def _saved(visit: Visit) -> job_form.Values:
    if (values := job_form.saved_form(visit.folder, visit.text("form"))) is None:
        raise InputError("That form is no longer there. Write the job again.")
    return values


def _parse_form(visit: Visit, values: job_form.Values) -> Job:
    content = job_form.job_content(values, _models(visit))
    return parse_job(content, source="This job", beside=visit.folder.state, seed=0)


def _new_id() -> str:
    return secrets.token_hex(8)


PAGES = (
    ConsolePage("new-job", ("coordinator",), _show_form, {"write": _write}),
    ConsolePage("job-file", ("coordinator",), _show_browser),
    ConsolePage("review", ("coordinator",), _show_review, {"start": _start}),
    ConsolePage("job.yaml", ("coordinator",), _download),
)
