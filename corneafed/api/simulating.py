"""Simulating a federation, from Python."""

from collections.abc import Sequence
from pathlib import Path

from corneafed.api.arguments import checked
from corneafed.api.locations import (
    Data,
    Document,
    Location,
    export_settings,
    is_document,
    job_from,
    name_of_job,
    site_from,
)
from corneafed.api.tables import Tables
from corneafed.client.site_file import SiteFile
from corneafed.common.errors import InputError
from corneafed.common.path_names import distinct_name
from corneafed.common.progress import Progress, silent
from corneafed.data.exports.settings import ExportSettings
from corneafed.federation.dp.accounting import DELTA
from corneafed.federation.enrolment import LONGEST_NAME
from corneafed.simulation.result import Simulation
from corneafed.simulation.simulate import SITES, SKEW, simulate_sites, simulate_split, site_file
from corneafed.studies.protocol import Study
from corneafed.studies.recipes import DEFAULT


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
                f"{name_of_job(task)} states its own `privacy` and `recipe`; change them there."
            )
        if len((job := job_from(task, seed=seed)).entries) > 1:
            raise InputError(
                f"{name_of_job(task)} has several tasks, so it needs a --site for each site."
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
