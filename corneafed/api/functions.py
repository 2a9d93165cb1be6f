"""What the commands do, for programs. Bad input raises `InputError`."""

from collections.abc import Sequence
from pathlib import Path

from corneafed.api.loaded_model import LoadedModel
from corneafed.api.locations import Location, export_settings
from corneafed.client.local_evaluation import validate
from corneafed.client.site_file import load_site_file
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.common.progress import Progress, silent
from corneafed.common.resources import Resources
from corneafed.federation.dp.accounting import DELTA
from corneafed.inference.check.inspection import Inspection, inspect
from corneafed.inference.prediction import PredictionTable
from corneafed.server.coordinator import JobResult
from corneafed.server.job import load_job, parse_job
from corneafed.server.run_folder import LOCAL, new_run_folder
from corneafed.simulation.simulate import simulate_sites, simulate_split
from corneafed.studies.recipes import DEFAULT
from corneafed.studies.registry import task_named

SITES, SKEW = 4, 0.5


def check(
    task: str,
    data: Location,
    *,
    job: Location | None = None,
    labelled: bool = True,
    progress: Progress = silent,
) -> Inspection:
    """Read a whole export, by the task's own classes and rules or by those of a job file."""
    named = task_named(task)
    targets, rules = named.targets, named.rules()
    if job:
        studies = {each.study.task: each.study for each in load_job(Path(job)).entries}
        if task not in studies:
            raise InputError(f"{job} has no task {task}.")
        targets, rules = studies[task].targets, studies[task].rules
    settings = export_settings(task, data)
    return inspect(
        named, settings, targets=targets, rules=rules, training=labelled, progress=progress
    )


def simulate(
    task: str,
    data: Location,
    out: Location,
    *,
    sites: int = SITES,
    skew: float = SKEW,
    recipe: Location = DEFAULT,
    epsilon: float | None = None,
    delta: float | None = None,
    seed: int = 0,
    network: bool = False,
    mistakes: bool = False,
    progress: Progress = silent,
) -> JobResult:
    """Split one export over simulated sites and train on it: privately, given an `epsilon`."""
    if epsilon is None and delta is not None:
        raise InputError("A δ means nothing without an ε: give --epsilon too.")
    budget = {"epsilon": epsilon, "delta": DELTA if delta is None else delta}
    entry = {
        "privacy": "none" if epsilon is None else budget,
        "tasks": {task: {"recipe": str(recipe)}},
    }
    job = parse_job(entry, source="The command", beside=Path(), seed=seed)
    settings = export_settings(task, data)
    return simulate_split(
        job,
        settings,
        Path(out),
        sites=sites,
        skew=skew,
        network=network,
        mistakes=mistakes,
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
    progress: Progress = silent,
) -> JobResult:
    """Run a job file over hospitals described by site files."""
    files = [load_site_file(Path(site)) for site in sites]
    return simulate_sites(
        load_job(Path(job), seed=seed),
        files,
        Path(out),
        network=network,
        mistakes=mistakes,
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
    """Score a model on a labelled export. A site's `state` folder knows who trained it there."""
    loaded, resources = load(model), Resources.default(progress)
    settings = export_settings(loaded.task.name, data)
    site = SiteState.open(Path(state)) if state else None
    with new_run_folder(Path(out), several=False) as folder:
        page = folder.path / LOCAL / f"{loaded.task.name}.html" if mistakes else None
        result = validate(loaded.folder, settings, resources, state=site, mistakes=page)
        folder.save(None, result, weights=resources.weights)
    return JobResult((result,), ())


def load(model: Location, *, site: Location | None = None) -> LoadedModel:
    """`model` is a run's folder or its `model/`. A `site` file describes the device."""
    return LoadedModel(model, site=site)


def predict(model: Location, data: Location, *, progress: Progress = silent) -> PredictionTable:
    return load(model).predict(data, progress=progress)
