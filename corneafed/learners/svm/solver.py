"""Solves many SVMs together: at each step, sites sum the loss and gradient of every one.

The hinge is smoothed. The true hinge's gradient is a sum over the support vectors alone, so two
steps would differ by the few patients who crossed the margin. Here every patient of the SVM's
classes has a weight above zero in every sum, and all the weights change at every step.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.common.progress import Progress
from corneafed.common.spec import Spec
from corneafed.features.augmentations import Augmentation, augmented
from corneafed.features.encoders import Encoder
from corneafed.features.scaler import Scaler
from corneafed.federation.contributions import Contributions, Products, Rows
from corneafed.federation.query import Aggregator, Notice, Statistic
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext
from corneafed.learners.closed_form.moments import standardised_features
from corneafed.learners.svm.lbfgs import Lbfgs
from corneafed.learners.svm.machine import Design

_SMOOTHING = 0.25
_TOLERANCE = 1e-3  # stop when a step is expected to lower the objective by less than this share
MAX_STEPS = 100


def hinge(margins: Floats) -> tuple[Floats, Floats]:
    """The smoothed hinge loss and its slope: a hyperbola with asymptotes max(0, 1 − margin)."""
    root = np.hypot(1 - margins, _SMOOTHING)
    loss = (1 - margins + root) / 2
    return loss, -loss / root


class TrainingSet(Spec):
    """Describes the cases and augmentations from which one member learns one target."""

    encoder: Encoder
    scaler: Scaler
    target: str
    class_weights: Floats  # (classes,)
    copies: tuple[tuple[Augmentation, ...], ...]  # the augmentations of each class

    def rows(self, site: SiteContext) -> tuple[Ints, Floats]:
        """The labelled training cases, followed by their augmentations.

        Returns each row's case position, `(rows,)`, and standardised features, `(rows, features)`.
        """
        cases, standardised = standardised_features(site, self.encoder, self.scaler)
        known, classes = site.labelled(self.target)[cases], site.classes(self.target)
        cases, standardised = cases[known], standardised[known]
        pairs = [
            (case, augmentation) for case in cases for augmentation in self.copies[classes[case]]
        ]
        new_cases = [
            augmented(site.cases[case], augmentation, name=repr(augmentation))
            for case, augmentation in pairs
        ]
        _, new_rows = self.scaler(self.encoder.encode(new_cases, site.resources))
        sources = np.array([case for case, _ in pairs], dtype=int)
        return np.concatenate([cases, sources]), np.vstack([standardised, new_rows])


@dataclass(frozen=True)
class Problem:
    """A training set mapped to one design's random features. It stays at the site."""

    training_set: TrainingSet
    design: Design
    cases: Ints  # (rows,): each row's case position
    mapped: Floats  # (rows, random features + 1)


_PROBLEMS = StateKey[dict[tuple[str, int], Problem]]("SVM problems", dict)


class PrepareProblems(Notice):
    """Has sites build a `Problem` for each design, replacing any held under this name."""

    kind = "svm_pose"

    name: str
    examples: TrainingSet
    designs: tuple[Design, ...]

    def apply(self, site: SiteContext) -> None:
        problems = site.state[_PROBLEMS]
        for key in [key for key in problems if key[0] == self.name]:
            del problems[key]
        cases, standardised = self.examples.rows(site)
        for position, design in enumerate(self.designs):
            mapped = design.feature_map(standardised)
            problems[self.name, position] = Problem(self.examples, design, cases, mapped)


class ProblemRef(Spec):
    """Identifies a `Problem` that the sites hold."""

    name: str
    position: int
    of: tuple[str, ...]  # the names of its inputs, for the gate
    shape: tuple[int, int]  # (SVMs, random features + 1)

    def at(self, site: SiteContext) -> Problem:
        """The site's problem, after a check that it has the inputs declared to the gate."""
        problem = site.state[_PROBLEMS][self.name, self.position]
        if problem.training_set.encoder.inputs() != self.of:
            raise ValueError(f"{self.name} was prepared on other inputs")
        return problem


def prepare_problems(
    aggregator: Aggregator, name: str, training_set: TrainingSet, designs: Sequence[Design]
) -> list[ProblemRef]:
    """Have sites build a problem for each design, and return a reference to each."""
    aggregator.notify(PrepareProblems(name=name, examples=training_set, designs=tuple(designs)))
    shapes = [(len(design.sides), design.kernel.size + 1) for design in designs]
    of = training_set.encoder.inputs()
    return [ProblemRef(name=name, position=n, of=of, shape=shape) for n, shape in enumerate(shapes)]


class HingeLoss(Statistic[tuple[Floats, Floats]]):
    """Sums each SVM's class-weighted hinge loss, `(costs, SVMs)`, and its gradient."""

    kind = "svm_hinge"

    problem_ref: ProblemRef
    weights: Floats  # (costs, SVMs, random features + 1)

    def inputs(self) -> Collection[str]:
        return self.problem_ref.of

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        problem = self.problem_ref.at(site)
        training_set, patients = problem.training_set, site.patients[problem.cases]
        classes = site.classes(training_set.target)[problem.cases]
        # A case shares its weight with its augmentations, so that they add variety and no bias.
        shares = training_set.class_weights / [1 + len(each) for each in training_set.copies]
        sides = np.tile(problem.design.sides.T[classes], len(self.weights))
        loss, slope = hinge(sides * (problem.mapped @ np.concatenate(self.weights).T))
        pull = shares[classes, None] * sides
        return [
            Rows(patients, loss * np.abs(pull)),
            Products(patients, (slope * pull).astype(np.float32), problem.mapped),
        ]

    def read(self, totals: Sequence[Floats]) -> tuple[Floats, Floats]:
        return totals[0].reshape(self.weights.shape[:-1]), totals[1].reshape(self.weights.shape)


def solve(
    aggregator: Aggregator, costs: Mapping[ProblemRef, Floats], progress: Progress
) -> dict[ProblemRef, Floats]:
    """Minimise |w|² / 2 + cost × Σ hinge for each problem, at each of its `costs`.

    Returns the weights of each problem, `(costs, SVMs, random features + 1)`.
    """
    searches = {ref: Lbfgs((len(each), *ref.shape)) for ref, each in costs.items()}
    unsolved = dict(searches)
    with progress("Solving SVMs", len(searches)) as advance:
        for step in range(MAX_STEPS):
            sums = aggregator.sum_many(
                {ref: HingeLoss(problem_ref=ref, weights=s.trial) for ref, s in unsolved.items()}
            )
            for ref, (loss, gradient) in sums.items():
                cost, normal = costs[ref][:, None], searches[ref].trial.astype(float)
                normal[..., -1] = 0  # the bias is not penalised
                expected_decrease = searches[ref].advance(
                    (normal**2).sum(axis=-1) / 2 + cost * loss, normal + cost[..., None] * gradient
                )
                if step and expected_decrease.max() < _TOLERANCE:
                    del unsolved[ref]
                    advance(1)
    return {ref: search.best for ref, search in searches.items()}
