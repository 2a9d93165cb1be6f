"""The demo: every task, trained on synthetic hospitals."""

import importlib
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from corneafed.client.site_file import SiteFile, load_site_file
from corneafed.common.folders import temporary_folder
from corneafed.common.progress import Progress, silent
from corneafed.server.coordinator import JobResult
from corneafed.server.job import load_job, parse_job
from corneafed.server.run_folder import RunFolder, refuse_existing
from corneafed.simulation.simulate import simulate_sites
from corneafed.simulation.synthetic.hospitals import SiteProfile

HOSPITALS = 3
# The number of patients at each hospital, by task.
PATIENTS = {"keratoconus": 50, "esi": 40, "staging": 50, "progression": 80, "ulcer": 50}
AVERAGED, FEDAVG = "keratoconus", "fedavg"


def write_hospitals(folder: Path, *, seed: int, progress: Progress = silent) -> list[Path]:
    """Write each hospital's exports and site file, and `job.yaml`. Return the site files."""
    files = []
    with progress("Drawing synthetic patients", HOSPITALS * len(PATIENTS)) as advance:
        for number in range(HOSPITALS):
            name = SiteProfile.numbered(number).name
            home, exports = folder / name.lower().replace(" ", "-"), {}
            for task, patients in PATIENTS.items():
                write = importlib.import_module(f"corneafed.simulation.synthetic.{task}").write
                settings = write(home / task, hospital=number, patients=patients, seed=seed)
                exports[task] = {"export": task, **settings}
                advance(1)
            site = {"name": name, "exports": exports, "policy": {"share_own_figures": True}}
            files.append(_write_yaml(home / "site.yaml", site))
    tasks = {task: {"recipe": "fast"} for task in PATIENTS}
    _write_yaml(folder / "job.yaml", {"privacy": "none", "tasks": tasks})
    return files


def demo(
    out: Path, *, seed: int = 0, network: bool = False, progress: Progress = silent
) -> JobResult:
    """Run the demo into `out`. The hospitals stay in `out/hospitals`, to try other commands on."""
    refuse_existing(out)
    with temporary_folder() as temporary:
        folder = temporary / "hospitals"
        files = [load_site_file(f) for f in write_hospitals(folder, seed=seed, progress=progress)]
        job = replace(load_job(folder / "job.yaml", seed=seed), synthetic=True)
        result = simulate_sites(job, files, out, network=network, progress=progress)
        _add_weight_averaging(result, files, out, seed=seed, progress=progress)
        shutil.move(folder, out)
    return result


def _add_weight_averaging(
    result: JobResult, files: Sequence[SiteFile], out: Path, *, seed: int, progress: Progress
) -> None:
    """Add a FedAvg loss curve to the report. It needs its own run, which holds patients out."""
    entry = {"privacy": "none", "tasks": {AVERAGED: {"recipe": f"{FEDAVG}.yaml"}}}
    job = parse_job(entry, source="The demo", beside=Path(__file__).parent, seed=seed)
    averaged = simulate_sites(replace(job, synthetic=True), files, out / FEDAVG, progress=progress)
    (curve,) = averaged.results[0].exhibits
    title = f"A network trained by FedAvg, in the separate run {FEDAVG}/"
    added = curve.model_copy(update={"title": title})
    results = [
        each.model_copy(update={"exhibits": (*each.exhibits, added)})
        if each.task == AVERAGED
        else each
        for each in result.results
    ]
    RunFolder(out, several=True).summarise(results, result.skipped)


def _write_yaml(path: Path, data: object) -> Path:
    path.write_text(yaml.safe_dump(data, sort_keys=False), encoding="utf-8")
    return path
