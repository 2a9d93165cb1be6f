"""The calibration slope and intercept: logistic regressions of each class on its risk's logit.

They are fitted to the histogram of the risks. One more sum then takes a Newton step on the risks
themselves, which removes the bins' error, and gives intervals with the patient as the unit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from corneafed.common.arrays import Floats
from corneafed.evaluation.analyses.calibration import Risks, bin_risks
from corneafed.evaluation.metrics import MetricTables, Z, bin_edges, one_against_rest
from corneafed.evaluation.predictions import eval_mask
from corneafed.evaluation.results import Estimate
from corneafed.federation.contributions import Contributions, Rows, by_patient
from corneafed.federation.query import Statistic
from corneafed.federation.site_context import SiteContext

_SLOPE = 1  # the place of the slope in (intercept, slope); the intercept is at 0
_NEWTON_STEPS = 200


@dataclass(frozen=True)
class CalibrationLine:
    """One class's slope, and its intercept at a slope of 1."""

    slope: Estimate | None = None
    intercept: Estimate | None = None


class RefineCalibration(Statistic[CalibrationLine]):
    """Sums the gradient, information and squared patient gradients of one class's two fits."""

    kind = "refine_calibration"
    wide = True

    target: str
    risks: Risks
    position: int  # of the class
    line: tuple[float, float] | None  # the intercept and slope; None if the risks separate it
    intercept: float  # at a slope of 1

    @classmethod
    def of(cls, target: str, risks: Risks, tables: MetricTables) -> dict[int, Self]:
        """The query for each class that some of the cases have, and others lack."""
        logits, queries = _logits(bin_risks(tables)), {}
        for position, (events, others) in enumerate(zip(*one_against_rest(tables), strict=True)):
            if events.any() and others.any():
                yes, no = np.flatnonzero(events), np.flatnonzero(others)
                overlap = yes[0] < no[-1] and no[0] < yes[-1]
                line, offset = _designs(logits)
                queries[position] = cls(
                    target=target,
                    risks=risks,
                    position=position,
                    line=tuple(_fit(line, 0 * logits, events, others)) if overlap else None,
                    intercept=_fit(offset, logits, events, others)[0],
                )
        return queries

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        risks = self.risks.outputs(site, self.target)
        cases = eval_mask(site, self.target, risks, site.folding.scored)
        logits, patients = _logits(risks[cases, self.position]), site.patients[cases]
        truth, (line, offset) = site.classes(self.target)[cases] == self.position, _designs(logits)
        fits = [(offset, expit(logits + self.intercept))]
        fits += [(line, expit(line @ self.line))] if self.line else []
        contributions = []
        for design, fitted in fits:
            distinct, gradients = by_patient(patients, design * (truth - fitted)[:, None])
            contributions += [
                Rows(distinct, gradients),
                Rows(patients, _outer(design) * (fitted * (1 - fitted))[:, None, None]),
                Rows(distinct, _outer(gradients)),
            ]
        return contributions

    def read(self, totals: Sequence[Floats]) -> CalibrationLine:
        return CalibrationLine(
            slope=_refined(self.line, *totals[3:])[_SLOPE] if self.line else None,
            intercept=_refined([self.intercept], *totals[:3])[0],
        )


def _logits(risks: Floats) -> Floats:
    """Risks beyond the histogram's range count as its ends, so that no one case decides a fit."""
    return logit(risks.clip(*bin_edges(3)))


def _designs(logits: Floats) -> tuple[Floats, Floats]:
    """The design matrices of the fit with a slope, and of the fit with an intercept alone."""
    line = np.column_stack([np.ones(len(logits)), logits])
    return line, line[:, :1]


def _outer(rows: Floats) -> Floats:
    return rows[:, :, None] * rows[:, None, :]


def _fit(design: Floats, offset: Floats, events: Floats, others: Floats) -> Floats:
    """Logistic regression on counts by row, by Newton's method with steps of at most 1."""
    weights = np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        fitted, size = expit(design @ weights + offset), events + others
        information = design.T * (size * fitted * (1 - fitted)) @ design
        step = np.linalg.pinv(information) @ design.T @ (events - size * fitted)
        weights += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-9:
            break
    return weights


def _refined(
    start: Sequence[float], gradient: Floats, information: Floats, squares: Floats
) -> list[Estimate]:
    """Take one Newton step. The variance is the sandwich, or the model's where that is larger.

    With few errors the sandwich has little to go on, and is far too small.
    """
    inverse = np.linalg.pinv(information)
    halves = Z * np.maximum(inverse @ squares @ inverse, inverse).diagonal() ** 0.5
    values = start + inverse @ gradient
    return [Estimate(value=v, low=v - h, high=v + h) for v, h in zip(values, halves, strict=True)]
