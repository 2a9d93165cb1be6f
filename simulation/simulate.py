"""Runs a job with every site on this machine."""

import hashlib
import itertools
import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from corneafed.client.export_loading import check_header, read_export, reviewed, settings_for
from corneafed.client.identity import Identity
from corneafed.client.local_records import LocalRecords
from corneafed.client.plugin_admission import require_plugins
from corneafed.client.policy import Policy
from corneafed.client.site_file import SiteFile
from corneafed.client.training_records import TrainingRecords
from corneafed.common.errors import InputError
from corneafed.common.folders import temporary_folder
from corneafed.common.plugin_loading import PluginError, only_plugins, plugin_of
from corneafed.common.progress import Progress, silent
from corneafed.common.resources import Resources
from corneafed.data.exports.export import Export
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.summaries import summaries_from
from corneafed.evaluation.results import TaskResult
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.transport import Broadcast
from corneafed.inference.check.unused_settings import refuse_unused_settings
from corneafed.server.coordinator import JobResult, run_job
from corneafed.server.job import Job, JobEntry
from corneafed.server.run_folder import (
    LOCAL,
    METRICS,
    MODEL,
    RunFolder,
    local_folder,
    new_run_folder,
)
from corneafed.simulation import engines
from corneafed.simulation.partition import partition
from corneafed.simulation.pooled import with_pooled
from corneafed.simulation.result import Simulation, UsedCases
from corneafed.simulation.site import Reader, SimulatedSite
from corneafed.simulation.split_by import split_by
from corneafed.simulation.unused_networks import without_unused_networks
from corneafed.studies.protocol import RunConfig, Study, TrainingStudy
from corneafed.studies.registry import task_of

SITES, SKEW = 4, 0.5
MAX_SITES = 200
_TRAINED = "trained"


def simulate_split(
    job: Job,
    settings: ExportSettings,
    out: Path,
    *,
    sites: int = SITES,
    skew: float = SKEW,
    column: str | None = None,
    strict: bool = True,
    network: bool = False,
    mistakes: bool = False,
    pooled: bool = False,
    progress: Progress = silent,
) -> Simulation:
    """Split the patients of one export among sites, and run a job of one task.

    There is a site for each value of `column`, or without one, `sites` drawn at random.
    If `strict`, settings that have no effect on the task are refused.
    """
    if not 1 <= sites <= MAX_SITES:
        raise InputError(f"The number of sites must be from 1 to {MAX_SITES}, not {sites}.")
    if not 0 < skew <= 1e6:
        raise InputError(f"The skew must be above 0 and at most 1000000, not {skew}.")
    study = job.entries[0].study
    require_plugins(study, site_file("", settings, study))
    reading = settings_for(study, settings)
    export = _read(reading, study, progress)
    if strict:
        refuse_unused_settings(task_of(study), settings, export, study.targets)
    # Before the images are measured, so that a mistyped column is refused at once.
    shares = {} if column is None else split_by(column, export, reading, most_sites=MAX_SITES)
    export = _reviewed(export, reading, study, progress)
    job = replace(job, entries=(without_unused_networks(job.entries[0], [export]),))
    if column is None:
        drawn = partition(export, study.targets[0], sites=sites, skew=skew, seed=study.seed)
        shares = {f"Site {n:0{len(str(sites))}}": each for n, each in enumerate(drawn, start=1)}
    files = [site_file(name, settings, study) for name in shares]
    result = _simulate(
        job, files, out, shares, lambda *_: export, network, mistakes, pooled, progress
    )
    if model := RunFolder(out, several=False).fingerprint(study.task):
        # One record for all sites, since a later split may put a patient at another.
        chosen = study.include.applied_to(export) if study.include else export
        records = TrainingRecords(local_folder(out) / _TRAINED)
        with suppress(OSError):  # the result already says that the folder cannot be written
            records.begin(job.id, (case.patient for case in chosen.labelled))
            records.finish(job.id, model)
    return result


def site_file(name: str, settings: ExportSettings, study: Study) -> SiteFile:
    """Describe a site that has one export, and a policy that allows the study."""
    reader = plugin_of(getattr(settings, "reader", None))
    policy = Policy(
        plugins=(*(study.plugins or ()), *filter(None, [reader])),
        minimum_sites=1,  # a random split may leave a site with nobody; the report then says so
        lifetime_epsilon=study.privacy.epsilon if study.privacy else 0,
        lifetime_delta=study.privacy.delta if study.privacy else 0,
        share_own_figures=True,
    )
    return SiteFile(name, {study.task: settings}, policy)


def simulate_sites(
    job: Job,
    files: Sequence[SiteFile],
    out: Path,
    *,
    network: bool = False,
    mistakes: bool = False,
    pooled: bool = False,
    progress: Progress = silent,
) -> Simulation:
    """Run a job over sites that each have their own exports."""
    names = [file.name for file in files]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two site files have the name {repeated[0]}; each site needs its own.")
    # A fault in the last task's export should not surface after the first has trained.
    exports: dict[tuple[str, str], Export] = {}

    def read_once(settings: ExportSettings, study: Study) -> Export:
        key = study.task, repr(settings.model_copy(update={"export": settings.export.absolute()}))
        if key not in exports:
            exports[key] = _reviewed(_read(settings, study, progress), settings, study, progress)
        return exports[key]

    def exports_of(entry: JobEntry) -> list[Export]:
        study = entry.study
        own = [f for f in files if study.task in f.exports and f.name in (entry.sites or names)]
        for file in own:
            _check_plugins(study, file)
        return [read_once(settings_for(study, file.exports[study.task]), study) for file in own]

    entries = tuple(without_unused_networks(each, exports_of(each)) for each in job.entries)
    job = replace(job, entries=entries)
    return _simulate(job, files, out, {}, read_once, network, mistakes, pooled, progress)


