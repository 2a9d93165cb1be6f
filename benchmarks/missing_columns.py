"""A model that is asked without one index, against a model that was trained without it.

    python -m benchmarks.missing_columns [--recipe NAME] [--epsilon E] [--seeds 3]

On the real Orbscan indices, by cross-validation over patients. Each figure is the balanced accuracy
over all eyes, and an eye that gets no answer counts as wrong. The last column trains with that
index missing from most keratoconic eyes and a few normal ones, and asks with every index.
"""

import argparse
import csv
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.metrics import recall_score
from sklearn.model_selection import StratifiedGroupKFold

from benchmarks.held_out import DATA
from corneafed import api

INDICES = ["astigmatism", "kmax", "pachy_apex", "thinnest"]
CLASSES = ["normal", "keratoconus"]
LACKING = {"normal": 0.15, "keratoconus": 0.6}  # the share of eyes with a gap in training
ASKED, TRAINED, GAPS = "asked without", "trained without", "trained with gaps"


def export(folder, rows, without=None):
    """Write an export of these rows in a new folder inside `folder`."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    columns = [name for name in ("case", "patient", "diagnosis", *INDICES) if name != without]
    with (folder / "cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows([columns, *([row[name] for name in columns] for row in rows)])
    return folder


def measure(recipe, *, epsilon, seed):
    """Balanced accuracy by the index that is dropped (None for none) and the way of dropping it."""
    with (DATA / "orbscan-indices" / "cases.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    truth, patients = ([row[name] for row in rows] for name in ("diagnosis", "patient"))
    answers, rng = defaultdict(lambda: [""] * len(rows)), np.random.default_rng(seed)
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=seed).split(rows, truth, patients)
    with tempfile.TemporaryDirectory() as scratch:

        def train(rows, without=None):
            data = export(scratch, rows, without)
            run = data.with_suffix(".run")
            api.simulate("keratoconus", data, run, sites=1, recipe=recipe, epsilon=epsilon)
            return run

        def ask(key, model, positions, without=None):
            found = api.predict(model, export(scratch, [rows[i] for i in positions], without)).rows
            by_case = {row["case"]: row["diagnosis"] for row in found}
            for position in positions:
                answers[key][position] = by_case.get(rows[position]["case"]) or ""

        for seen, unseen in folds:
            training = [rows[i] for i in seen]
            ask((None, ASKED), full := train(training), unseen)
            for name in INDICES:
                ask((name, ASKED), full, unseen, name)
                ask((name, TRAINED), train(training, name), unseen, name)
                gaps = [
                    row | {name: ""} if rng.random() < LACKING[row["diagnosis"]] else row
                    for row in training
                ]
                ask((name, GAPS), train(gaps), unseen)
    return {
        key: recall_score(truth, found, labels=CLASSES, average="macro")
        for key, found in answers.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", default="fast")
    parser.add_argument("--epsilon", type=float)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    ways = [ASKED, TRAINED, GAPS]
    runs = [
        measure(options.recipe, epsilon=options.epsilon, seed=seed) for seed in range(options.seeds)
    ]
    print(f"{'every index':12} {fmean(run[None, ASKED] for run in runs):18.3f}")
    print(f"{'':12}", *(f"{way:>18}" for way in ways))
    for name in INDICES:
        print(f"{name:12}", *(f"{fmean(run[name, way] for run in runs):18.3f}" for way in ways))


if __name__ == "__main__":
    main()
