"""Solved SVMs on the held-out folds: validation chooses, and the test fold is only reported."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.evaluation.predictions import PREDICTIONS, losses_by_fold, scatter_rows, softmax
from corneafed.federation.contributions import Contributions, Tally
from corneafed.federation.query import Notice, Statistic
from corneafed.federation.site_context import SiteContext
from corneafed.learners.svm.solver import Problem, ProblemRef

GAINS = 2.0 ** np.arange(-1, 2.5, 0.5)  # from margins to logits


def _held_out(site: SiteContext, problem: Problem, folds: Sequence[int]) -> tuple[Ints, Floats]:
    """The labelled cases of these folds, without augmentations, and their random features."""
    training_set = problem.training_set
    cases = np.flatnonzero(site.within(folds) & site.labelled(training_set.target))
    scaler = training_set.scaler
    scores = scaler.scores(training_set.encoder.at(site)[cases])
    complete = np.isfinite(scores[:, scaler.recorded]).all(axis=1)  # the member sits out the rest
    return cases[complete], problem.design.feature_map(np.nan_to_num(scores[complete]))


class ValidationLosses(Statistic[Floats]):
    """Sums the validation loss of a problem's solutions, `(costs, gains)`."""

    kind = "svm_losses"

    problem_ref: ProblemRef
    weights: Floats  # (costs, SVMs, random features + 1)

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        problem = self.problem_ref.at(site)
        cases, mapped = _held_out(site, problem, site.folding.choosing)
        margins = [problem.design.margins(mapped, each) for each in self.weights]
        outputs = softmax(np.array([gain * each for each in margins for gain in GAINS]))
        training_set = problem.training_set
        return [
            losses_by_fold(site, training_set.target, cases, outputs, training_set.class_weights)
        ]

    def read(self, totals: Sequence[Floats]) -> Floats:
        # Rounding keeps ties from being broken by the order in which sites were added.
        return totals[0].sum(axis=0).reshape(len(self.weights), len(GAINS)).round(7)


class CountHits(Statistic[Floats]):
    """Counts each class's wrong and right predictions on the test fold, `(classes, 2)`."""

    kind = "svm_hits"

    problem_ref: ProblemRef
    weights: Floats  # (SVMs, random features + 1)

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        problem = self.problem_ref.at(site)
        cases, mapped = _held_out(site, problem, site.folding.scored)
        margins = problem.design.margins(mapped, self.weights)
        truth = site.classes(problem.training_set.target)[cases]
        hit = (margins.argmax(axis=1) == truth).astype(int)
        return [Tally(site.patients[cases], (truth, hit), (margins.shape[1], 2))]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return totals[0]


class SetWeights(Notice):
    """Has sites score their held-out cases with a member's final weights for one target."""

    kind = "svm_adopt"

    member: str
    problem_ref: ProblemRef
    weights: Floats  # (SVMs, random features + 1)

    def apply(self, site: SiteContext) -> None:
        problem = self.problem_ref.at(site)
        cases, mapped = _held_out(site, problem, [*site.folding.choosing, *site.folding.scored])
        outputs = scatter_rows(
            softmax(problem.design.margins(mapped, self.weights)), cases, len(site.cases)
        )
        site.state[PREDICTIONS].add(problem.training_set.target, self.member, outputs)