def identities(names: Sequence[str], *, seed: int) -> dict[str, Identity]:
    """Make each site's keys. The seed fixes the folds, and which site keeps a shared patient."""
    keys = {
        name: X25519PrivateKey.from_private_bytes(
            hashlib.sha256(f"{seed} {name}".encode()).digest()
        )
        for name in names
    }
    roster = {name: key.public_key().public_bytes_raw().hex() for name, key in keys.items()}
    fold_key = hashlib.sha256(f"folds {seed}".encode()).hexdigest()
    return {
        name: Identity(mask_key=key.private_bytes_raw().hex(), fold_key=fold_key, roster=roster)
        for name, key in keys.items()
    }


def _check_plugins(study: Study, file: SiteFile) -> None:
    """Raise now what the site would refuse, since its export is read before it is asked."""
    try:
        with only_plugins(file.policy.plugins):
            require_plugins(study, file)
    except PluginError as error:
        raise InputError(f"{file.name} would refuse the job. {error}") from error


def _read(settings: ExportSettings, study: Study, progress: Progress) -> Export:
    """Read an export, and raise now what its site would refuse. An empty one is an error too."""
    with summaries_from(Resources.default().cache):
        export = read_export(settings, study, progress)
    check_header(export)
    return export if study.privacy and export.cases else export.validated()


def _reviewed(export: Export, settings: ExportSettings, study: Study, progress: Progress) -> Export:
    """Review an exact run's export before a split, which could part two copies of an exam."""
    if study.privacy:
        return export
    return reviewed(export, settings, study, Resources.default(progress))


def _simulate(
    job: Job,
    files: Sequence[SiteFile],
    out: Path,
    shares: Mapping[str, Collection[str]],
    read: Reader,
    network: bool,
    mistakes: bool,
    pooled: bool,
    progress: Progress,
) -> Simulation:
    keys = identities([file.name for file in files], seed=job.entries[0].study.seed)
    unsaved: list[str] = []
    used: dict[str, UsedCases] = {}
    scores = any(entry.model for entry in job.entries)
    with (
        new_run_folder(out, several=len(job.entries) > 1, exact=job.exact) as folder,
        temporary_folder() as scratch,
    ):
        homes = {file.name: scratch / LOCAL / _folder_name(file.name) for file in files}
        _copy_training_records(job, homes.values(), split=bool(shares))
        sites = {
            file.name: SimulatedSite(
                settings=SimulatedSite.describe(file),
                identity=keys[file.name],
                patients=frozenset(shares[file.name]) if shares else None,
                records=LocalRecords(
                    reports=homes[file.name],
                    trained=homes[file.name] / _TRAINED if scores or not shares else None,
                    results=out.absolute() if mistakes else None,
                    synthetic=job.synthetic,
                ),
                error_file=scratch / f"error-{number}.txt",
            )
            for number, file in enumerate(files)
        }

        def amend(config: RunConfig, result: TaskResult) -> TaskResult:
            resources, study = Resources.default(progress), config.study
            if isinstance(study, TrainingStudy) and not study.privacy:
                model = (out / study.task if folder.several else out).absolute() / MODEL
                used[study.task] = UsedCases.of(config, sites, read, model)
            result = with_pooled(result, config, sites, read, resources, asked=pooled)
            return result.model_copy(update={"simulated": True})

        def work(broadcast: Broadcast) -> JobResult:
            return run_job(broadcast, job, folder, Resources.default(progress), amend=amend)

        try:
            if network:
                saved = [s.save(scratch / f"site-{n}.json") for n, s in enumerate(sites.values())]
                result = engines.over_network(saved, work, scratch, progress)
            else:
                result = engines.in_process([s.open(progress, read) for s in sites.values()], work)
        except RefusedError as error:
            cause = sites[error.site].explain(bad_input=error.refusal is Refusal.EXPORT)
            raise cause or error from None
        finally:  # a task that was saved keeps its records, even if a later one failed
            if (scratch / LOCAL).exists() and any(out.glob(f"**/{METRICS}")):
                unsaved = _keep_local_records(scratch / LOCAL, local_folder(out))
        faults = {name: site.explain(bad_input=False) for name, site in sites.items()}
        absent = dict.fromkeys(text for site in sites.values() for text in site.absent_parts())
    lacking = [f"{name} has no local report: {fault}" for name, fault in faults.items() if fault]
    return Simulation(result.results, (*result.skipped, *absent, *lacking, *unsaved), used)


def _keep_local_records(records: Path, folder: Path) -> list[str]:
    """Copy the sites' records to `folder`. If that fails, return a sentence that says so."""
    try:
        records.chmod(0o700)  # which the copy takes on
        shutil.copytree(records, folder, dirs_exist_ok=True)
    except OSError:
        return [f"The local reports were not kept, since {folder} cannot be written."]
    return []


def _folder_name(site: str) -> str:
    """Return a folder name that is valid on any system, and differs for every site name."""
    words = re.sub("[^a-z0-9]+", "-", site.lower())[:40].strip("-")
    return f"{words}-{hashlib.sha256(site.encode()).hexdigest()[:6]}".lstrip("-")


def _copy_training_records(job: Job, homes: Iterable[Path], *, split: bool) -> None:
    """Copy each site's training records from the folder of the run that trained the model."""
    runs = [run for each in job.entries if each.model for run in each.model.parents[:2]]
    # Releases up to 0.2.0 kept them inside the run's folder.
    folders = [each for run in runs if run.name for each in (local_folder(run), run / LOCAL)]
    for home, folder in itertools.product(homes, folders):
        if (records := folder / ("" if split else home.name) / _TRAINED).exists():
            shutil.copytree(records, home / _TRAINED, dirs_exist_ok=True)
