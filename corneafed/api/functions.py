"""The Python equivalents of the commands that run on one machine."""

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
    is_document,
    job_from,
    site_from,
)
from corneafed.api.tables import Tables
from corneafed.client.local_evaluation import validate
from corneafed.client.site_file import SiteFile
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.common.path_names import distinct_name
from corneafed.common.progress import Progress, silent
from corneafed.common.resources import Resources
from corneafed.common.short_id import short_id
from corneafed.common.stored import now
from corneafed.data.exports.settings import ExportSettings
from corneafed.federation.dp.accounting import DELTA
from corneafed.federation.enrolment import LONGEST_NAME
from corneafed.inference.check.inspection import Inspection, inspect
from corneafed.inference.prediction import PredictionTable
from corneafed.report.comparison import MOST_RUNS, RunComparison
from corneafed.server.coordinator import JobResult
from corneafed.server.finished_runs import finished_runs
from corneafed.server.run_folder import MANUSCRIPT, REPORT, local_folder, new_run_folder
from corneafed.simulation.result import Simulation
from corneafed.simulation.simulate import SITES, SKEW, simulate_sites, simulate_split, site_file
from corneafed.studies.model_origin import ModelOrigin
from corneafed.studies.protocol import Study
from corneafed.studies.recipes import DEFAULT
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
            raise InputError(f"{_called(job)} has no task {task}.")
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


@checked
def simulate(
    task: Document,
    data: Data | Sequence[Data],
    out: Location,
    *,
    sites: int | None = None,
    skew: float | None = None,
    split_by: str | None = None,
    recipe: Document = DEFAULT,
    epsilon: float | None = None,
    delta: float | None = None,
    seed: int = 0,
    network: bool = False,
    mistakes: bool = False,
    pooled: bool = False,
    progress: Progress = silent,
) -> Simulation:
    """Split one export's patients over simulated sites, and train a model across them.

    Parameters
    ----------
    task : str, Path or dict
        "keratoconus", "esi", "staging", "progression" or "ulcer"; or a job file (`.yaml`) of one
        task, which states its own recipe and privacy.
    data : str, Path, dict or DataFrame, or a sequence of them
        As in `corneafed.check`. Several are not split: each is a site, named after its path or
        else numbered.
    out : str or Path
        A new folder for the report, the metrics, the manuscript and the model.
    sites : int, default=4
        The number of sites, from 1 to 200.
    skew : float, default=0.5
        The Dirichlet concentration of the split. Lower values make the sites more uneven.
    split_by : str, optional
        A column of the sheet. Each of its values is a site, in place of a random split.
    recipe : str, Path or dict, default="fast"
        One of the task's recipes ("fast", "finetune" or "paper"), a recipe file, or its keys.
    epsilon : float, optional
        The whole run's ε, for differential privacy per patient. By default the run is exact.
    delta : float, optional
        The whole run's δ, 1e-5 by default. It needs `epsilon`.
    seed : int, default=0
        Fixes the split and the folds.
    network : bool, default=False
        Run the coordinator and each site as separate Flower processes, with TLS on loopback.
    mistakes : bool, default=False
        List misclassified cases by id, with heat maps, in reports in a folder beside `out`.
    pooled : bool, default=False
        Also train on the pooled data if the recipe has rounds, which about doubles the time. An
        exact run of `fast` always does, and a private run never.
    progress : callable, optional
        Called as `progress(description, total)` at each step. It returns a context manager that
        yields `advance(count)`. By default nothing is shown.

    Returns
    -------
    Simulation
        `results[0]` is the `TaskResult` that `out/metrics.json` holds. `predictions()` and
        `features()` give each case's.

    Raises
    ------
    InputError
        If an argument, the recipe or the export is invalid, `out` is already in use, or there
        are too few patients to train on.
    CorneafedError
        If the run fails for another reason, such as a site's refusal.

    Examples
    --------
    >>> (result,) = corneafed.simulate("keratoconus", "export", "run", sites=3).results
    >>> result.flow.patients
    """
    given = list(data) if isinstance(data, Sequence) and not isinstance(data, str) else [data]
    at_random = sites is not None or skew is not None
    if not given or sum((at_random, split_by is not None, len(given) > 1)) > 1:
        raise InputError(
            "Make the sites in one way: one --data with --sites and --skew, one --data with "
            "--split-by, or a --data for each site."
        )
    if epsilon is None and delta is not None:
        raise InputError("A δ means nothing without an ε: give --epsilon too.")
    if from_file := is_document(task):
        if epsilon is not None or recipe != DEFAULT:
            raise InputError(
                f"{_called(task)} states its own `privacy` and `recipe`; change them there."
            )
        if len((job := job_from(task, seed=seed)).entries) > 1:
            raise InputError(
                f"{_called(task)} has several tasks, so it needs a --site for each site."
            )
    else:
        budget = {"epsilon": epsilon, "delta": DELTA if delta is None else delta}
        entry = {
            "privacy": None if epsilon is None else budget,
            "tasks": {str(task): {"recipe": recipe}},
        }
        job = job_from(entry, seed=seed, source="The command")
    study = job.entries[0].study
    with Tables() as tables:
        exports = [export_settings(study.task, each, tables) for each in given]
        if len(exports) > 1:
            return simulate_sites(
                job,
                _one_site_each(given, exports, study),
                Path(out),
                network=network,
                mistakes=mistakes,
                pooled=pooled,
                progress=progress,
            )
        return simulate_split(
            job,
            exports[0],
            Path(out),
            sites=SITES if sites is None else sites,
            skew=SKEW if skew is None else skew,
            column=split_by,
            strict=not from_file,  # the settings may be for another job
            network=network,
            mistakes=mistakes,
            pooled=pooled,
            progress=progress,
        )


