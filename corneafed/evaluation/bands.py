"""A numeric target read as classes: its bands, and the decision whether a case is in the top one.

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

_STEPS = 190  # of the scale, between the thresholds that are tried


def decision_classes(target: Target) -> tuple[str, str]:
    top = list(target.classes)[-1]
    return f"not {top}", top


class BandSlice(EvalSlice):
    """Estimates cut into classes. A case's score for a class is how far inside it it lies."""

    kind = "cuts"

    edges: tuple[float, ...]  # where each true class after the first starts
    by_fold: tuple[tuple[float, ...], ...]  # the same for each fold's estimates

    @classmethod
    def bands(cls, target: Target, scorer: Scorer) -> Self:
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
    """Cases by fold, by whether they are in the top band, and by the last threshold they reach."""

    kind = "count_sides"

    target: str
    scorer: Scorer

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        target, outputs = site.targets[self.target], outputs_of(self.scorer, site, self.target)
        cases = eval_mask(site, self.target, outputs, site.folding.choosing)
        in_top = (site.values(self.target)[cases] >= target.edges[-2]).astype(int)
        reached = np.searchsorted(_tried(target)[1:], outputs[cases, 0], side="right")
        cells = site.folds[cases], in_top, reached
        return [Tally(site.patients[cases], cells, (FOLDS, 2, _STEPS + 1))]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return totals[0]


@dataclass(frozen=True)
class Threshold:
    best: float  # for the saved model
    by_fold: tuple[float, ...]  # for scoring: each is the best without that fold

    @classmethod
    def of(cls, target: Target, sides: Floats) -> Self:
        total = sides.sum(axis=0)
        return cls(youden(target, total), tuple(youden(target, total - fold) for fold in sides))


def youden(target: Target, sides: Floats) -> float:
    """Where sensitivity + specificity is highest; among equals, the nearest to the band's edge."""
    tried, edge = _tried(target), target.edges[-2]
    called = sides[:, ::-1].cumsum(axis=1)[:, ::-1]
    if (called[:, 0] < 1).any():
        return edge
    false, true = called / called[:, :1]
    index = (true - false).round(9)
    best = tried[index == index.max()]
    return float(best[np.abs(best - edge).argmin()])


def _tried(target: Target) -> Floats:
    return np.linspace(target.edges[0], target.edges[-1], _STEPS + 1)
