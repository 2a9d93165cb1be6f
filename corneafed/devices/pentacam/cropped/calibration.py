"""From colour levels to values, through the few numbers that were read.

A palette is uneven: its greens may span 20 µm with hardly a change of colour. The numbers fix a few
points of the curve from level to value. Between and beyond them it follows from the cornea being
smooth: of all curves, the right one makes the map most like a low-order polynomial.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from corneafed.common.arrays import Bools, Floats
from corneafed.devices.pentacam.cropped.smoothing import SPARSE, polynomials

_UNEVENNESS = 0.2  # of the numbers' range: how far a palette may bend away from a straight line
_KNOTS = 10  # placed evenly over the levels, and as many again by how common the levels are
_SMOOTHNESS = 100.0  # the whole map's smoothness counts as much as this many numbers
_WALK = 25.0  # levels over which a palette's slope is expected to change by as much as itself


@dataclass(frozen=True)
class CalibrationCurve:
    """A monotone, piecewise linear curve."""

    levels: Floats  # (knots,), rising
    values: Floats  # (knots,)

    def __call__(self, levels: Floats) -> Floats:
        return np.interp(levels, self.levels, self.values)


def calibrate(grid: Floats, weights: Floats, values: Floats, noise: float) -> CalibrationCurve:
    """Fits the curve for a map whose levels are `grid`.

    Each of the numbers `values` is a weighted sum of the map, by `weights` (numbers, GRID, GRID).
    `noise` is the standard deviation of such a number about the curve.
    """
    used = weights.any(axis=0)
    weights, beneath = weights[:, used], grid[used]
    sampled = np.isfinite(grid) & SPARSE
    samples, basis = grid[sampled], polynomials()[sampled]
    even = np.linspace(np.nanmin(grid), np.nanmax(grid), _KNOTS)
    knots = np.unique(
        np.append(even, np.quantile(samples, np.linspace(0.05, 0.95, _KNOTS))).round()
    )
    widths = np.diff(knots)
    slope = np.polyfit(weights @ beneath, values, 1)[0]

    def ramps(at: Floats) -> Floats:
        """(points, segments): a value is an offset, plus these times each segment's rise."""
        return np.sign(slope) * ((at[:, None] - knots[:-1]) / widths).clip(0, 1)

    roughness = ramps(samples)
    roughness -= basis @ np.linalg.lstsq(basis.T @ basis, basis.T @ roughness)[0]
    at_numbers = weights @ ramps(beneath)
    prior = 1 / (abs(slope) * np.sqrt(_WALK * widths) + 1e-6)
    design = np.vstack(
        [
            (at_numbers - at_numbers.mean(axis=0)) / noise,
            roughness * (_SMOOTHNESS / len(samples)) ** 0.5 / noise,
            np.diag(prior),
        ]
    )
    wanted = [(values - values.mean()) / noise, np.zeros(len(samples)), prior * abs(slope) * widths]
    rises, _ = nnls(design, np.concatenate(wanted))
    # Smoothness also favours a flat map, so the numbers alone set the size and the offset.
    gain, offset = np.polyfit(at_numbers @ rises, values, 1)
    return CalibrationCurve(knots, offset + gain * ramps(knots) @ rises)


def agreeing(levels: Floats, values: Floats, noise: float) -> Bools:
    """(numbers,): the largest set that lies near one line, tried through every pair of them.

    One that is somewhat farther off also agrees if it is in order with all of those.
    """
    first, second = np.array(list(itertools.combinations(range(len(levels)), 2))).T
    rise = levels[second] - levels[first]
    slopes = (values[second] - values[first]) / np.where(np.abs(rise) < 1, 1, rise)
    lines = values[first, None] + slopes[:, None] * (levels - levels[first, None])
    low, high = np.quantile(values, [0.2, 0.8])
    misses = np.abs(lines - values) / (3 * noise + _UNEVENNESS * (high - low))
    best = np.minimum(misses**2, 1).sum(axis=1).argmin()
    near = misses[best] < 1
    steps = (values[:, None] - values[near]) * np.sign(
        slopes[best] * (levels[:, None] - levels[near])
    )
    return near | ((misses[best] < 2) & (steps > -noise).all(axis=1))
