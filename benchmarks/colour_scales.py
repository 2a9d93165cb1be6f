"""Keratoconus on a hospital that the model never saw, whose maps use other colour scales.

    python -m benchmarks.colour_scales [--recipe NAME|FILE] [--seeds 5]

Trains on cohort a of the public set over four sites and predicts cohort b from its maps alone.
Then scores the whole set leave-one-patient-out. In cohort b the scale goes with the class, so that
last figure rests partly on a shortcut.
"""

import argparse
import csv
import tempfile
from pathlib import Path
from statistics import fmean

from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from benchmarks.held_out import DATA
from corneafed import api
from corneafed.cornea.topography import MAPS
from corneafed.data.exports.csv_output import write_csv

PUBLIC = DATA / "keratoconus"
CLASSES = ["keratoconus", "normal", "suspect"]


def export(folder, rows, columns):
    """Write an export with these rows and columns of the public set."""
    folder.mkdir()
    (folder / "maps").symlink_to(PUBLIC / "maps")
    write_csv(folder / "cases.csv", columns, ([row[name] for name in columns] for row in rows))
    return folder


def transfer(model, unseen, truth):
    """The model's metrics on the export `unseen`, by name."""
    rows = api.predict(model, unseen).rows
    probabilities = [[row[f"p_diagnosis_{name}"] for name in CLASSES] for row in rows]
    probabilities = [[each / sum(row) for each in row] for row in probabilities]
    clear = [
        (t, CLASSES[p[1] > p[0]])
        for t, p in zip(truth, probabilities, strict=True)
        if t != "suspect"
    ]
    return {
        "a to b, balanced accuracy": balanced_accuracy_score(truth, [r["diagnosis"] for r in rows]),
        "a to b, macro AUC": roc_auc_score(truth, probabilities, multi_class="ovr"),
        "a to b, normal against keratoconus": balanced_accuracy_score(*zip(*clear, strict=True)),
        "a to b, share flagged unfamiliar": fmean(bool(row.get("unfamiliar")) for row in rows),
    }


def measure(recipe, *, seed):
    """The metrics of one seed: from cohort a to cohort b, and within the whole set."""
    with (PUBLIC / "cases.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    a, b = ([row for row in rows if row["cohort"] == cohort] for cohort in "ab")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        seen = export(scratch / "a", a, ["case", "patient", "diagnosis", *MAPS])
        unseen = export(scratch / "b", b, ["case", *MAPS])
        api.simulate("keratoconus", seen, scratch / "run", recipe=recipe, seed=seed)
        whole = api.simulate("keratoconus", PUBLIC, scratch / "whole", recipe=recipe, seed=seed)
        within = whole.results[0].targets["diagnosis"].ensemble
        return transfer(scratch / "run", unseen, [row["diagnosis"] for row in b]) | {
            "whole set, balanced accuracy": within.balanced_accuracy.value,
            "whole set, macro AUC": within.auc.value,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", default="fast")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    figures = [measure(options.recipe, seed=seed) for seed in range(options.seeds)]
    for name in figures[0]:
        values = [each[name] for each in figures]
        print(f"{name:38} {fmean(values):.3f} ({min(values):.3f} to {max(values):.3f})")


if __name__ == "__main__":
    main()