def _called(job: Document) -> str:
    return str(job) if isinstance(job, Location) else "The job"


def _one_site_each(
    given: Sequence[Data], exports: Sequence[ExportSettings], study: Study
) -> list[SiteFile]:
    sheets = {(each.export.resolve(), each.sheet, each.worksheet) for each in exports}
    tables = [id(each) for each in given if not isinstance(each, Location)]
    if len(sheets) < len(exports) or len(set(tables)) < len(tables):
        raise InputError("Two of the --data are the same export; each site needs its own.")
    paths = [Path(each).resolve() for each in given if isinstance(each, Location)]
    names = [distinct_name(path, paths)[-LONGEST_NAME:] for path in paths]
    if tables:
        names = [f"Site {number}" for number in range(1, len(given) + 1)]
    return [site_file(name, each, study) for name, each in zip(names, exports, strict=True)]


@checked
def simulate_job(
    job: Document,
    sites: Sequence[Document],
    out: Location,
    *,
    seed: int = 0,
    network: bool = False,
    mistakes: bool = False,
    pooled: bool = False,
    progress: Progress = silent,
) -> Simulation:
    """Run a job file on this machine, over sites that each have their own exports.

    Parameters
    ----------
    job : str, Path or dict
        A job file. It names the tasks, their recipes and the privacy budget.
    sites : sequence of str, Path or dict
        One site file for each site. The sites' names must differ.
    out : str or Path
        A new folder for the results. A job of several tasks gets a subfolder for each.
    seed : int, default=0
        Fixes the folds.
    network : bool, default=False
        Run the coordinator and each site as separate Flower processes, with TLS on loopback.
    mistakes : bool, default=False
        List misclassified cases by id, with heat maps, in reports in a folder beside `out`.
    pooled : bool, default=False
        Also train on the pooled data if the recipe has rounds, which about doubles the time. An
        exact run of `fast` always does, and a private run never.
    progress : callable, optional
        Called as `progress(description, total)` at each step. It returns a context manager that
        yields `advance(count)`. By default nothing is shown.

    Returns
    -------
    Simulation
        `results` has a `TaskResult` for each task that ran. `skipped` says what did not, and why.

    Raises
    ------
    InputError
        If the job, a site file or an export is invalid, or `out` is already in use.
    CorneafedError
        If the job fails for another reason, such as a site's policy refusing it.

    Examples
    --------
    >>> corneafed.simulate_job("job.yaml", ["a.yaml", "b.yaml", "c.yaml"], "run").results
    """
    if not sites:
        raise InputError("A job needs at least one site.")
    with Tables() as tables:
        files = [site_from(each, tables, f"Site {n}") for n, each in enumerate(sites, start=1)]
        return simulate_sites(
            job_from(job, seed=seed),
            files,
            Path(out),
            network=network,
            mistakes=mistakes,
            pooled=pooled,
            progress=progress,
        )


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
