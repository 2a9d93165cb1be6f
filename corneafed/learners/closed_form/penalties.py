"""Choosing a head's penalty and gain from its left-out outputs.

Each fold is scored with the penalty that is best on the other folds. A penalty also shrinks the
scores, and pooling scores of different scales would rank cases by their fold. So every fold's
scores are put on the scale of the saved head, which keeps their order within the fold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.data.cases import Target
from corneafed.data.folds import choose
from corneafed.evaluation.classification import TRAINED_ON_EACH_OTHER
from corneafed.evaluation.predictions import (
    PREDICTIONS,
    PREDICTIONS_WITHOUT_SITE,
    losses_by_fold,
    scatter_rows,
)
from corneafed.federation.contributions import Contributions, Rows
from corneafed.federation.query import Aggregator, Notice, Statistic
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext
from corneafed.learners.closed_form.member import finish, limits_of
from corneafed.learners.closed_form.solver import RULED_OUT

# Penalties are multiples of the number of features, so one grid suits any backbone.
PENALTIES = np.logspace(-2.5, 2, 10)
# With more features than patients the discriminant is overconfident; a gain below 1 corrects that.
GAINS = 2.0 ** np.arange(-4, 1.5, 0.5)
_LEAST_SPREAD = 1e-6  # a smaller one may be rounding error

Named = tuple[str, str]
"""A head, by its member and its target."""


@dataclass(frozen=True)
class LeftOutScores:
    """One head's outputs at every penalty, each from a fit without the case's patient or site."""

    target: Target
    cases: Ints  # positions at the site
    outputs: Floats  # (penalties, cases, responses)
    mean: Floats  # (responses,), over the training cases of all sites

    @property
    def scores(self) -> Floats:
        """What a penalty shrinks: logits, or distances from the mean. `(penalties, cases, ...)`."""
        return self.outputs - self.mean if self.target.numeric else self.outputs[..., :-1]

    def predictions(self, scores: Floats) -> Floats:
        return finish(scores + self.mean if self.target.numeric else scores, limits_of(self.target))

    def spreads(self) -> Floats:
        """How far each case's scores are from saying nothing, `(penalties, cases)`."""
        scores = self.scores
        if self.target.numeric:
            return np.abs(scores[..., 0]) / np.ptp(self.target.edges)
        highest = scores.max(axis=-1, keepdims=True)
        return np.where(scores > RULED_OUT / 2, highest - scores, 0).max(axis=-1)


PATIENT_LEFT_OUT = StateKey[dict[Named, LeftOutScores]]("leave-one-patient-out outputs", dict)
# Stored only if other sites also have cases for the member.
SITE_LEFT_OUT = StateKey[dict[Named, LeftOutScores]]("leave-one-site-out outputs", dict)


class PenaltyLosses(Statistic[tuple[Floats, Floats]]):
    """Sums the leave-one-patient-out loss of each penalty and gain, `(folds, options)`.

    With it comes the scale of each penalty's scores, `(penalties,)`: the geometric mean of their
    spreads, which uses no label.
    """

    kind = "penalty_losses"

    member: str
    target: str
    class_weights: Floats  # (classes,)

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        left_out = site.state[PATIENT_LEFT_OUT][self.member, self.target]
        known = site.labelled(self.target)[left_out.cases]
        cases, gains = left_out.cases[known], _gains(left_out.target)[:, None, None]
        outputs = left_out.predictions(np.concatenate(left_out.scores[:, None, known] * gains))
        spreads = np.fmax(left_out.spreads()[:, known], _LEAST_SPREAD)
        return [
            losses_by_fold(site, self.target, cases, outputs, self.class_weights),
            Rows(site.patients[cases], np.log(spreads).T),
            Rows(site.patients[cases], np.ones(len(cases))),
        ]

    def read(self, totals: Sequence[Floats]) -> tuple[Floats, Floats]:
        losses, log_spreads, cases = totals
        return losses, np.exp(log_spreads / max(float(cases), 1))


class UsePenalties(Notice):
    """Has sites store, as a member's predictions, the left-out outputs chosen for each fold."""

    kind = "use_penalties"

    member: str
    target: str
    by_fold: Ints  # (folds,): the index of each fold's penalty
    gains: Floats  # (folds,)

    def apply(self, site: SiteContext) -> None:
        name = self.member, self.target
        outputs = self._chosen(site, site.state[PATIENT_LEFT_OUT][name])
        without_site = (
            self._chosen(site, site.state[SITE_LEFT_OUT][name])
            if name in site.state[SITE_LEFT_OUT]
            else np.full_like(outputs, np.nan)
        )
        site.state[PREDICTIONS].add(self.target, self.member, outputs)
        site.state[PREDICTIONS_WITHOUT_SITE].add(self.target, self.member, without_site)
        site.state[TRAINED_ON_EACH_OTHER] = True

    def _chosen(self, site: SiteContext, left_out: LeftOutScores) -> Floats:
        folds = site.folds[left_out.cases]
        scores = left_out.scores[self.by_fold[folds], np.arange(len(folds))]
        chosen = left_out.predictions(self.gains[folds, None] * scores)
        return scatter_rows(chosen, left_out.cases, len(site.cases))


def use_best_penalties(
    aggregator: Aggregator, class_weights: Mapping[Named, Floats], targets: Mapping[str, Target]
) -> dict[Named, tuple[float, float]]:
    """Have the sites score each head in `class_weights`, and return its best penalty and gain."""
    totals = aggregator.sum_many(
        {
            (member, target): PenaltyLosses(member=member, target=target, class_weights=weights)
            for (member, target), weights in class_weights.items()
        }
    )
    chosen = {}
    for (member, target), (losses, scales) in totals.items():
        gains, (best, by_fold) = _gains(targets[target]), choose(losses)
        penalty, gain, by_fold = best // len(gains), gains[best % len(gains)], by_fold // len(gains)
        rescaled = gain * scales[penalty] / scales[by_fold]
        aggregator.notify(
            UsePenalties(member=member, target=target, by_fold=by_fold, gains=rescaled)
        )
        chosen[member, target] = float(PENALTIES[penalty]), float(gain)
    return chosen


def _gains(target: Target) -> Floats:
    return np.ones(1) if target.numeric else GAINS
