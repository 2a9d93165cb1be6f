"""Estimates a map where print hides it. Maps here are (GRID, GRID), with NaN where hidden."""

from functools import cache

import cv2
import numpy as np
from numpy.polynomial import legendre

from corneafed.common.arrays import Bools, Floats
from corneafed.devices.pentacam.cropped.disc import RADII, SIZE

STRIDE = 2  # pixels of a disc to one sample
GRID = SIZE // STRIDE
ROWS, COLUMNS = np.indices((GRID, GRID)) * STRIDE + 1  # of each sample, in the disc's pixels
# Enough of the samples to fit a smooth surface to, clear of the rim.
SPARSE = (ROWS % 6 == 1) & (COLUMNS % 6 == 1) & (RADII[ROWS, COLUMNS] < 0.92)
_DEGREE = 8
_AROUND = 6.0  # pixels: the reach of the local fit under a number


def weights_at(known: Bools, row: float, column: float) -> Floats:
    """(GRID, GRID): the weights that give a map at one point, by a quadratic fit around it."""
    near = known & (np.abs(ROWS - row) < 3 * _AROUND) & (np.abs(COLUMNS - column) < 3 * _AROUND)
    y, x = (ROWS[near] - row) / _AROUND, (COLUMNS[near] - column) / _AROUND
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y])
    weighted = terms * np.exp(-(x * x + y * y) / 2)
    steadying = np.diag([1e-6, 0.1, 0.1, 1, 1, 1])  # for a point that is seen from one side
    weights = np.zeros(known.shape)
    weights[near] = np.linalg.solve(weighted @ terms.T + steadying, weighted)[0]
    return weights


def weights_of_ring(known: Bools, row: float, column: float, radius: float) -> Floats:
    """(GRID, GRID): the weights that give a map's mean on a circle."""
    ring = known & (np.abs(np.hypot(ROWS - row, COLUMNS - column) - radius) < 4)
    return ring / max(ring.sum(), 1)


@cache
def polynomials() -> Floats:
    """(GRID, GRID, terms): a basis for the smooth surfaces over a disc."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, GRID)] * 2)
    degrees = np.add.outer(range(_DEGREE + 1), range(_DEGREE + 1)).ravel()
    return legendre.legvander2d(x, y, [_DEGREE] * 2)[..., degrees <= _DEGREE]


def filled(grid: Floats) -> Floats:
    """Smoothed a little, with each gap filled from the nearest known samples around it."""
    known, zeroed = np.isfinite(grid).astype(np.float32), np.nan_to_num(grid).astype(np.float32)
    total, weight = np.zeros_like(known), np.full_like(known, 1e-30)
    for width, trust in ((1, 1), (2.5, 0.05), (7, 1e-5)):
        total += trust * cv2.GaussianBlur(zeroed, (0, 0), width)
        weight += trust * cv2.GaussianBlur(known, (0, 0), width)
    return total / weight


def filled_smoothly(grid: Floats) -> Floats:
    """As `filled`, but a gap follows the map's slope and curvature, and so can hold a peak."""
    fitted = np.isfinite(grid) & SPARSE
    basis = polynomials()[fitted]
    ridge = 1e-2 * np.eye(basis.shape[1])  # keeps the surface tame where the rim is missing
    mean = grid[fitted].mean()
    surface = polynomials() @ np.linalg.solve(
        basis.T @ basis + ridge, basis.T @ (grid[fitted] - mean)
    )
    surface = np.where(RADII[ROWS, COLUMNS] < 0.92, surface, np.nan)
    surface = np.where(np.isnan(surface), filled(surface), surface)
    return surface + filled(grid - surface)
