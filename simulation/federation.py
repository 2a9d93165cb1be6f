"""Running a job with every site on this machine."""

import hashlib
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from client.identity import Identity
from client.policy import Policy
from client.reading import read_export
from client.site_file import SiteFile
from core.errors import InputError
from core.federation.messages import Refusal, RefusedError
from core.federation.transport import Broadcast
from core.learning.workbench import Workbench
from core.progress import Progress, silent
from server.coordinator import Outcome, run_job
from server.job import Job
from server.run_folder import new_run_folder
from simulation import engines
from simulation.partition import partition
from simulation.site import Reader, SimulatedSite
from tasks.exports.export import Export
from tasks.exports.settings import ExportSettings
from tasks.study import Study

MAX_SITES = 200


def simulate_split(
    job: Job,
    settings: ExportSettings,
    out: Path,
    *,
    sites: int,
    skew: float,
    network: bool = False,
    progress: Progress = silent,
) -> Outcome:
    """Deal the patients of one export out to `sites` hospitals, and run a job of one task."""
    if not 1 <= sites <= MAX_SITES:
        raise InputError(f"The number of sites must be from 1 to {MAX_SITES}, not {sites}.")
    if not 0 < skew <= 1e6:
        raise InputError(f"The skew must be above 0 and at most 1000000, not {skew}.")
    study = job.assignments[0].study
    export = read_export(settings, study).sound()
    shares = partition(export, study.targets[0], sites=sites, skew=skew, seed=study.seed)
    policy = Policy(
        minimum_sites=min(sites, Policy().minimum_sites),
        lifetime_epsilon=study.privacy.epsilon if study.privacy else 0,
        lifetime_delta=study.privacy.delta if study.privacy else 0,
        share_own_figures=True,
    )
    names = [f"Site {number:0{len(str(sites))}}" for number in range(1, sites + 1)]
    files = [SiteFile(name, {study.task: settings}, policy) for name in names]
    return _simulate(
        job, files, out, dict(zip(names, shares, strict=True)), lambda *_: export, network, progress
    )


def simulate_sites(
    job: Job,
    files: Sequence[SiteFile],
    out: Path,
    *,
    network: bool = False,
    progress: Progress = silent,
) -> Outcome:
    """Run a job over hospitals that each have their own exports."""
    names = [file.name for file in files]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two site files have the name {repeated[0]}; each site needs its own.")
    # A fault in the last task's export should not surface after the first has trained.
    exports: dict[tuple[str, str], Export] = {}

    def read_once(settings: ExportSettings, study: Study) -> Export:
        key = study.task, repr(settings.model_copy(update={"export": settings.export.absolute()}))
        if key not in exports:
            exports[key] = read_export(settings, study).sound()
        return exports[key]

    for each in job.assignments:
        for file in files:
            if each.study.task in file.exports and file.name in (each.sites or names):
                read_once(file.exports[each.study.task], each.study)
    return _simulate(job, files, out, {}, read_once, network, progress)


def identities(names: Sequence[str], *, seed: int) -> dict[str, Identity]:
    """The seed fixes the folds. Mask keys are always random: they cannot change a total."""
    keys = {name: X25519PrivateKey.generate() for name in names}
    roster = {name: key.public_key().public_bytes_raw().hex() for name, key in keys.items()}
    fold_key = hashlib.sha256(f"folds {seed}".encode()).hexdigest()
    return {
        name: Identity(mask_key=key.private_bytes_raw().hex(), fold_key=fold_key, roster=roster)
        for name, key in keys.items()
    }


def _simulate(
    job: Job,
    files: Sequence[SiteFile],
    out: Path,
    shares: Mapping[str, Collection[str]],
    read: Reader,
    network: bool,
    progress: Progress,
) -> Outcome:
    keys = identities([file.name for file in files], seed=job.assignments[0].study.seed)
    with (
        new_run_folder(out, several=len(job.assignments) > 1) as folder,
        tempfile.TemporaryDirectory(prefix="corneafed-") as temporary,
    ):
        scratch = Path(temporary)
        sites = {
            file.name: SimulatedSite(
                settings=SimulatedSite.describe(file),
                identity=keys[file.name],
                patients=frozenset(shares[file.name]) if shares else None,
                error_file=scratch / f"error-{number}.txt",
            )
            for number, file in enumerate(files)
        }

        def work(broadcast: Broadcast) -> Outcome:
            return run_job(broadcast, job, folder, Workbench.default(progress))

        try:
            if not network:
                return engines.in_process([s.open(progress, read) for s in sites.values()], work)
            saved = [s.save(scratch / f"site-{n}.json") for n, s in enumerate(sites.values())]
            return engines.over_network(saved, work, scratch, progress)
        except RefusedError as error:
            cause = sites[error.site].explain(bad_input=error.refusal is Refusal.EXPORT)
            raise cause or error from None
