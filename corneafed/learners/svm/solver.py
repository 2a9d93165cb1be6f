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
from corneafed.common.resources import Workbench
from corneafed.common.spec import Spec
from corneafed.features.augmentations import Alteration, altered
from corneafed.features.encoders import Encoder
from corneafed.federation.contributions import Products, Rows, Terms
from corneafed.federation.query import Ask, Notice, Statistic
from corneafed.federation.site_context import Site
from corneafed.learners.closed_form.moments import Scaler, training_scores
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


class Examples(Spec):
    """What one member learns one target from."""

    encoder: Encoder
    scaler: Scaler
    target: str
    class_weights: Floats
    copies: tuple[tuple[Alteration, ...], ...]  # by class

    def rows(self, site: Site) -> tuple[Ints, Floats]:
        """The labelled training cases and their copies: each one's case, and its scores."""
        cases, scores = training_scores(site, self.encoder, self.scaler)
        known, classes = site.labelled(self.target)[cases], site.classes(self.target)
        cases, scores = cases[known], scores[known]
        wanted = [(case, how) for case in cases for how in self.copies[classes[case]]]
        copies = [altered(site.cases[case], how, name=repr(how)) for case, how in wanted]
        _, copied = self.scaler(self.encoder.encode(copies, site.kept(Workbench)))
        sources = np.array([case for case, _ in wanted], dtype=int)
        return np.concatenate([cases, sources]), np.vstack([scores, copied])


@dataclass(frozen=True)
class Problem:
    examples: Examples
    design: Design
    cases: Ints
    lifted: Floats


class _Problems(dict[tuple[str, int], Problem]):
    pass


class Pose(Notice):
    """Sites lift the examples by each design, in place of what they held under this name."""

    kind = "svm_pose"

    name: str
    examples: Examples
    designs: tuple[Design, ...]

    def apply(self, site: Site) -> None:
        problems = site.kept(_Problems)
        for key in [key for key in problems if key[0] == self.name]:
            del problems[key]
        cases, scores = self.examples.rows(site)
        for position, design in enumerate(self.designs):
            lifted = design.lift(scores)
            problems[self.name, position] = Problem(self.examples, design, cases, lifted)


class Posed(Spec):
    """Names a problem that the sites hold."""

    name: str
    position: int
    of: tuple[str, ...]  # its inputs, for the gate
    shape: tuple[int, int]  # its numbers of SVMs and of lifted features

    def at(self, site: Site) -> Problem:
        problem = site.kept(_Problems)[self.name, self.position]
        if problem.examples.encoder.inputs() != self.of:
            raise ValueError(f"{self.name} was posed on other inputs")
        return problem


def pose(ask: Ask, name: str, examples: Examples, designs: Sequence[Design]) -> list[Posed]:
    ask.tell(Pose(name=name, examples=examples, designs=tuple(designs)))
    shapes = [(len(design.sides), design.kernel.size + 1) for design in designs]
    of = examples.encoder.inputs()
    return [Posed(name=name, position=n, of=of, shape=shape) for n, shape in enumerate(shapes)]


class HingeLoss(Statistic[tuple[Floats, Floats]]):
    kind = "svm_hinge"

    posed: Posed
    weights: Floats  # by cost, SVM and lifted feature

    def inputs(self) -> Collection[str]:
        return self.posed.of

    def contribute(self, site: Site) -> Sequence[Terms]:
        problem = self.posed.at(site)
        examples, patients = problem.examples, site.patients[problem.cases]
        classes = site.classes(examples.target)[problem.cases]
        # A case shares its weight with its copies, so that they add variety and no bias.
        shares = examples.class_weights / [1 + len(each) for each in examples.copies]
        sides = np.tile(problem.design.sides.T[classes], len(self.weights))
        loss, slope = hinge(sides * (problem.lifted @ np.concatenate(self.weights).T))
        pull = shares[classes, None] * sides
        return [
            Rows(patients, loss * np.abs(pull)),
            Products(patients, (slope * pull).astype(np.float32), problem.lifted),
        ]

    def read(self, totals: Sequence[Floats]) -> tuple[Floats, Floats]:
        return totals[0].reshape(self.weights.shape[:-1]), totals[1].reshape(self.weights.shape)


def solve(ask: Ask, costs: Mapping[Posed, Floats], progress: Progress) -> dict[Posed, Floats]:
    """Minimise |w|² / 2 + cost × Σ hinge, with a free bias. Weights are as in `HingeLoss`."""
    searches = {posed: Lbfgs((len(each), *posed.shape)) for posed, each in costs.items()}
    unsolved = dict(searches)
    with progress("Solving SVMs", len(searches)) as advance:
        for step in range(_MAX_STEPS):
            sums = ask.each({p: HingeLoss(posed=p, weights=s.trial) for p, s in unsolved.items()})
            for posed, (loss, gradient) in sums.items():
                cost, normal = costs[posed][:, None], searches[posed].trial.astype(float)
                normal[..., -1] = 0
                to_gain = searches[posed].advance(
                    (normal**2).sum(axis=-1) / 2 + cost * loss, normal + cost[..., None] * gradient
                )
                if step and to_gain.max() < _TOLERANCE:
                    del unsolved[posed]
                    advance(1)
    return {posed: search.best for posed, search in searches.items()}
