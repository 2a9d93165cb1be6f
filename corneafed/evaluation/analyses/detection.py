"""The ensemble as a yes-or-no test: its rates at each threshold, and its decision curve."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.data.cases import Target
from corneafed.evaluation.analyses.calibration import Risks
from corneafed.evaluation.analyses.operating_point import flag_classes, is_positive, positive_score
from corneafed.evaluation.ensemble import outputs_of
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.metrics import wilson
from corneafed.evaluation.predictions import eval_mask
from corneafed.evaluation.results import (
    ClassResult,
    Detection,
    Estimate,
    NetBenefit,
    NumberResult,
    ThresholdRow,
)
from corneafed.federation.contributions import Contributions, Rows, Tally, by_patient
from corneafed.federation.query import Statistic
from corneafed.federation.site_context import SiteContext

RISKS = tuple(step / 20 for step in range(1, 20))  # the points of a decision curve
_TN, _FP, _FN, _TP = range(4)


@dataclass(frozen=True)
class Flagged:
    """The scored cases at each threshold, in four cells: TN, FP, FN and TP."""

    thresholds: tuple[float, ...]
    patients: Floats  # `(2,)`: with a negative case, and with a positive one
    cases: Floats  # `(thresholds, 4)`
    products: Floats  # `(thresholds, 4, 4)`: of each patient's counts, which gives the intervals

    def rows(self) -> tuple[ThresholdRow, ...]:
        return tuple(
            ThresholdRow(
                threshold=threshold,
                sensitivity=self._share(index, _TP, _FN),
                specificity=self._share(index, _TN, _FP),
                ppv=self._share(index, _TP, _FP),
                npv=self._share(index, _TN, _FN),
            )
            for index, threshold in enumerate(self.thresholds)
        )

    def net_benefits(self) -> tuple[NetBenefit, ...]:
        """Vickers and Elkin's: flagging at a risk r prices a false positive at r / (1 − r)."""
        shares = self.cases / self.cases.sum(axis=1, keepdims=True)
        return tuple(
            NetBenefit(
                risk=risk,
                model=tp - fp * risk / (1 - risk),
                flag_all=tp + fn - (tn + fp) * risk / (1 - risk),
            )
            for risk, (tn, fp, fn, tp) in zip(self.thresholds, shares, strict=True)
        )

    def _share(self, index: int, hit: int, miss: int) -> Estimate | None:
        cases = self.cases[index]
        if not (size := cases[hit] + cases[miss]):
            return None
        value, gradient = cases[hit] / size, np.zeros(4)
        gradient[[hit, miss]] = (1 - value) / size, -value / size
        variance = gradient @ self.products[index] @ gradient
        low, high = wilson(value, variance, size * self.patients.sum() / cases.sum())
        return Estimate(value=value, low=low, high=high)


class CountFlagged(Statistic[Flagged]):
    """Counts the scored cases whose `positive_score` reaches each threshold."""

    kind = "count_flagged"

    target: str
    scorer: tuple[Fusion, ...] | Risks  # never a subgroup, whose scores may have only ten bins
    thresholds: tuple[float, ...] = Field(max_length=len(RISKS))

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        target, outputs = site.targets[self.target], outputs_of(self.scorer, site, self.target)
        cases = eval_mask(site, self.target, outputs, site.folding.scored)
        truth = is_positive(site, target)[cases].astype(int)
        flagged = positive_score(target, outputs[cases])[:, None] >= np.array(self.thresholds)
        patients, counts = by_patient(site.patients[cases], np.eye(4)[2 * truth[:, None] + flagged])
        return [
            Tally(site.patients[cases], (truth,), (2,)).once_per_patient(),
            Rows(patients, counts),
            Rows(patients, counts[..., None] * counts[..., None, :]),
        ]

    def read(self, totals: Sequence[Floats]) -> Flagged:
        return Flagged(self.thresholds, *totals)


def table_thresholds(target: Target) -> tuple[float, ...]:
    """Tenths of a probability. For a number, even steps around the start of its top band."""
    if not target.numeric:
        return tuple(step / 10 for step in range(1, 10))
    below, edge, top = target.edges[-3:]
    step = float(f"{min(edge - below, top - edge) / 4:.1g}")
    steps = (round(edge + step * each, 9) for each in range(-4, 5))
    return tuple(each for each in steps if target.edges[0] < each < top)


def detection(
    result: ClassResult | NumberResult, table: Flagged | None = None, risks: Flagged | None = None
) -> Detection:
    """The rates of the model's own answers. `table` and `risks` add those at other thresholds."""
    if isinstance(result, NumberResult):
        decision = result.ensemble.decision
        sensitivity, specificity = decision.sensitivity, decision.specificity
    else:  # to detect any later class is to rule out the first
        first = result.ensemble.by_class[next(iter(result.target.classes))]
        sensitivity, specificity = first.specificity, first.sensitivity
    negative, positive = flag_classes(result.target)
    return Detection(
        negative=negative,
        positive=positive,
        sensitivity=sensitivity,
        specificity=specificity,
        thresholds=table.rows() if table else (),
        decision_curve=risks.net_benefits() if risks else (),
    )
