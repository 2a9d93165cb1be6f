"""The privacy-utility curve of keratoconus `fast`: python -m benchmarks.privacy

Each run trains on three quarters of the exams, over 4 sites with a skew of 0.5 that each add their
own full noise, at δ = 1e-5. `predict` then scores the saved model on the other quarter. The
method's constants were chosen on half of the exams, so the headline counts only the other half.
"""

import argparse
import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.held_out import DATA, Exams, read_exams
from benchmarks.ours import held_out_scores
from corneafed import api
from corneafed.common.resources import Resources
from corneafed.learners.dp_linear.learner import fit_prior_only
from corneafed.studies.registry import task_named
from corneafed.studies.saved_model import load_model

TASK, TARGET = "keratoconus", "diagnosis"
EPSILONS, RUNS = (0.5, 1, 3, 8), 20
COLUMNS = ("AUC, exams never tuned on", "AUC, all held out", "balanced accuracy", "report's AUC")


def untouched(exams: Exams) -> Exams:
    """The exams that played no part in choosing the method's constants."""
    cases = [each for each in exams.cases if hashlib.sha256(each.patient.encode()).digest()[0] % 2]
    return replace(exams, cases=tuple(cases))


def one_split(exams: Exams, seed: int, epsilons: Sequence[float]) -> list[list[float]]:
    """A row of `COLUMNS` for the prior-only baseline, then one for each ε."""
    training, scored = exams.hold_out(seed)
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        export = training.write(scratch / "export")
        for epsilon in epsilons:
            out = scratch / f"run-{epsilon}"
            (result,) = api.simulate(TASK, export, out, epsilon=epsilon, seed=seed).results
            untuned, whole = (
                held_out_scores(out, each, scratch)[TARGET] for each in (untouched(scored), scored)
            )
            reported = result.targets[TARGET].ensemble.auc
            reported_auc = reported.value if reported else np.nan
            rows.append([untuned.auc, whole.auc, untuned.balanced_accuracy, reported_auc])
        (member,) = load_model(out / "model").members.values()
    resources, encoders = Resources.default(), [part.encoder for part in member.parts]
    prior_only = fit_prior_only(encoders, exams.targets, task_named(TASK).reference(), resources)
    untuned, whole = (
        each.score(prior_only.predict(each.cases, resources))[TARGET]
        for each in (untouched(scored), scored)
    )
    return [[untuned.auc, whole.auc, untuned.balanced_accuracy, np.nan], *rows]


def curve(data: Path, epsilons: Sequence[float] = EPSILONS, runs: int = RUNS) -> np.ndarray:
    """The results of `one_split` for each seed, `(runs, 1 + epsilons, columns)`."""
    exams = read_exams(TASK, data)
    return np.array([one_split(exams, seed, epsilons) for seed in range(runs)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--epsilon", type=float, nargs="+", default=EPSILONS)
    parser.add_argument("--runs", type=int, default=RUNS)
    options = parser.parse_args()
    figures = np.ma.masked_invalid(curve(options.data, options.epsilon, options.runs))
    means, errors = (
        figures.mean(axis=0),
        figures.std(axis=0, ddof=1) / np.sqrt(figures.count(axis=0)),
    )
    print(f"Mean ± standard error of {options.runs} runs\n\n| ε | {' | '.join(COLUMNS)} |")
    print("|---" * (len(COLUMNS) + 1) + "|")
    for name, *row in zip(["no patient data", *options.epsilon], means, errors, strict=True):
        cells = (
            "" if e is np.ma.masked else f"{m:.3f} ± {e:.3f}" for m, e in zip(*row, strict=True)
        )
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
