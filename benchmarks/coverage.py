"""How often a run's 95% intervals cover the truth: python -m benchmarks.coverage

Each seed makes a federation of 3 to 5 sites with 300 to 1,500 patients in all, recorded as four
indices. Sites differ in size, case mix and device offset, and some patients have two eyes. It is
trained by real sites, gates and learners. A figure's true value is that of the saved model on a
large fresh sample of the same sites' patients. The data is seeded, but privacy noise never is.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

import numpy as np
from sklearn.metrics import confusion_matrix, roc_auc_score

from corneafed.common.arrays import Floats, Ints
from corneafed.data.cases import Case, Target
from corneafed.evaluation.predictions import softmax
from corneafed.evaluation.results import ClassResult, Estimate, NumberResult, Performance
from corneafed.features.encoders import Columns
from corneafed.federation.dp.accounting import Budget
from corneafed.learners.closed_form.learner import ClosedForm
from tests.support import Federation

Labels = Literal["classes", "shuffled", "numbers"]
EPSILONS = (None, 1.0, 3.0)
# Methods are developed on the seeds below this one, so that those reported are untouched.
FIRST_SEED, RUNS = 2000, 100
MINIMUM = 10
FRESH_PATIENTS = 100_000  # with fewer, the error of the true value itself counts as misses

_INDICES = Columns(columns=("k1", "k2", "kmax", "thinnest"))
_NORMAL = np.array([43.0, 44.0, 44.6, 545.0])
_PER_STAGE = np.array([1.2, 2.0, 3.4, -35.0])
_SPREAD = np.array([1.4, 1.5, 2.0, 30.0])
_CLASSES = ("normal", "suspect", "keratoconus")
_SCALE = (0.0, 30.0, 50.0, 100.0)


@dataclass(frozen=True)
class Population:
    """The patients that some sites see."""

    target: Target
    sizes: Ints  # (sites,)
    mixes: Floats  # (sites, classes)
    offsets: Floats  # (sites, indices)
    separation: float
    fellow_eyes: float  # the share of patients with both eyes

    @classmethod
    def draw(
        cls, rng: np.random.Generator, *, numeric: bool = False, sizes: Ints | None = None
    ) -> Self:
        names = _CLASSES if numeric or rng.random() < 0.6 else _CLASSES[::2]
        if sizes is None:
            sites, patients = rng.integers(3, 6), 300 * 5 ** rng.random()
            sizes = np.rint(patients * rng.dirichlet([5] * sites)).astype(int)
        return cls(
            Target(
                name="severity" if numeric else "diagnosis",
                classes=dict.fromkeys(names, ""),
                edges=_SCALE if numeric else (),
            ),
            sizes=sizes,
            mixes=rng.dirichlet(20 * rng.dirichlet([8] * len(names)), len(sizes)),
            offsets=0.2 * _SPREAD * rng.normal(size=(len(sizes), len(_SPREAD))),
            separation=rng.uniform(0.4, 1.4),
            fellow_eyes=rng.choice([0, 0.3, 0.7]),
        )

    def exams(
        self, rng: np.random.Generator, site: int, patients: int, *, shuffled: bool = False
    ) -> tuple[Ints, Floats, Ints, Floats]:
        """Each exam's patient, indices, class and severity."""
        names = list(self.target.classes)
        owner = np.repeat(np.arange(patients), 1 + (rng.random(patients) < self.fellow_eyes))
        classes = rng.choice(len(names), patients, p=self.mixes[site])
        stage = (classes + 0.25 * rng.normal(size=patients))[owner]
        shared = rng.normal(size=(patients, len(_SPREAD)))[owner]
        scatter = 0.8 * shared + 0.6 * rng.normal(size=shared.shape)
        rows = _NORMAL + self.separation * np.outer(stage, _PER_STAGE) + _SPREAD * scatter
        rows += self.offsets[site]
        if shuffled:  # from one mix at every site, or the site's offset would tell the label
            classes = rng.choice(len(names), patients, p=self.mixes.mean(axis=0))
        return owner, rows, classes[owner], (20 + 22 * stage).clip(_SCALE[0], _SCALE[-1])

    def cases(
        self, rng: np.random.Generator, site: int, patients: int, *, shuffled: bool = False
    ) -> list[Case]:
        names, target = list(self.target.classes), self.target
        owner, rows, classes, values = self.exams(rng, site, patients, shuffled=shuffled)
        return [
            Case(
                id=f"{site}-{index}",
                patient=f"{site}-{patient}",
                origin="",
                numbers=dict(zip(_INDICES.columns, row, strict=True)),
                labels={target.name: target.band(value) if target.numeric else names[label]},
                values={target.name: value} if target.numeric else {},
            )
            for index, (patient, row, label, value) in enumerate(
                zip(owner, rows.tolist(), classes, values.tolist(), strict=True)
            )
        ]

    def federation(self, shares: Sequence[Sequence[Case]], epsilon: float | None) -> Federation:
        members = {"indices": _INDICES}
        closed_form = ClosedForm(members=members, private_members=members)
        learner = closed_form.with_dp(Budget(epsilon=epsilon)) if epsilon else closed_form
        return Federation(shares, learner, targets=(self.target,), minimum=MINIMUM, epsilon=epsilon)


