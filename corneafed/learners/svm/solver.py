"""Many SVMs solved together: each step, sites sum the loss and gradient of every one.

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
_TOLERANCE = 1e-3  # of the objective
_MAX_STEPS = 100


def hinge(margins: Floats) -> tuple[Floats, Floats]:
    """The hyperbola that has max(0, 1 − margin) as its asymptotes, and its slope."""
    root = np.hypot(1 - margins, _SMOOTHING)
    loss = (1 - margins + root) / 2
    return loss, -loss / root


class TrainingSet(Spec):
    """What one member learns one target from."""

    encoder: Encoder
    scaler: Scaler
    target: str
    class_weights: Floats
    copies: tuple[tuple[Augmentation, ...], ...]  # by class

    def rows(self, site: SiteContext) -> tuple[Ints, Floats]:
        """The labelled training cases and their copies: each one's case, and its scores."""
        cases, standardised = standardised_features(site, self.encoder, self.scaler)
        known, classes = site.labelled(self.target)[cases], site.classes(self.target)
        cases, standardised = cases[known], standardised[known]
        wanted = [(case, how) for case in cases for how in self.copies[classes[case]]]
        copies = [augmented(site.cases[case], how, name=repr(how)) for case, how in wanted]
        _, copied = self.scaler(self.encoder.encode(copies, site.resources))
        sources = np.array([case for case, _ in wanted], dtype=int)
        return np.concatenate([cases, sources]), np.vstack([standardised, copied])


@dataclass(frozen=True)
class Problem:
    examples: TrainingSet
    design: Design
    cases: Ints
    mapped: Floats


_PROBLEMS = StateKey[dict[tuple[str, int], Problem]]("SVM problems", dict)


class PrepareProblems(Notice):
    """Sites lift the examples by each design, in place of what they held under this name."""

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
    """Names a problem that the sites hold."""

    name: str
    position: int
    of: tuple[str, ...]  # its inputs, for the gate
    shape: tuple[int, int]  # its numbers of SVMs and of lifted features

    def at(self, site: SiteContext) -> Problem:
        problem = site.state[_PROBLEMS][self.name, self.position]
        if problem.examples.encoder.inputs() != self.of:
            raise ValueError(f"{self.name} was posed on other inputs")
        return problem


def prepare_problems(
    aggregator: Aggregator, name: str, examples: TrainingSet, designs: Sequence[Design]
) -> list[ProblemRef]:
    aggregator.notify(PrepareProblems(name=name, examples=examples, designs=tuple(designs)))
    shapes = [(len(design.sides), design.kernel.size + 1) for design in designs]
    of = examples.encoder.inputs()
    return [ProblemRef(name=name, position=n, of=of, shape=shape) for n, shape in enumerate(shapes)]


class HingeLoss(Statistic[tuple[Floats, Floats]]):
    kind = "svm_hinge"

    problem_ref: ProblemRef
    weights: Floats  # by cost, SVM and lifted feature

    def inputs(self) -> Collection[str]:
        return self.problem_ref.of

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        problem = self.problem_ref.at(site)
        examples, patients = problem.examples, site.patients[problem.cases]
        classes = site.classes(examples.target)[problem.cases]
        # A case shares its weight with its copies, so that they add variety and no bias.
        shares = examples.class_weights / [1 + len(each) for each in examples.copies]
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
    """Minimise |w|² / 2 + cost × Σ hinge, with a free bias. Weights are as in `HingeLoss`."""
    searches = {
        problem_ref: Lbfgs((len(each), *problem_ref.shape)) for problem_ref, each in costs.items()
    }
    unsolved = dict(searches)
    with progress("Solving SVMs", len(searches)) as advance:
        for step in range(_MAX_STEPS):
            sums = aggregator.sum_many(
                {p: HingeLoss(problem_ref=p, weights=s.trial) for p, s in unsolved.items()}
            )
            for problem_ref, (loss, gradient) in sums.items():
                cost, normal = (
                    costs[problem_ref][:, None],
                    searches[problem_ref].trial.astype(float),
                )
                normal[..., -1] = 0
                to_gain = searches[problem_ref].advance(
                    (normal**2).sum(axis=-1) / 2 + cost * loss, normal + cost[..., None] * gradient
                )
                if step and to_gain.max() < _TOLERANCE:
                    del unsolved[problem_ref]
                    advance(1)
    return {problem_ref: search.best for problem_ref, search in searches.items()}
