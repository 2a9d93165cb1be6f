"""Computes the four maps and the indices that a tomographer reports, from gridded surfaces.

Every grid is Pentacam's: 141 x 141 at 0.1 mm, rows from y = 7 down to -7, columns from x = -7 to
7, and NaN where nothing was measured. Heights are in mm and grow away from the examiner.
"""

from dataclasses import dataclass

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.common.errors import InputError
from corneafed.cornea.model import KERATOMETRIC, Cornea
from corneafed.data.exports.quantities import INDICES

STEP = 0.1
CENTRE = 70
_AXIS = (np.arange(2 * CENTRE + 1) - CENTRE) * STEP
X, Y = np.meshgrid(_AXIS, -_AXIS)
RADIUS = np.hypot(X, Y)

MAPS = ("sagittal", "thickness", "front_elevation", "back_elevation")

_CENTRAL_8MM = RADIUS <= 4
_CENTRAL_4MM = RADIUS <= 2
_RING_3MM = np.abs(RADIUS - 1.5) <= STEP


@dataclass(frozen=True)
class Topography:
    """One exam's four maps, each `(141, 141)`, and its anterior chamber depth."""

    sagittal: Floats  # dioptres
    thickness: Floats  # µm
    front_elevation: Floats  # µm in front of the best-fit sphere
    back_elevation: Floats
    acd: float  # mm

    @classmethod
    def of(cls, cornea: Cornea) -> "Topography":
        """The exam that a noise-free tomographer would take of a model cornea."""
        front, back = cornea.surfaces(_AXIS[None, :], -_AXIS[:, None])
        front[RADIUS > 5.8] = back[RADIUS > 5.8] = np.nan
        return cls.from_surfaces(front, back, acd=cornea.acd)

    @classmethod
    def from_surfaces(cls, front: Floats, back: Floats, *, acd: float) -> "Topography":
        """Computes the maps from the `(141, 141)` heights of the front and back surfaces.

        Both are measured from the front vertex. They must be unrounded, because curvature is
        derived from their slope.
        """
        down, across = np.gradient(front, STEP)
        with np.errstate(invalid="ignore"):
            slope = (across * X - down * Y) / RADIUS
            sagittal = KERATOMETRIC * slope / np.sqrt(1 + slope**2) / RADIUS
        # The vertex lies on every meridian, so it has no sagittal power of its own.
        sagittal[CENTRE, CENTRE] = np.nanmean(sagittal[RADIUS < 1.5 * STEP])
        along_normal = 1000 * (back - front) / np.sqrt(1 + across**2 + down**2)
        return cls(sagittal, along_normal, elevation(front), elevation(back), acd)

    def maps(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in MAPS}

    def indices(self) -> dict[str, float]:
        """The indices by name: powers in dioptres, thickness and elevation in µm, `acd` in mm."""
        found = {k: v for name in MAPS for k, v in indices_of(name, getattr(self, name)).items()}
        return {name: (found | {"acd": self.acd})[name] for name in INDICES}


def indices_of(name: str, values: Floats) -> dict[str, float]:
    """The indices that follow from the `(141, 141)` values of the one map called `name`."""
    if name == "thickness":
        thinnest = float(np.nanmin(values[_CENTRAL_8MM]))
        return {"thinnest": thinnest, "pachy_apex": float(values[CENTRE, CENTRE])}
    if name == "back_elevation":
        return {"max_back_elevation": float(np.nanmax(values[_CENTRAL_4MM]))}
    if name != "sagittal":
        return {}
    kmean, astigmatism = _simulated_keratometry(values)
    return {
        "k1": kmean - astigmatism / 2,
        "k2": kmean + astigmatism / 2,
        "kmean": kmean,
        "kmax": float(np.nanmax(values[_CENTRAL_8MM])),
        "astigmatism": astigmatism,
        "eccentricity": _eccentricity(values),
    }


def elevation(height: Floats) -> Floats:
    """The elevation of a `(141, 141)` height grid, in µm in front of its best-fit sphere.

    The sphere's centre and radius are both fitted, on the central 8 mm.
    """
    x, y, z = _measured(height, _CENTRAL_8MM)
    # A sphere is linear in these terms: x² + y² + z² = 2ax + 2by + 2cz + d.
    a, b, c, d = _least_squares([2 * x, 2 * y, 2 * z, np.ones_like(z)], x * x + y * y + z * z)
    with np.errstate(invalid="ignore"):
        sphere = c - np.sqrt(d + a * a + b * b + c * c - (X - a) ** 2 - (Y - b) ** 2)
    return 1000 * (sphere - height)


def _simulated_keratometry(sagittal: Floats) -> tuple[float, float]:
    """Mean power and regular astigmatism on the 3 mm ring."""
    x, y, power = _measured(sagittal, _RING_3MM)
    twice = 2 * np.arctan2(y, x)
    mean, cos, sin = _least_squares([np.ones_like(x), np.cos(twice), np.sin(twice)], power)
    return float(mean), float(2 * np.hypot(cos, sin))


def _eccentricity(sagittal: Floats) -> float:
    """Fits e in a conic's sagittal radius, R² = R0² + e²r². Negative if it steepens outwards."""
    x, y, power = _measured(sagittal, _CENTRAL_8MM)
    _, squared = _least_squares([np.ones_like(x), x * x + y * y], (KERATOMETRIC / power) ** 2)
    return float(np.sign(squared) * np.sqrt(abs(squared)))


def _measured(grid: Floats, zone: Bools) -> tuple[Floats, Floats, Floats]:
    known = zone & np.isfinite(grid)
    if np.count_nonzero(known) < np.count_nonzero(zone) / 2:
        raise InputError("less than half of the central cornea was measured")
    return X[known], Y[known], grid[known]


def _least_squares(regressors: list[Floats], values: Floats) -> Floats:
    design = np.stack(regressors)
    return np.linalg.lstsq(design @ design.T, design @ values)[0]
