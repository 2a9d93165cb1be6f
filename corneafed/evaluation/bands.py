"""A numeric target evaluated as classes: its bands, and the binary decision for the top band.

Estimates shrink toward the mean, so the best threshold for that decision is seldom the band's edge.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.data.cases import Target
from corneafed.data.folds import FOLDS
from corneafed.evaluation.classification import EvalSlice
from corneafed.evaluation.ensemble import Scorer, outputs_of
from corneafed.evaluation.predictions import eval_mask
from corneafed.federation.contributions import Contributions, Tally
from corneafed.federation.query import Statistic
from corneafed.federation.site_context import SiteContext

_STEPS = 190  # the candidate thresholds divide the scale into this many equal steps


def decision_classes(target: Target) -> tuple[str, str]:
    """The names of the negative and the positive class of the top-band decision."""
    top = list(target.classes)[-1]
    return f"not {top}", top


class BandSlice(EvalSlice):
    """Evaluates numeric estimates as classes, by cutting them at thresholds.

    A case's score for a class is the signed distance from its estimate to the nearest edge of that
    class: positive inside it, negative outside.
    """

    kind = "cuts"

    edges: tuple[float, ...]  # where each true class after the first starts
    by_fold: tuple[tuple[float, ...], ...]  # for each fold, where the predicted classes start

    @classmethod
    def bands(cls, target: Target, scorer: Scorer) -> Self:
        """The slice for all the target's bands, with estimates cut at the bands' own edges."""
        inner = target.edges[1:-1]
        return cls(
            target=target.name,
            scorer=scorer,
            classes=tuple(target.classes),
            edges=inner,
            by_fold=(inner,) * FOLDS,
        )

    @classmethod
    def decision(cls, target: Target, scorer: Scorer, thresholds: Sequence[float]) -> Self:
        """The slice for the top band against the rest, with one threshold for each fold."""
        return cls(
            target=target.name,
            scorer=scorer,
            classes=decision_classes(target),
            edges=target.edges[-2:-1],
            by_fold=tuple((threshold,) for threshold in thresholds),
        )

    def cells(self, site: SiteContext) -> tuple[Ints, Ints, Ints, Ints]:
        outputs = outputs_of(self.scorer, site, self.target)
        cases = eval_mask(site, self.target, outputs, site.folding.scored)
        estimates = outputs[cases]
        truth = np.searchsorted(self.edges, site.values(self.target)[cases], side="right")
        predicted = (estimates >= np.array(self.by_fold)[site.folds[cases]]).sum(axis=1)
        inside = np.minimum(estimates - (-np.inf, *self.edges), (*self.edges, np.inf) - estimates)
        span = np.ptp(site.targets[self.target].edges) / (5 if self.coarse else 1)
        bins = np.searchsorted(np.linspace(-span, span, self.bins - 1), inside)
        return site.patients[cases], truth, predicted, bins


class CountSides(Statistic[Floats]):
    """Histograms of the estimates below and in the top band, for choosing a threshold.

    The total is `(folds, 2, thresholds)`. A case counts at the highest threshold that it reaches.
    """

    kind = "count_sides"

    target: str
    scorer: Scorer

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        target, outputs = site.targets[self.target], outputs_of(self.scorer, site, self.target)
        cases = eval_mask(site, self.target, outputs, site.folding.choosing)
        in_top = (site.values(self.target)[cases] >= target.edges[-2]).astype(int)
        reached = np.searchsorted(
            _candidate_thresholds(target)[1:], outputs[cases, 0], side="right"
        )
        cells = site.folds[cases], in_top, reached
        return [Tally(site.patients[cases], cells, (FOLDS, 2, _STEPS + 1))]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return totals[0]


@dataclass(frozen=True)
class Threshold:
    """The estimate from which a case is predicted to be in the top band."""

    best: float  # for the saved model
    by_fold: tuple[float, ...]  # for scoring: each is chosen without its fold

    @classmethod
    def of(cls, target: Target, sides: Floats) -> Self:
        """Choose by Youden's index, from the total of `CountSides`: `(folds, 2, thresholds)`."""
        total = sides.sum(axis=0)
        return cls(youden(target, total), tuple(youden(target, total - fold) for fold in sides))


def youden(target: Target, sides: Floats) -> float:
    """The threshold that maximises sensitivity + specificity, from counts `(2, thresholds)`.

    A tie goes to the threshold nearest the band's edge. If either side has no case, the result is
    the edge itself.
    """
    candidates, edge = _candidate_thresholds(target), target.edges[-2]
    predicted_positive = sides[:, ::-1].cumsum(axis=1)[:, ::-1]
    if (predicted_positive[:, 0] < 1).any():
        return edge
    false_rate, true_rate = predicted_positive / predicted_positive[:, :1]
    index = (true_rate - false_rate).round(9)
    best = candidates[index == index.max()]
    return float(best[np.abs(best - edge).argmin()])


def _candidate_thresholds(target: Target) -> Floats:
    return np.linspace(target.edges[0], target.edges[-1], _STEPS + 1)
