"""Checking an export, from Python."""

from corneafed.api.arguments import checked
from corneafed.api.locations import (
    Data,
    Document,
    export_settings,
    job_from,
    name_of_job,
)
from corneafed.api.tables import Tables
from corneafed.common.errors import InputError
from corneafed.common.progress import Progress, silent
from corneafed.common.resources import Resources
from corneafed.inference.check.inspection import Inspection, inspect
from corneafed.studies.registry import task_named, task_of


@checked
def check(
    task: str,
    data: Data,
    *,
    job: Document | None = None,
    labelled: bool = True,
    progress: Progress = silent,
) -> Inspection:
    """Read a whole export, and report what it holds and what is wrong with it.

    Every image is opened. Nothing is sent anywhere, and the export is not changed.

    Parameters
    ----------
    task : str
        "keratoconus", "esi", "staging", "progression", "ulcer", or a plug-in's task.
    data : str, Path, dict or DataFrame
        An export; a site file (`.yaml`) that describes one, or its keys; the keys of one export in
        it, whose `sheet` may be a DataFrame; or a DataFrame that names no files.
    job : str, Path or dict, optional
        A job file, for its classes, rules, inputs and `include`. It may declare the task.
    labelled : bool, default=True
        If False, read the export as `predict` does, without patient ids or labels.
    progress : callable, optional
        Called as `progress(description, total)` at each step. It returns a context manager that
        yields `advance(count)`. By default nothing is shown.

    Returns
    -------
    Inspection
        Counts, previews and findings. Bad rows are listed in `export.problems`, not raised.

    Raises
    ------
    InputError
        If the task is unknown or not in `job`, or the export, site file or job cannot be read.

    Examples
    --------
    >>> for problem in corneafed.check("keratoconus", "export").export.problems:
    ...     print(problem)
    """
    if job is not None:
        studies = {each.study.task: each.study for each in job_from(job).entries}
        if task not in studies:
            raise InputError(f"{name_of_job(job)} has no task {task}.")
        study = studies[task]
        definition, targets, rules, include = (
            task_of(study),
            study.targets,
            study.rules,
            study.include,
        )
    else:
        definition = task_named(task)
        targets, rules, include = definition.targets, definition.rules(), None
    with Tables() as tables:
        return inspect(
            definition,
            export_settings(task, data, tables),
            targets=targets,
            rules=rules,
            training=labelled,
            strict=job is None,
            include=include,
            resources=Resources.default(progress),
        )
