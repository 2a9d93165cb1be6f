"""The Python equivalents of the commands that run on one machine."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from corneafed.api.loaded_model import LoadedModel
from corneafed.api.locations import SITE_FILE_SUFFIXES, Location, export_settings
from corneafed.client.local_evaluation import validate
from corneafed.client.site_file import load_site_file
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.common.path_names import distinct_name
from corneafed.common.progress import Progress, silent
from corneafed.common.resources import Resources
from corneafed.common.short_id import short_id
from corneafed.common.stored import now
from corneafed.federation.dp.accounting import DELTA
from corneafed.federation.enrolment import LONGEST_NAME
from corneafed.inference.check.inspection import Inspection, inspect
from corneafed.inference.prediction import PredictionTable
from corneafed.report.comparison import MOST_RUNS, RunComparison
from corneafed.server.coordinator import JobResult
from corneafed.server.finished_runs import finished_runs
from corneafed.server.job import load_job, parse_job
from corneafed.server.run_folder import MANUSCRIPT, REPORT, local_folder, new_run_folder
from corneafed.simulation.simulate import SITES, SKEW, simulate_sites, simulate_split, site_file
from corneafed.studies.model_origin import ModelOrigin
from corneafed.studies.recipes import DEFAULT
from corneafed.studies.registry import task_named, task_of


def _several(given: Location | Sequence[Location]) -> list[Path]:
    return [Path(given)] if isinstance(given, Location) else [Path(each) for each in given]


def check(
    task: str,
    data: Location,
    *,
    job: Location | None = None,
    labelled: bool = True,
    progress: Progress = silent,
) -> Inspection:
    """Read a whole export, and report what it holds and what is wrong with it.

    Every image is opened. Nothing is sent anywhere, and the export is not changed.

    Parameters
    ----------
    task : str
        "keratoconus", "esi", "staging", "progression" or "ulcer".
    data : str or Path
        An export, or a site file (`.yaml`) that describes one.
    job : str or Path, optional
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
    if job:
        studies = {each.study.task: each.study for each in load_job(Path(job)).entries}
        if task not in studies:
            raise InputError(f"{job} has no task {task}.")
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
    settings = export_settings(task, data)
    return inspect(
        definition,
        settings,
        targets=targets,
        rules=rules,
        training=labelled,
        strict=not job,
        include=include,
        resources=Resources.default(progress),
    )


