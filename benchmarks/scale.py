"""Time and peak memory of each command, on a synthetic export of usual size and of ten times that.

python -m benchmarks.scale [TASK...] [--sizes 1 10] [--through cli api]

Each step is a process of its own. Neither figure should grow faster than the export.
"""

import argparse
import importlib
import math
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from benchmarks.cost import CORNEAFED, cost_of
from corneafed import api
from simulation.synthetic.esi import SMALL
from tasks.esi.volume import FRAMES, Layout

USUAL = {"keratoconus": 500, "esi": 60, "staging": 500, "progression": 500, "ulcer": 500}  # eyes
EYES_PER_PATIENT = 1.6
SEED = 2027  # no setting was chosen on these patients


def write_export(task: str, eyes: float, folder: Path) -> Path:
    """Returns its site file."""
    patients = math.ceil(eyes / EYES_PER_PATIENT)
    write = importlib.import_module(f"simulation.synthetic.{task}").write
    settings = write(folder / "export", hospital=0, patients=patients, seed=SEED)
    if task == "esi":
        del settings["layout"]
        for scan in folder.rglob("*.3dv"):
            enlarge(scan)
    site = {"name": "Scale", "exports": {task: {"export": "export", **settings}}}
    (folder / "site.yaml").write_text(yaml.safe_dump(site))
    return folder / "site.yaml"


def enlarge(scan: Path) -> None:
    """To the device's size. Rows below the crop are holes; the rest take 15 MB of disk."""
    full = Layout()
    frames = np.fromfile(scan, SMALL.dtype).reshape(FRAMES, SMALL.height, SMALL.width)
    with scan.open("wb") as file:
        file.truncate(full.file_bytes)
        for number, frame in enumerate(frames):
            top = Image.fromarray(frame[SMALL.rows])
            file.seek(number * full.frame_bytes)
            file.write(
                top.resize((full.width, full.rows.stop), Image.Resampling.BILINEAR).tobytes()
            )


def steps(task: str, site: Path, out: Path, through: str) -> Iterator[tuple[str, list[str | Path]]]:
    def step(
        name: str, positional: list[str | Path], options: list[str | Path]
    ) -> list[str | Path]:
        if through == "cli":
            return [CORNEAFED, name, *options]
        call = f"import sys; from corneafed import api; api.{name}(*sys.argv[1:])"
        return [sys.executable, "-P", "-c", call, *positional]

    yield "check", step("check", [task, site], [task, site, "--out", out / "check.html"])
    for cache in ("cold", "warm"):
        run = out / cache
        options = [task, "--data", site, "--out", run]
        yield f"simulate, {cache}", step("simulate", [task, site, run], options)
    model = out / "cold" / "model"
    yield "predict", step("predict", [model, site], [model, site, "--out", out / "predicted.csv"])


def measure(task: str, size: float, ways: list[str], folder: Path) -> None:
    site = write_export(task, size * USUAL[task], folder)
    cases = len(api.check(task, site).export.cases)
    for through in ways:
        out = folder / through
        out.mkdir()
        for name, command in steps(task, site, out, through):
            # New exams are what `predict` usually meets, so it gets an empty cache.
            cost = cost_of(command, out / ("other-cache" if name == "predict" else "cache"))
            figures = f"{cost.seconds:7.1f} s {cost.peak_bytes / 1e6:6.0f} MB"
            print(f"{task:12}{cases:6} cases  {through}  {name:15}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"any of {', '.join(USUAL)}")
    parser.add_argument("--sizes", nargs="+", type=float, default=[1, 10], help="times the usual")
    parser.add_argument("--through", nargs="+", choices=["cli", "api"], default=["cli", "api"])
    options = parser.parse_args()
    if unknown := set(options.tasks) - set(USUAL):
        parser.error(f"no task is called {min(unknown)}; there are {', '.join(USUAL)}")
    for task in options.tasks or USUAL:
        for size in options.sizes:
            with tempfile.TemporaryDirectory(prefix="scale-") as folder:
                measure(task, size, options.through, Path(folder))


if __name__ == "__main__":
    main()
