"""Using finished runs and their models, from Python."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from corneafed.api.arguments import checked
from corneafed.api.loaded_model import LoadedModel
from corneafed.api.locations import (
    Data,
    Document,
    Location,
    export_settings,
)
from corneafed.api.tables import Tables
from corneafed.client.local_evaluation import validate
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.common.progress import Progress, silent
from corneafed.common.resources import Resources
from corneafed.common.short_id import short_id
from corneafed.common.stored import now
from corneafed.inference.prediction import PredictionTable
from corneafed.report.comparison import MOST_RUNS, RunComparison
from corneafed.server.coordinator import JobResult
from corneafed.server.finished_runs import finished_runs
from corneafed.server.run_folder import MANUSCRIPT, REPORT, local_folder, new_run_folder
from corneafed.studies.model_origin import ModelOrigin


@checked
def evaluate(
    model: Location,
    data: Data,
    out: Location,
    *,
    state: Location | None = None,
    mistakes: bool = False,
    progress: Progress = silent,
) -> JobResult:
    """Score a saved model on a labelled export. Nothing is fitted, or sent anywhere.

    Parameters
    ----------
    model : str or Path
        A run's folder, or the `model` folder inside it.
    data : str, Path, dict or DataFrame
        As in `corneafed.check`.
    out : str or Path
        A new folder for the report and the metrics.
    state : str or Path, optional
        This site's state folder. Patients that it records as having trained the model are
        left out.
    mistakes : bool, default=False
        List misclassified cases by id, with heat maps, in reports in a folder beside `out`.
    progress : callable, optional
        Called as `progress(description, total)` at each step. It returns a context manager that
        yields `advance(count)`. By default nothing is shown.

    Returns
    -------
    JobResult
        `results[0]` is the `TaskResult` that `out/metrics.json` holds.

    Raises
    ------
    InputError
        If the model or the export is invalid, `out` is already in use, or no case has both a
        label and an input that the model reads.

    Examples
    --------
    >>> corneafed.evaluate("run", "new-patients", "validation").results[0].targets
    """
    loaded, resources = load(model), Resources.default(progress)
    origin = str(ModelOrigin.load(loaded.folder))
    site = SiteState.open(Path(state)) if state else None
    with Tables() as tables, new_run_folder(Path(out), several=False) as folder:
        settings = export_settings(loaded.task.name, data, tables)
        page = local_folder(folder.path) / f"{loaded.task.name}.html" if mistakes else None
        result = validate(loaded.folder, settings, resources, state=site, mistakes=page)
        label = {"job_id": short_id(secrets.token_hex()), "date": now().split()[0], "job_tasks": 1}
        notes = tuple(filter(None, (*result.notes, origin)))
        result = result.model_copy(update=label | {"notes": notes})
        folder.save(None, result, weights=resources.weights)
    return JobResult((result,), ())


@checked
def compare(runs: Location | Sequence[Location], out: Location) -> RunComparison:
    """Put finished runs side by side, such as those of several recipes, values of ε or versions.

    Only each run's `metrics.json` is read, which may be from any release.

    Parameters
    ----------
    runs : sequence of str or Path
        From 2 to 40 folders, each of a run or of a job with several tasks.
    out : str or Path
        A new folder for `report.html`, and for its tables and figures in `manuscript`.

    Returns
    -------
    RunComparison
        `targets` has an entry for each target that two or more runs scored. Its `figures` are by
        run and name, and its `obstacles` and `cautions` say why comparing them may be unfair.

    Raises
    ------
    InputError
        If a folder is not a finished run, no two runs scored the same target, or `out` is already
        in use.

    Examples
    --------
    >>> (diagnosis,) = corneafed.compare(["exact", "private"], "comparison").targets
    >>> diagnosis.figures["private"]["AUC"].estimate
    """
    folders = [runs] if isinstance(runs, Location) else runs[: MOST_RUNS + 1]
    found = finished_runs(list(map(Path, folders)))
    if not 2 <= len({name for name, _ in found}) <= MOST_RUNS:
        raise InputError(f"Name from 2 to {MOST_RUNS} runs to compare.")
    comparison = RunComparison.of(found)
    exact = any(run.privacy is None for _, run in found)
    with new_run_folder(Path(out), several=False, exact=exact) as folder:
        comparison.save(folder.path / REPORT, folder.path / MANUSCRIPT)
    return comparison


@checked
def load(model: Location, *, site: Document | None = None) -> LoadedModel:
    """Load a saved model once, to apply it many times.

    Parameters
    ----------
    model : str or Path
        A run's folder, or the `model` folder inside it.
    site : str, Path or dict, optional
        A site file whose device settings, such as colour scales, `examine` and `viewer` use.

    Returns
    -------
    LoadedModel

    Raises
    ------
    InputError
        If the model is missing, damaged or in a newer format, or `site` is not a site file with
        an export for the model's task.

    Examples
    --------
    >>> corneafed.load("run").examine({"sagittal": "map.png", "kmax": 52.1}).row["diagnosis"]
    """
    return LoadedModel(model, site=site)


@checked
def predict(model: Location, data: Data, *, progress: Progress = silent) -> PredictionTable:
    """Apply a saved model to every case of an export, which needs no labels.

    Parameters
    ----------
    model : str or Path
        A run's folder, or the `model` folder inside it.
    data : str, Path, dict or DataFrame
        As in `corneafed.check`.
    progress : callable, optional
        Called as `progress(description, total)` at each step. It returns a context manager that
        yields `advance(count)`. By default nothing is shown.

    Returns
    -------
    PredictionTable
        `rows` holds what `corneafed predict` writes to its CSV file.

    Raises
    ------
    InputError
        If the model cannot be loaded, or the export has problems. `check` lists them all.

    Examples
    --------
    >>> corneafed.predict("run", "export").rows[0]["diagnosis"]
    """
    return load(model).predict(data, progress=progress)