@dataclass(frozen=True)
class Outcome:
    """What one run reported of a figure, which is None if it was withheld, and its true value."""

    figure: str
    reported: Estimate | None
    truth: float


def one_run(seed: int, labels: Labels, epsilon: float | None) -> list[Outcome]:
    rng, shuffled = np.random.default_rng(seed), labels == "shuffled"
    population = Population.draw(rng, numeric=labels == "numbers")

    shares = [population.cases(rng, *it, shuffled=shuffled) for it in enumerate(population.sizes)]
    federation = population.federation(shares, epsilon)
    model, run = federation.train()
    ((name, result),) = run.targets.items()
    if shuffled:  # the truth is chance, whatever the model
        assert isinstance(result, ClassResult)
        chance = 1 / len(result.target.classes)
        return [
            Outcome("balanced accuracy", result.ensemble.balanced_accuracy, chance),
            Outcome("AUC", result.ensemble.auc, 0.5),
        ]
    scaled_up = FRESH_PATIENTS * population.sizes // population.sizes.sum()
    fresh = (population.exams(rng, *each) for each in enumerate(scaled_up))
    _, rows, truth, values = map(np.concatenate, zip(*fresh, strict=True))
    votes = {k: _outputs(v.logits([rows])[name], result.target) for k, v in model.members.items()}
    outputs = model.fusions[name](votes)
    if isinstance(result, NumberResult):
        return _of_numbers(result, values, outputs[:, 0])
    classes = list(result.target.classes)  # those that were trained
    position = [classes.index(c) if c in classes else -1 for c in population.target.classes]
    truth = np.array(position)[truth]
    truth, outputs = truth[truth >= 0], outputs[truth >= 0]
    areas = [roc_auc_score(truth == k, outputs[:, k]) for k in range(len(classes))]
    return [
        *_of_decisions(result.ensemble, truth, outputs.argmax(axis=1)),
        Outcome("AUC", result.ensemble.auc, float(np.mean(areas))),
    ]


def _outputs(logits: Floats, target: Target) -> Floats:
    """A member's predictions. A private one gives a number as a mix of the ends of its scale."""
    if not target.numeric:
        return softmax(logits)
    ends = np.array([[target.edges[0]], [target.edges[-1]]])
    return logits.clip(*ends) if logits.shape[1] == 1 else softmax(logits) @ ends


def _of_decisions(reported: Performance, truth: Ints, predicted: Ints) -> list[Outcome]:
    """The sensitivity and specificity are those of the last class."""
    confusion, last = confusion_matrix(truth, predicted), [*reported.by_class.values()][-1]
    recalls = confusion.diagonal() / confusion.sum(axis=1)
    return [
        Outcome("balanced accuracy", reported.balanced_accuracy, recalls.mean()),
        Outcome("accuracy", reported.accuracy, (truth == predicted).mean()),
        Outcome("sensitivity", last.sensitivity, recalls[-1]),
        Outcome("specificity", last.specificity, confusion[:-1, :-1].sum() / confusion[:-1].sum()),
    ]


def _of_numbers(result: NumberResult, values: Floats, estimates: Floats) -> list[Outcome]:
    reported, errors, top = result.ensemble, estimates - values, values >= _SCALE[-2]
    return [
        Outcome("MAE", reported.errors.mae, np.abs(errors).mean()),
        Outcome("RMSE", reported.errors.rmse, np.sqrt((errors**2).mean())),
        *_of_decisions(reported.decision, 1 * top, 1 * (estimates >= reported.threshold))[2:],
        Outcome("AUC", reported.decision.auc, float(roc_auc_score(top, estimates))),
    ]


@dataclass(frozen=True)
class Coverage:
    """One figure over many runs. All but `withheld` are of the runs that showed it."""

    withheld: float
    shown: int
    covered: float
    reported: float  # the mean, as are the next two
    truth: float
    width: float

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Self:
        rows = [
            (it.low <= each.truth <= it.high, it.value, each.truth, it.high - it.low)
            for each in outcomes
            if (it := each.reported)
        ]
        means = np.mean(rows or [[np.nan] * 4], axis=0)
        return cls(1 - len(rows) / len(outcomes), len(rows), *means)


def coverage(seeds: Iterable[int], labels: Labels, epsilon: float | None) -> dict[str, Coverage]:
    """By figure, its coverage over the federations of these seeds."""
    by_figure = defaultdict(list)
    for seed in seeds:
        for outcome in one_run(seed, labels, epsilon):
            by_figure[outcome.figure].append(outcome)
    return {figure: Coverage.of(outcomes) for figure, outcomes in by_figure.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--labels", nargs="+", choices=get_args(Labels), default=get_args(Labels))
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.runs)
    print("| Labels | ε | Figure | Withheld | Covered | Mean reported | Mean true | Mean width |")
    print("|---" * 8 + "|")
    for labels in options.labels:
        for epsilon in EPSILONS:
            for figure, it in coverage(seeds, labels, epsilon).items():
                means = f"{it.covered:.0%} | {it.reported:.3f} | {it.truth:.3f} | {it.width:.2f}"
                print(
                    f"| {labels} | {f'{epsilon:g}' if epsilon else 'exact'} | {figure} "
                    f"| {it.withheld:.0%} | {means if it.shown else '| | |'} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
