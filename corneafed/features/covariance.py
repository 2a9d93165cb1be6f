"""How recorded numbers vary together, in the form that a saved model holds.

It is held as a whitening matrix A, whose covariance is (AᵀA)⁻¹. A can be rounded and yet keep
the small difference between two near-collinear columns, which a rounded covariance would lose.
"""

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints

PATIENTS_PER_COLUMN = 10  # with fewer, a covariance would say too much about each of them
RIDGE = 0.01  # keeps a covariance of standard scores invertible where a column is a sum of others


def whitening_of(covariance: Floats, step: float = 1e-9) -> Floats:
    """The lower triangular whitening matrix of a positive definite `(features, features)`.

    Each feature is regressed on the whitened features before it. The slopes and the residual's
    standard deviation are rounded to `step` times that deviation.
    """
    whitening = np.eye(len(covariance))
    for feature in range(len(covariance)):
        earlier = whitening[:feature]
        shared = earlier @ covariance[feature]
        slopes = np.linalg.solve(earlier @ covariance @ earlier.T, shared)
        residual = 2 ** rounded(np.log2(covariance[feature, feature] - slopes @ shared) / 2, step)
        whitening[feature] -= rounded(slopes, step * residual) @ earlier
        whitening[feature] /= residual
    return whitening


def rounding_step(cases: float) -> float:
    """The step to round whitened values to: a power of two, just below their sampling error.

    Sampling moves such a value by about 1 / √cases, and one patient by only 1 / cases.
    """
    return float(2 ** np.floor(-np.log2(cases) / 2))


def rounded(values: Floats, step: Floats | float) -> Floats:
    """The nearest multiples of `step`. Adding zero removes the sign that −0 would keep."""
    return np.round(values / step) * step + 0.0


def by_pattern(used: Bools) -> list[tuple[Bools, Ints]]:
    """Each distinct row of `(cases, features)` that is not all false, and the cases with it."""
    cases: dict[bytes, list[int]] = {}
    for case in np.flatnonzero(used.any(axis=1)).tolist():
        cases.setdefault(used[case].tobytes(), []).append(case)
    return [(used[rows[0]], np.array(rows)) for rows in cases.values()]


def filled(standardised: Floats, whitening: Floats) -> Floats:
    """`(cases, features)`, with each NaN replaced by its mean given the rest of its row."""
    precision, rows = whitening.T @ whitening, np.nan_to_num(standardised)
    for gap, cases in by_pattern(np.isnan(standardised)):
        slopes = np.linalg.solve(precision[np.ix_(gap, gap)], precision[gap])
        rows[np.ix_(cases, gap)] = -rows[cases] @ slopes.T
    return rows
