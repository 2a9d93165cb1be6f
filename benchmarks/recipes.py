"""Every shipped recipe, trained to its end on three synthetic hospitals, on the CPU and any GPU.

python -m benchmarks.recipes [TASK...] [--recipes fast paper] [--patients N] [--keep FOLDER]

Each step is a process of its own, with an empty cache. The saved model then predicts for up to
30 patients of a fourth hospital. `private` is `paper` at ε = 3, which for a network means DP-SGD.
"""

import argparse
import importlib
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks.cost import cost_of
from corneafed import api
from corneafed.common.errors import CorneafedError
from corneafed.common.progress import Advance
from corneafed.evaluation.results import NumberResult
from corneafed.simulation.demo import HOSPITALS, PATIENTS

RECIPES = ("fast", "finetune", "paper", "private")
EPSILON = 3
SEED = 2027  # no setting was chosen on these patients
SCORED_PATIENTS = 30
_TASKS = Path(api.__file__).parents[1] / "tasks"

Figures = dict[str, Any]


def write_hospitals(task: str, patients: int, policy: object, folder: Path) -> list[Path]:
    """The site files of the training hospitals and then the scored one, written unless kept."""
    write = importlib.import_module(f"corneafed.simulation.synthetic.{task}").write
    sites = []
    for number, size in enumerate([*[patients] * HOSPITALS, min(patients, SCORED_PATIENTS)]):
        sites.append(site := folder / f"hospital-{number}" / "site.yaml")
        if not site.exists():
            settings = write(site.with_name("export"), hospital=number, patients=size, seed=SEED)
            exports = {task: {"export": "export", **settings}}
            file = {"name": f"Hospital {number}", "exports": exports, "policy": policy}
            site.write_text(yaml.safe_dump(file))
    return sites


def adapted(recipe: Any, options: argparse.Namespace) -> Any:
    """A recipe's data, with the changes that `--random-weights` and `--rounds` ask for."""
    if isinstance(recipe, list):
        return [adapted(each, options) for each in recipe]
    if not isinstance(recipe, dict):
        return recipe
    recipe = {key: adapted(value, options) for key, value in recipe.items()}
    if recipe.get("backbone") in options.random_weights:
        recipe["backbone"] = {"name": recipe["backbone"], "weights": "random"}
    if options.rounds and "rounds" in recipe:
        recipe["rounds"] = min(recipe["rounds"], options.rounds)
    return recipe


def train(job: str, out: str, *sites: str) -> Figures:
    rounds: Counter[str] = Counter()

    @contextmanager
    def count(description: str, total: int | None) -> Iterator[Advance]:
        yield lambda done: rounds.update({description.partition(" ")[0]: done})

    api.simulate_job(job, sites, out, progress=count)
    torch = sys.modules.get("torch")  # a recipe without a network never loads it
    return {"rounds": rounds["Rounds"], "gpu": torch.cuda.max_memory_reserved() if torch else 0}


def predict(model: str, site: str) -> Figures:
    """Every member's outputs, since an ensemble may leave out the members that are networks."""
    votes = api.predict(model, site).votes
    return {f"{t}, {m}": each.tolist() for t in votes for m, each in votes[t].items()}


def evaluate(model: str, site: str, out: str) -> Figures:
    figures = {}
    for name, each in api.evaluate(model, site, out).results[0].targets.items():
        numeric = isinstance(each, NumberResult)
        estimate = each.overall.mae if numeric else each.overall.auc
        figures[f"{name} {'MAE' if numeric else 'AUC'}"] = estimate and estimate.value
    return figures


def step(name: str, arguments: list[str | Path], device: str, folder: Path) -> Figures:
    """Run one of the three functions above in a new process, unless its result was kept."""
    if not (file := folder / f"{name}-{device}.json").exists():
        program = (
            "import json, pathlib, sys, benchmarks.recipes as steps;"
            f"pathlib.Path(sys.argv[1]).write_text(json.dumps(steps.{name}(*sys.argv[2:])))"
        )
        os.environ["CORNEAFED_DEVICE"] = device
        # A cache of its own, or one device would be given the other's features.
        cache = folder / f"cache-{'train' if name == 'train' else 'apply'}-{device}"
        cost = cost_of([sys.executable, "-c", program, file, *arguments], cache)
        file.write_text(json.dumps({"result": json.loads(file.read_text()), **vars(cost)}))
    return json.loads(file.read_text())


