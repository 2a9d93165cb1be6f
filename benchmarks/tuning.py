"""What `finetune` gains over `fast`, on patients that neither has seen.

`real TASK` trains on three quarters of a public set. `frames` learns ESI from the raw frames of
more and more synthetic scans, where a frozen network sees little. It needs 6 GB of disk.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from benchmarks.held_out import COMPARED, DATA, read_exams
from benchmarks.ours import held_out_scores
from corneafed import api
from corneafed.devices.casia2.volume import Layout
from corneafed.evaluation.results import NumberResult
from corneafed.simulation.synthetic import esi

RECIPES = ("fast", "finetune")
QUARTER_SIZE = Layout(width=200, height=366)  # 2.3 MB a scan
SCORED_PATIENTS = 150
FRAMES = {"kind": "network", "picture": "meridians_4", "backbone": "efficientnet_b0.ra_in1k"}
MEMBERS = {"frames": FRAMES | {"size": 112}}
TRAINING = {"rounds": 8, "batch_size": 8, "learning_rate": 2e-5, "schedule": "cosine"}
LEARNERS: dict[str, dict[str, object]] = {
    "frozen": {"kind": "closed_form"},
    "tuned": {"kind": "finetune", "stages": 3, "training": TRAINING},
}


def real(task: str, seeds: Sequence[int], data: Path, scratch: Path) -> None:
    exams = read_exams(task, data)
    areas: dict[tuple[str, str], list[float]] = {}
    for seed in seeds:
        training, scored = exams.hold_out(seed)
        export = training.write(scratch / f"export-{seed}")
        for recipe in RECIPES:
            out = scratch / f"{recipe}-{seed}"
            api.simulate(task, export, out, recipe=recipe, seed=seed)
            for target, scores in held_out_scores(out, scored, scratch).items():
                print(f"seed {seed}, {recipe}, {target}: {scores}", flush=True)
                areas.setdefault((target, recipe), []).append(scores.auc)
    for (target, recipe), each in areas.items():
        print(f"{target}, {recipe}: mean AUC {np.mean(each):.3f}")


def frames(sizes: Sequence[int], seed: int, scratch: Path) -> None:
    scored = scans(scratch / "scored", SCORED_PATIENTS, seed=seed + 1000)
    for patients in sizes:
        site = scans(scratch / str(patients), patients, seed=seed)
        for name, learner in LEARNERS.items():
            error = unseen_error(learner, site, scored, scratch / f"{name}-{patients}")
            print(f"Synthetic, {patients} patients, {name}: MAE {error:.1f}", flush=True)


def scans(folder: Path, patients: int, *, seed: int) -> Path:
    """Write an export of synthetic scans, and return its site file."""
    settings = esi.write(folder, hospital=1, patients=patients, seed=seed, layout=QUARTER_SIZE)
    site = folder / "site.yaml"
    site.write_text(yaml.safe_dump({"name": "A", "exports": {"esi": {"export": ".", **settings}}}))
    return site


def unseen_error(learner: dict[str, object], site: Path, scored: Path, folder: Path) -> float:
    """Train on the frames of `site`, and return the mean absolute error on those of `scored`."""
    folder.mkdir()
    recipe = folder / "recipe.yaml"
    recipe.write_text(yaml.safe_dump({"learner": learner | {"members": MEMBERS}}))
    api.simulate("esi", site, folder / "run", recipe=recipe)
    result = api.evaluate(folder / "run", scored, folder / "scores").results[0].targets["esi"]
    assert isinstance(result, NumberResult)
    assert result.ensemble.errors.mae
    return result.ensemble.errors.mae.value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    on_real, on_frames = commands.add_parser("real"), commands.add_parser("frames")
    on_real.add_argument("task", choices=COMPARED)
    on_real.add_argument("--seeds", type=int, nargs="+", default=range(5))
    on_real.add_argument("--data", type=Path, default=DATA)
    on_frames.add_argument("--patients", type=int, nargs="+", default=(100, 300, 900))
    on_frames.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.command == "real":
            real(options.task, options.seeds, options.data, Path(scratch))
        else:
            frames(options.patients, options.seed, Path(scratch))


if __name__ == "__main__":
    main()
