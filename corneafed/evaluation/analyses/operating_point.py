"""The operating point: the threshold that reaches a requested sensitivity.

The positive cases are those of every class after the first, or, for a numeric target, those in the
top band.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import betaincinv

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.common.spec import Spec
from corneafed.data.cases import Target
from corneafed.data.folds import FOLDS
from corneafed.evaluation.classification import BINS, EvalSlice
from corneafed.evaluation.ensemble import Ensemble, on_every_fold, outputs_of
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.metrics import bin_edges, bin_of
from corneafed.evaluation.predictions import eval_mask
from corneafed.evaluation.results import Estimate
from corneafed.federation.contributions import Contributions, Tally
from corneafed.federation.query import Aggregator, Statistic
from corneafed.federation.site_context import SiteContext


class OperatingThreshold(Spec):
    """A case is flagged when its `positive_score` reaches the threshold."""

    sensitivity: float  # the requested sensitivity, not the measured one
    threshold: float
    cases: int | None = None  # the positive cases that it was chosen on; None in an older model

    def expected(self) -> Estimate | None:
        """The sensitivity on new cases like those, with its 95% interval.

        The share of new scores above the r-th lowest of n follows a Beta(n + 1 − r, r).
        """
        if not self.cases:
            return None
        rank = _rank(self.sensitivity, self.cases)
        above = self.cases + 1 - rank
        low, high = betaincinv(above, rank, [0.025, 0.975]).tolist()
        return Estimate(value=above / (self.cases + 1), low=low, high=high)

    def claim(self) -> str:
        """What may be said of its sensitivity, as whole sentences."""
        asked = f"A sensitivity of {self.sensitivity:g} was asked for."
        if (expected := self.expected()) is None:
            return f"{asked} The model does not record whether it had enough cases to reach that."
        value, low, high = (
            f"{math.floor(1000 * each + 1e-9) / 1000:g}"  # down, so that nothing reads as 1
            for each in (expected.value, expected.low or 0, expected.high or 1)
        )
        claim = (
            f"{asked} From the {self.cases} positive cases that set the threshold, expect {value} "
            f"(95% interval {low} to {high})."
        )
        if expected.value > self.sensitivity - 1e-9 or self.sensitivity == 1:
            return claim
        needed = math.ceil(self.sensitivity / (1 - self.sensitivity) - 1e-9)
        return f"{claim} Reaching {self.sensitivity:g} takes at least {needed} such cases."


def positive_score(target: Target, outputs: Floats) -> Floats:
    """The score that is thresholded: `(..., outputs)` to `(...)`.

    It is a numeric target's estimate, or the probability of not being in the first class.
    """
    return outputs[..., 0] if target.numeric else 1 - outputs[..., 0]


def is_positive(site: SiteContext, target: Target) -> Bools:
    """A mask `(cases,)` of the cases that should be flagged."""
    return site.classes(target.name) >= _first_positive_class(target)


def flag_classes(target: Target) -> tuple[str, str]:
    """The names of the negative and the positive side of the operating point."""
    names, first = list(target.classes), _first_positive_class(target)
    return " or ".join(names[:first]), " or ".join(names[first:])


class ThresholdedSlice(EvalSlice):
    """Evaluates the binary decision that each fold's operating threshold makes."""

    kind = "flagging"

    thresholds: tuple[float, ...]  # by fold

    def cells(self, site: SiteContext) -> tuple[Ints, Ints, Ints, Ints]:
        target, outputs = site.targets[self.target], outputs_of(self.scorer, site, self.target)
        cases = eval_mask(site, self.target, outputs, site.folding.scored)
        scores = positive_score(target, outputs[cases])
        flagged = scores >= np.array(self.thresholds)[site.folds[cases]]
        share = np.interp(scores, _scale(target), (0, 1))
        bins = bin_of(np.column_stack([1 - share, share]), self.bins)
        return site.patients[cases], is_positive(site, target)[cases] * 1, flagged * 1, bins


class CountPositives(Statistic[Floats]):
    """A histogram of the positive cases' scores. The total is `(folds, bins)`."""

    kind = "count_concern"

    target: str
    fusion: Fusion

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        target = site.targets[self.target]
        outputs = outputs_of(on_every_fold(self.fusion), site, self.target)
        cases = eval_mask(site, self.target, outputs, site.folding.choosing)
        cases &= is_positive(site, target)
        bins = bin_of(
            np.interp(positive_score(target, outputs[cases]), _scale(target), (0, 1)), BINS
        )
        return [Tally(site.patients[cases], (site.folds[cases], bins), (FOLDS, BINS))]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return totals[0]


def choose_thresholds(
    aggregator: Aggregator,
    targets: Sequence[Target],
    ensembles: Mapping[str, Ensemble],
    sensitivity: float,
) -> dict[str, tuple[OperatingThreshold, tuple[float, ...]]]:
    """Choose the thresholds that reach `sensitivity`.

    Returns, by target, the saved model's threshold, and for each fold one chosen without that fold.
    """
    counts = aggregator.sum_many(
        {
            (target.name, fusion): CountPositives(target=target.name, fusion=fusion)
            for target in targets
            for fusion in ensembles[target.name].chosen()
        }
    )

    def threshold(target: Target, fusion: Fusion, without: int | None) -> float:
        scores = counts[target.name, fusion][np.arange(FOLDS) != without].sum(axis=0)
        reached = np.argmax(scores.cumsum() > _rank(sensitivity, scores.sum()) - 0.5)
        return float(np.interp([0, *bin_edges(BINS)][reached], (0, 1), _scale(target)))

    return {
        t.name: (
            OperatingThreshold(
                sensitivity=sensitivity,
                threshold=threshold(t, ensembles[t.name].best, None),
                cases=round(counts[t.name, ensembles[t.name].best].sum()),
            ),
            tuple(threshold(t, each, fold) for fold, each in enumerate(ensembles[t.name].by_fold)),
        )
        for t in targets
    }


def _rank(sensitivity: float, cases: float) -> int:
    """The position of the threshold among the positive cases' scores, counting from the lowest."""
    # A new case is equally likely to fall in each of the n + 1 gaps between n scores.
    return max(math.floor((1 - sensitivity) * (cases + 1) + 1e-9), 1)


def _first_positive_class(target: Target) -> int:
    return len(target.classes) - 1 if target.numeric else 1


def _scale(target: Target) -> tuple[float, float]:
    return (target.edges[0], target.edges[-1]) if target.numeric else (0, 1)
