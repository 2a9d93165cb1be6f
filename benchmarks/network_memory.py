"""Peak memory of a `--network` simulation with four sites, over all its processes. Linux only.

    python -m benchmarks.network_memory fast         the default recipe on the public exams
    python -m benchmarks.network_memory alexnet [N]  a round each of N AlexNets (4), untrained

The weights are put in the store beforehand, and the feature cache starts empty.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from benchmarks.held_out import DATA
from corneafed.common.spec import find
from corneafed.cornea.topography import MAPS
from corneafed.features.backbone import Backbone
from corneafed.simulation.synthetic import keratoconus
from corneafed.studies.recipes import load_recipe
from corneafed.studies.registry import task_named

TASK = "keratoconus"


def process_tree(pid: int) -> Iterator[int]:
    """The ids of a process and all its descendants."""
    yield pid
    for entry in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(entry.read_text().rpartition(")")[2].split()[1]) == pid:
                yield from process_tree(int(entry.parent.name))


def resident_bytes(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0


def alexnets(count: int, folder: Path) -> Path:
    """Write a recipe that trains `count` AlexNets for one round, and return its path."""
    backbone = {"name": "alexnet", "weights": "random"}
    network = {"kind": "classifier", "backbone": backbone, "size": 227}
    members = {name: network | {"picture": name} for name in MAPS[:count]}
    training = {"rounds": 1, "optimiser": "sgd", "learning_rate": 1e-4}
    learner = {"kind": "gradient", "members": members, "training": training}
    (folder / "recipe.yaml").write_text(yaml.safe_dump({"learner": learner}))
    return folder / "recipe.yaml"


def measure(data: Path, recipe: str, folder: Path) -> None:
    """Run the simulation, sample its memory ten times a second, and print the peaks."""
    for backbone in find(load_recipe(task_named(TASK), recipe, beside=Path()), Backbone):
        backbone.pinned(folder / "cache" / "weights")
    command: list[str | Path] = [sys.executable, "-P", "-m", "corneafed", "simulate", TASK]
    command += ["--data", data, "--recipe", recipe, "--out", folder / "run", "--network"]
    variables = os.environ | {"CORNEAFED_CACHE": str(folder / "cache")}
    start, samples, pids = time.perf_counter(), [], []
    with subprocess.Popen(command, env=variables, stdout=sys.stderr) as process:
        while process.poll() is None:
            if len(samples) % 20 == 0:  # listing processes is the slow part
                pids = list(process_tree(process.pid))
            samples.append([resident_bytes(pid) / 1e9 for pid in pids])
            time.sleep(0.1)
    if process.returncode:
        sys.exit(process.returncode)
    print(f"finished in {time.perf_counter() - start:.0f} s")
    print(
        f"resident, summed over {max(map(len, samples))} processes: {max(map(sum, samples)):.2f} GB"
    )
    print(f"largest process: {max(map(max, samples)):.2f} GB")
    print(f"coordinator: {max(each[0] for each in samples):.2f} GB")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        match sys.argv[1:]:
            case ["fast"]:
                measure(DATA / TASK, "fast", folder)
            case ["alexnet", *count]:
                keratoconus.write(folder / "export", hospital=0, patients=100, seed=0, size=64)
                measure(folder / "export", str(alexnets(int(*count or [4]), folder)), folder)
            case _:
                sys.exit(__doc__)


if __name__ == "__main__":
    main()