def simulate(
    task: Location,
    data: Location | Sequence[Location],
    out: Location,
    *,
    sites: int | None = None,
    skew: float | None = None,
    split_by: str | None = None,
    recipe: Location = DEFAULT,
    epsilon: float | None = None,
    delta: float | None = None,
    seed: int = 0,
    network: bool = False,
    mistakes: bool = False,
    pooled: bool = False,
    progress: Progress = silent,
) -> JobResult:
    """Split one export's patients over simulated sites, and train a model across them.

    Parameters
    ----------
    task : str or Path
        "keratoconus", "esi", "staging", "progression" or "ulcer"; or a job file (`.yaml`) of one
        task, which states its own recipe and privacy.
    data : str or Path, or a sequence of them
        An export, or a site file (`.yaml`) that describes one. Several are not split: each is a
        site, named after its path.
    out : str or Path
        A new folder for the report, the metrics, the manuscript and the model.
    sites : int, default=4
        The number of sites, from 1 to 200.
    skew : float, default=0.5
        The Dirichlet concentration of the split. Lower values make the sites more uneven.
    split_by : str, optional
        A column of the sheet. Each of its values is a site, in place of a random split.
    recipe : str or Path, default="fast"
        One of the task's recipes ("fast", "finetune" or "paper"), or a recipe file.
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
    JobResult
        `results[0]` is the `TaskResult` that `out/metrics.json` holds.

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
    paths = _several(data)
    at_random = sites is not None or skew is not None
    if not paths or sum((at_random, split_by is not None, len(paths) > 1)) > 1:
        raise InputError(
            "Make the sites in one way: one --data with --sites and --skew, one --data with "
            "--split-by, or a --data for each site."
        )
    if epsilon is None and delta is not None:
        raise InputError("A δ means nothing without an ε: give --epsilon too.")
    if from_file := Path(task).suffix.lower() in SITE_FILE_SUFFIXES:
        if epsilon is not None or recipe != DEFAULT:
            raise InputError(f"{task} states its own `privacy` and `recipe`; change them there.")
        if len((job := load_job(Path(task), seed=seed)).entries) > 1:
            raise InputError(f"{task} has several tasks, so it needs a --site for each site.")
    else:
        budget = {"epsilon": epsilon, "delta": DELTA if delta is None else delta}
        entry = {
            "privacy": "none" if epsilon is None else budget,
            "tasks": {str(task): {"recipe": str(recipe)}},
        }
        job = parse_job(entry, source="The command", beside=Path(), seed=seed)
    exports = {path.resolve(): export_settings(job.entries[0].study.task, path) for path in paths}
    sheets = {(each.export.resolve(), each.sheet, each.worksheet) for each in exports.values()}
    if len(sheets) < len(paths):
        raise InputError("Two of the --data are the same export; each site needs its own.")
    if len(exports) > 1:
        files = [
            site_file(distinct_name(path, exports)[-LONGEST_NAME:], settings, job.entries[0].study)
            for path, settings in exports.items()
        ]
        return simulate_sites(
            job,
            files,
            Path(out),
            network=network,
            mistakes=mistakes,
            pooled=pooled,
            progress=progress,
        )
    return simulate_split(
        job,
        exports[paths[0].resolve()],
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


def simulate_job(
    job: Location,
    sites: Sequence[Location],
    out: Location,
    *,
    seed: int = 0,
    network: bool = False,
    mistakes: bool = False,
    pooled: bool = False,
    progress: Progress = silent,
) -> JobResult:
    """Run a job file on this machine, over sites that each have their own exports.

    Parameters
    ----------
    job : str or Path
        A job file. It names the tasks, their recipes and the privacy budget.
    sites : sequence of str or Path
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
    JobResult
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
    site_files = [load_site_file(Path(site)) for site in sites]
    return simulate_sites(
        load_job(Path(job), seed=seed),
        site_files,
        Path(out),
        network=network,
        mistakes=mistakes,
        pooled=pooled,
        progress=progress,
    )


def evaluate(
    model: Location,
    data: Location,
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
    data : str or Path
        An export, or a site file (`.yaml`) that describes one.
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
    settings = export_settings(loaded.task.name, data)
    origin = str(ModelOrigin.load(loaded.folder))
    site = SiteState.open(Path(state)) if state else None
    with new_run_folder(Path(out), several=False) as folder:
        page = local_folder(folder.path) / f"{loaded.task.name}.html" if mistakes else None
        result = validate(loaded.folder, settings, resources, state=site, mistakes=page)
        label = {"job_id": short_id(secrets.token_hex()), "date": now().split()[0], "job_tasks": 1}
        notes = tuple(filter(None, (*result.notes, origin)))
        result = result.model_copy(update=label | {"notes": notes})
        folder.save(None, result, weights=resources.weights)
    return JobResult((result,), ())


def compare(runs: Sequence[Location], out: Location) -> RunComparison:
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
    found = finished_runs(_several(runs)[: MOST_RUNS + 1])
    if not 2 <= len({name for name, _ in found}) <= MOST_RUNS:
        raise InputError(f"Name from 2 to {MOST_RUNS} runs to compare.")
    comparison = RunComparison.of(found)
    exact = any(run.privacy is None for _, run in found)
    with new_run_folder(Path(out), several=False, exact=exact) as folder:
        comparison.save(folder.path / REPORT, folder.path / MANUSCRIPT)
    return comparison


def load(model: Location, *, site: Location | None = None) -> LoadedModel:
    """Load a saved model once, to apply it many times.

    Parameters
    ----------
    model : str or Path
        A run's folder, or the `model` folder inside it.
    site : str or Path, optional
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


def predict(model: Location, data: Location, *, progress: Progress = silent) -> PredictionTable:
    """Apply a saved model to every case of an export, which needs no labels.

    Parameters
    ----------
    model : str or Path
        A run's folder, or the `model` folder inside it.
    data : str or Path
        An export, or a site file (`.yaml`) that describes one.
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