def largest_difference(first: Figures, second: Figures) -> float:
    """Between two `predict` steps, over their common members. NaN if only one of them answers."""
    differences = []
    for name in first["result"].keys() & second["result"].keys():
        one, other = np.array(first["result"][name]), np.array(second["result"][name])
        differences.append(np.where(np.isnan(one) & np.isnan(other), 0, abs(one - other)).max())
    return float(np.max(differences))


def measure(
    task: str, recipe: str, sites: list[Path], root: Path, options: argparse.Namespace
) -> Iterator[str]:
    """A line of figures for each device, and with two devices a line that compares them."""
    shipped = _TASKS / task / f"{'paper' if recipe == 'private' else recipe}.yaml"
    data = adapted(yaml.safe_load(shipped.read_text("utf-8")), options)
    privacy = {"epsilon": EPSILON} if recipe == "private" else "none"
    job = {"privacy": privacy, "tasks": {task: {"recipe": data}}}
    *training, scored = sites
    seconds, predicted = {}, {}
    for device in options.devices:
        (folder := root / f"{recipe}-{device}").mkdir(exist_ok=True)
        (folder / "job.yaml").write_text(yaml.safe_dump(job, sort_keys=False))
        trained = step("train", [folder / "job.yaml", folder / "run", *training], device, folder)
        given: list[str | Path] = [folder / "run", scored]
        seconds[device] = trained["seconds"]
        predicted[device] = step("predict", given, device, folder)
        scores = step("evaluate", [*given, folder / "scores"], device, folder)["result"]
        yield (
            f"{device:5}{trained['result']['rounds']:4} rounds {seconds[device]:5.0f} s "
            f"{trained['peak_bytes'] / 1e9:4.1f} GB, GPU {trained['result']['gpu'] / 1e9:4.1f} GB; "
            f"predict {predicted[device]['seconds']:3.0f} s; "
            + ", ".join(f"{n} {'withheld' if v is None else f'{v:.2f}'}" for n, v in scores.items())
        )
        if device == "cuda":
            moved = largest_difference(predicted[device], step("predict", given, "cpu", folder))
            yield f"     the GPU's model on the CPU differs by {moved:.1e}"
    if len(seconds) == 2:
        yield (
            f"     the GPU is {seconds['cpu'] / seconds['cuda']:.1f} times as fast, and its model "
            f"differs from the CPU's by {largest_difference(*predicted.values()):.1e}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"any of {', '.join(PATIENTS)}")
    parser.add_argument("--recipes", nargs="*", choices=RECIPES, default=RECIPES)
    parser.add_argument("--devices", nargs="+", choices=("cpu", "cuda"), help="by default, all")
    parser.add_argument("--patients", type=int, help="at each hospital; by default, as in the demo")
    parser.add_argument("--minimum", type=int, help="a lower cell size, for very small hospitals")
    parser.add_argument("--rounds", type=int, help="stop each network early, for a quick trial")
    parser.add_argument(
        "--random-weights",
        nargs="+",
        default=[],
        metavar="BACKBONE",
        help="those whose pretrained weights cannot be downloaded",
    )
    parser.add_argument("--keep", type=Path, help="a folder whose finished steps are not repeated")
    options = parser.parse_args()
    if unknown := set(options.tasks) - set(PATIENTS):
        parser.error(f"no task is called {min(unknown)}; there are {', '.join(PATIENTS)}")
    if not options.devices:
        from corneafed.features.hardware import hardware

        options.devices = sorted({"cpu", hardware()[0].type})

    if options.random_weights:
        print(f"Random weights in place of pretrained: {', '.join(options.random_weights)}.")
    if options.rounds:
        print(f"Not to the end: at most {options.rounds} rounds where a recipe states them.")
    policy = {"lifetime_epsilon": EPSILON}
    if options.minimum:
        policy |= {"minimum_patients": options.minimum, "minimum_overlap": options.minimum}
    failed = False
    with tempfile.TemporaryDirectory(prefix="recipes-") as temporary:
        for task in options.tasks or PATIENTS:
            patients = options.patients or PATIENTS[task]
            print(f"{task:12}{HOSPITALS} hospitals of {patients} patients", flush=True)
            root = (options.keep or Path(temporary)).absolute() / f"{task}-{patients}"
            sites = write_hospitals(task, patients, policy, root)
            for recipe in options.recipes:
                try:
                    for line in measure(task, recipe, sites, root, options):
                        print(f"{task:12}{recipe:9}{line}", flush=True)
                except CorneafedError as error:  # the other recipes may have hours behind them
                    print(f"{task:12}{recipe:9}{error}", flush=True)
                    failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
