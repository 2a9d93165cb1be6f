"""Each task's accuracy against ε, by its `fast` recipe: python -m benchmarks.privacy [TASK ...]

Each run trains over 4 sites with a skew of 0.5 that each add their own full noise, at δ = 1e-5, and
`predict` scores the saved model on cases that it has not seen.

Keratoconus and ulcer train on three quarters of the public data. Their constants were chosen on
half of the cases, so only the other half of the last quarter is scored. The other tasks have no
public data. They train on one synthetic export and score another, which shows what the noise costs
and says nothing about patients.
"""

import argparse
import hashlib
import importlib
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.held_out import COMPARED, DATA, Exams, HeldOutScores, read_exams
from corneafed import api
from corneafed.api.locations import export_settings
from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.federation.dp.accounting import Budget
from corneafed.learners.dp_linear.learner import DPLinear
from corneafed.studies.recipes import DEFAULT, load_recipe
from corneafed.studies.registry import task_named

TASKS = ("keratoconus", "ulcer", "esi", "progression", "staging")
EPSILONS, RUNS = (0.5, 1, 3, 8), 20
TRAINED, SCORED = 300, 100  # patients in the synthetic exports


@dataclass(frozen=True)
class Trial:
    """An export to train on and one to score, each a folder or a site file."""

    task: str
    targets: tuple[Target, ...]
    training: Path
    scored: Path

    def rows(self, seed: int, epsilons: Sequence[float]) -> list[list[float]]:
        """The `figure_names` with no patient data, then at each ε."""
        cases = self._scored_cases()
        rows = [self._floor(cases)]
        for epsilon in epsilons:
            with tempfile.TemporaryDirectory() as scratch:
                out = Path(scratch, "run")
                api.simulate(self.task, self.training, out, epsilon=epsilon, seed=seed)
                predicted = {row["case"]: row for row in api.predict(out, self.scored).rows}
            outputs = {
                target.name: np.array(
                    [[predicted[case.id][each] for each in _columns(target)] for case in cases],
                    dtype=float,
                )
                for target in self.targets
            }
            rows.append(self._figures(cases, outputs))
        return rows

    def _scored_cases(self) -> Sequence[Case]:
        task, settings = task_named(self.task), export_settings(self.task, self.scored)
        export = task.read(settings, targets=self.targets, rules=task.rules(), training=True)
        return task.measure(export, settings, task.inputs, Resources.default()).cases

    def _floor(self, cases: Sequence[Case]) -> list[float]:
        """The figures of the model that a private run starts from, or else of guessing."""
        task, resources = task_named(self.task), Resources.default()
        if not any(case.labels for case in task.reference()):
            return [figure for target in self.targets for figure in _guessing(target, cases)]
        learner = load_recipe(task, DEFAULT).learner.with_dp(Budget(epsilon=1))
        assert isinstance(learner, DPLinear)
        prior = learner.prior_only(self.targets, task.reference(), resources)
        return self._figures(cases, prior.predict(cases, resources))

    def _figures(self, cases: Sequence[Case], outputs: Mapping[str, Floats]) -> list[float]:
        """A case with no answer counts as a guess: even odds, or the middle of the scale."""
        figures = []
        for target in self.targets:
            name, classes = target.name, list(target.classes)
            known = [name in case.labels for case in cases]
            labelled, predicted = [c for c in cases if name in c.labels], outputs[name][known]
            if target.numeric:
                values = np.nan_to_num(predicted[:, 0], nan=_middle(target))
                figures.append(np.abs(values - [case.values[name] for case in labelled]).mean())
            else:
                truth = np.array([classes.index(case.labels[name]) for case in labelled])
                scores = HeldOutScores.of(truth, np.nan_to_num(predicted, nan=1 / len(classes)))
                figures += [scores.auc, scores.balanced_accuracy]
        return figures


def _guessing(target: Target, cases: Sequence[Case]) -> list[float]:
    labelled = [case for case in cases if target.name in case.labels]
    if target.numeric:
        return [float(np.mean([abs(c.values[target.name] - _middle(target)) for c in labelled]))]
    return [0.5, 1 / len({case.labels[target.name] for case in labelled})]


def _middle(target: Target) -> float:
    return (target.edges[0] + target.edges[-1]) / 2


def _columns(target: Target) -> list[str]:
    return [target.name] if target.numeric else [f"p_{target.name}_{c}" for c in target.classes]


def figure_names(targets: Sequence[Target]) -> list[str]:
    return [
        f"{target.name}, {figure}"
        for target in targets
        for figure in (["mean absolute error"] if target.numeric else ["AUC", "balanced accuracy"])
    ]


def untouched(exams: Exams) -> Exams:
    """The exams that played no part in choosing the method's constants."""
    cases = [each for each in exams.cases if hashlib.sha256(each.patient.encode()).digest()[0] % 2]
    return replace(exams, cases=tuple(cases))


def one_split(exams: Exams, seed: int, epsilons: Sequence[float]) -> list[list[float]]:
    """The `Trial.rows` of one split of the public data."""
    training, scored = exams.hold_out(seed)
    with tempfile.TemporaryDirectory() as scratch:
        exports = training.write(Path(scratch, "a")), untouched(scored).write(Path(scratch, "b"))
        return Trial(exams.task, exams.targets, *exports).rows(seed, epsilons)


def _synthetic_site(task: str, folder: Path, *, patients: int, seed: int) -> Path:
    write = importlib.import_module(f"corneafed.simulation.synthetic.{task}").write
    settings = write(folder / "export", hospital=1, patients=patients, seed=seed)
    site = {"name": "site", "exports": {task: settings | {"export": "export"}}}
    (folder / "site.yaml").write_text(json.dumps(site))
    return folder / "site.yaml"


def curve(
    task: str, data: Path, epsilons: Sequence[float] = EPSILONS, runs: int = RUNS
) -> dict[str, Floats]:
    """Each figure by its name, `(runs, 1 + epsilons)`. The first column has no patient data."""
    if task in COMPARED:
        exams = read_exams(task, data)
        targets, rows = exams.targets, [one_split(exams, seed, epsilons) for seed in range(runs)]
    else:
        with tempfile.TemporaryDirectory() as scratch:
            training = _synthetic_site(task, Path(scratch, "a"), patients=TRAINED, seed=0)
            scored = _synthetic_site(task, Path(scratch, "b"), patients=SCORED, seed=1)
            trial = Trial(task, task_named(task).targets, training, scored)
            targets, rows = trial.targets, [trial.rows(seed, epsilons) for seed in range(runs)]
    return dict(zip(figure_names(targets), np.moveaxis(np.array(rows), 2, 0), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, metavar="TASK")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--epsilon", type=float, nargs="+", default=EPSILONS)
    parser.add_argument("--runs", type=int, default=RUNS)
    options = parser.parse_args()
    if options.runs < 2 or not set(options.tasks) <= set(TASKS):
        parser.error(f"give at least 2 runs, and tasks among {', '.join(TASKS)}")
    header = ["Task", "Data", "Figure", "No patient data", *(f"ε = {e:g}" for e in options.epsilon)]
    print(f"Mean ± standard error of {options.runs} runs\n\n| {' | '.join(header)} |")
    print("|---" * len(header) + "|")
    for task in options.tasks:
        source = "real" if task in COMPARED else "synthetic"
        for name, figures in curve(task, options.data, options.epsilon, options.runs).items():
            errors = figures.std(axis=0, ddof=1) / np.sqrt(len(figures))
            cells = (f"{m:.3f} ± {e:.3f}" for m, e in zip(figures.mean(0), errors, strict=True))
            print(f"| {task} | {source} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
