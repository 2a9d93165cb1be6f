"""Tests of whether a recorded value differs between two classes, from their sums alone.

Fellow eyes are alike, and the sums that would say how alike could single out a patient. So a class
counts as many observations as it has patients, however many cases they have.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from corneafed.evaluation.metrics import wilson
from corneafed.evaluation.results import Estimate


@dataclass(frozen=True)
class ClassSample:
    """One value, among the cases of one class that have it."""

    patients: int
    mean: float
    std: float

    @classmethod
    def of(cls, patients: int, cases: float, total: float, squares: float) -> Self:
        mean = total / max(cases, 1)
        return cls(patients, mean, (max(squares - total * mean, 0) / max(cases - 1, 1)) ** 0.5)


def difference_of_means(
    sample: ClassSample, reference: ClassSample
) -> tuple[Estimate, float] | None:
    """The difference, and the P value of Welch's t test. None if neither class varies."""
    from scipy import stats

    sizes = np.array([sample.patients, reference.patients])
    variances = np.array([sample.std, reference.std]) ** 2 / sizes
    # The squares are summed in fixed point, so a constant's variance is not quite zero.
    if (error := variances.sum() ** 0.5) <= 1e-7 * max(abs(sample.mean), 1):
        return None
    t = stats.t(variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum())
    value, half = sample.mean - reference.mean, t.ppf(0.975) * error
    return Estimate(value=value, low=value - half, high=value + half), 2 * t.sf(abs(value) / error)


def difference_of_shares(sample: ClassSample, reference: ClassSample) -> tuple[Estimate, float]:
    """The difference in percentage points with Newcombe's interval, and Fisher's exact P value."""
    from scipy import stats

    both = sample, reference
    (low, high), (other_low, other_high) = (wilson(s.mean, 0, s.patients) for s in both)
    value = sample.mean - reference.mean
    estimate = Estimate(
        value=100 * value,
        low=100 * (value - np.hypot(sample.mean - low, other_high - reference.mean)),
        high=100 * (value + np.hypot(high - sample.mean, reference.mean - other_low)),
    )
    table = [(yes := round(s.mean * s.patients), s.patients - yes) for s in both]
    return estimate, stats.fisher_exact(table).pvalue
