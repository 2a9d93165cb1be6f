"""Time and peak memory of a `--network` simulation with four sites, in all processes. Linux only.

    python -m benchmarks.network_memory fast         the default recipe on the public exams
    python -m benchmarks.network_memory warm [CACHE] the same three times, with a full cache
    python -m benchmarks.network_memory alexnet [N]  a round each of N AlexNets (4), untrained

The weights are put in the store beforehand, and the feature cache starts empty. For `warm`, a run
in one process fills it first; name a folder as CACHE to keep it.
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

from benchmarks.cost import CORNEAFED, cost_of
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
    with suppress(OSError):  # it may end meanwhile
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from process_tree(int(child))


def resident_bytes(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0


def cpu_seconds(pid: int) -> float:
    """The CPU time of a process so far, without that of its children. 0 once it has gone."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return 0
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def alexnets(count: int, folder: Path) -> Path:
    """Write a recipe that trains `count` AlexNets for one round, and return its path."""
    backbone = {"name": "alexnet", "weights": "random"}
    network = {"kind": "classifier", "backbone": backbone, "size": 227}
    members = {name: network | {"picture": name} for name in MAPS[:count]}
    training = {"rounds": 1, "optimiser": "sgd", "learning_rate": 1e-4}
    learner = {"kind": "gradient", "members": members, "training": training}
    (folder / "recipe.yaml").write_text(yaml.safe_dump({"learner": learner}))
    return folder / "recipe.yaml"


def measure(data: Path, recipe: str, out: Path, cache: Path) -> None:
    """Run the simulation, sample its processes ten times a second, and print the peaks."""
    for backbone in find(load_recipe(task_named(TASK), recipe, beside=Path()), Backbone):
        backbone.pinned(cache / "weights")
    command: list[str | Path] = [sys.executable, "-P", "-m", "corneafed", "simulate", TASK]
    command += ["--data", data, "--recipe", recipe, "--out", out, "--network"]
    variables = os.environ | {"CORNEAFED_CACHE": str(cache)}
    start, samples, pids = time.perf_counter(), [], []
    cpu: dict[int, float] = {}
    with subprocess.Popen(command, env=variables, stdout=sys.stderr) as process:
        while process.poll() is None:
            if len(samples) % 5 == 0:  # listing processes is the slow part
                pids = list(process_tree(process.pid))
            samples.append([resident_bytes(pid) / 1e9 for pid in pids])
            cpu |= {pid: seconds for pid in pids if (seconds := cpu_seconds(pid))}
            time.sleep(0.1)
    if process.returncode:
        sys.exit(process.returncode)
    print(f"finished in {time.perf_counter() - start:.1f} s, with {sum(cpu.values()):.1f} s of CPU")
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
                measure(DATA / TASK, "fast", folder / "run", folder / "cache")
            case ["warm", *kept]:
                cache = Path(*kept or [folder / "cache"])
                filling = [CORNEAFED, "simulate", TASK, "--data", DATA / TASK]
                seconds = cost_of([*filling, "--out", folder / "filling"], cache).seconds
                print(f"in one process, filling the cache: {seconds:.1f} s")
                for number in range(3):
                    measure(DATA / TASK, "fast", folder / f"run-{number}", cache)
            case ["alexnet", *count]:
                keratoconus.write(folder / "export", hospital=0, patients=100, seed=0, size=64)
                recipe = str(alexnets(int(*count or [4]), folder))
                measure(folder / "export", recipe, folder / "run", folder / "cache")
            case _:
                sys.exit(__doc__)


if __name__ == "__main__":
    main()
