"""Traces the cornea's front and back surfaces in a scan.

A rough pass takes the first band of tissue in each column. A fine pass looks for the sharpest edge
near that. Each pass fits one smooth surface to all sixteen frames and ignores the columns that
disagree with it: those under a lid, a lash or the specular streak.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from corneafed.common.arrays import Bools, Floats
from corneafed.devices.casia2.volume import FRAMES, MERIDIANS, Frames, Layout

CORNEAL_INDEX = 1.389  # the group index at 1310 nm: tissue looks this much deeper than it is
ZONE = 2.5  # mm around the vertex, in which both surfaces must have been seen

_COLUMNS, _ROWS = 80, 256  # a larger crop is averaged down to about this, which reduces speckle
_DEGREE = 8
_POWERS = np.array([(n - k, k) for n in range(_DEGREE + 1) for k in range(n + 1)])
_UNIT = 4.0  # mm; the polynomials are in this unit, to keep their terms of similar size
# The rest is in mm, and depths are optical.
_BAND = 0.15  # tissue is at least this thick, unlike noise
_THICKNESS = (0.2, 1.7)
_ROUGH_STEPS = ((2, 0.4), (2, 0.2), (2, 0.1), (4, 0.08), (4, 0.05))  # degree and tolerance
_REACH = 0.15  # how far the fine pass looks from the rough surface
_EDGE = 0.025  # the blur under which an edge is sought
_RIPPLE, _MOTION = 0.002, 0.03  # the expected size of each high-order term, and of a frame's shift
_SCATTER = (0.002, 0.035)  # the residuals' std: its lower clamp, and where a fit is rejected
_FARTHEST_VERTEX = 1.4
_SAG = (0.2, 1.1)  # at the edge of the zone: a radius from about 16 mm to 3.4 mm


@dataclass(frozen=True, eq=False)
class Surfaces:
    """Both surfaces' optical depth, as polynomials in x and y (mm from the scan's axis)."""

    front: Floats  # coefficients, `(terms,)`
    back: Floats  # coefficients, `(terms,)`
    vertex: tuple[float, float]

    @classmethod
    def through(cls, x: Floats, y: Floats, front: Floats, back: Floats) -> "Surfaces":
        """Fits surfaces to exact depths, with the vertex at the origin. Arrays are `(points,)`."""
        fitted = np.linalg.lstsq(_terms(x, y), np.column_stack([front, back]))[0]
        return cls(fitted[:, 0], fitted[:, 1], vertex=(0.0, 0.0))

    def depths(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The front and back depths at `x`, `y`, each in the shape of `x`."""
        terms = _terms(x, y)
        return terms @ self.front, terms @ self.back

    def around_vertex(self, radii: Floats, angles: Floats) -> tuple[Floats, Floats]:
        """The front and back depths on a polar grid at the vertex, each `(angles, radii)`."""
        x, y = np.outer(np.cos(angles), radii), np.outer(np.sin(angles), radii)
        return self.depths(x + self.vertex[0], y + self.vertex[1])


def trace(crop: Frames, layout: Layout) -> Surfaces | None:
    """Traces both surfaces in a `(frames, rows, columns)` crop.

    Returns None unless the scan shows both surfaces of something shaped like a cornea.
    """
    from scipy.ndimage import gaussian_filter1d

    levels, across, depths = _shrink(crop, layout)
    x, y = np.outer(np.cos(MERIDIANS), across).ravel(), np.outer(np.sin(MERIDIANS), across).ravel()
    terms, row_mm = _terms(x, y), depths[1] - depths[0]
    *bands, has_band = _first_band(levels, depths)
    if has_band.mean() < 1 / 3:
        return None
    rise = gaussian_filter1d(levels, max(_EDGE / row_mm, 0.8), order=1)
    fits = []
    for band, sharpness in zip(bands, (rise, -rise), strict=True):
        rough = _rough_fit(terms, band, has_band / (1 + (np.hypot(x, y) / ZONE) ** 4))
        if (fit := _fine_fit(terms, rough, *_sharpest(sharpness, depths, rough))) is None:
            return None
        fits.append(fit)
    (front, front_seen), (back, back_seen) = fits
    surfaces = Surfaces(front, back, _vertex(front))
    position = (x - surfaces.vertex[0]) + 1j * (y - surfaces.vertex[1])
    acceptable = _plausible(surfaces) and _covered(position, front_seen & back_seen)
    return surfaces if acceptable else None


def _terms(x: Floats, y: Floats) -> Floats:
    of_x, of_y = (polynomial.polyvander(each / _UNIT, _DEGREE) for each in (x, y))
    return of_x[..., _POWERS[:, 0]] * of_y[..., _POWERS[:, 1]]


def _term_count(degree: int) -> int:
    """The number of terms in a polynomial of this degree."""
    return (degree + 1) * (degree + 2) // 2


def _shrink(crop: Frames, layout: Layout) -> tuple[Floats, Floats, Floats]:
    """Downsamples to `(frames * columns, rows)`, with each column's and row's position in mm."""
    down, along = max(crop.shape[1] // _ROWS, 1), max(crop.shape[2] // _COLUMNS, 1)
    rows, columns = crop.shape[1] // down, crop.shape[2] // along
    levels = np.zeros((FRAMES, rows, columns), np.float32)
    for row, column in np.ndindex(down, along):
        levels += crop[:, row : rows * down : down, column : columns * along : along]
    across = layout.across()[layout.columns][: columns * along].reshape(-1, along).mean(axis=1)
    depths = (np.arange(rows) + 0.5) * down * layout.row_mm
    return levels.transpose(0, 2, 1).reshape(-1, rows), across, depths


def _first_band(levels: Floats, depths: Floats) -> tuple[Floats, Floats, Bools]:
    """Where each column's first tissue starts and ends, and whether it could be cornea."""
    from scipy.ndimage import uniform_filter1d

    smooth = uniform_filter1d(levels, max(round(_BAND / (depths[1] - depths[0])), 2))
    sample = np.sort(smooth[:, ::3])
    dark, background = sample[:, sample.shape[1] // 8], sample[:, sample.shape[1] // 3]
    peak = sample[:, -1] - background
    # A column's own peak follows the fall-off to the periphery, but may be the brighter iris.
    threshold = np.maximum(
        0.45 * np.minimum(peak, np.quantile(peak, 0.25)), 5 * np.median(background - dark)
    )
    tissue = smooth > (background + threshold)[:, None]
    first = tissue.argmax(axis=1)
    last = (~tissue & (np.arange(len(depths)) > first[:, None])).argmax(axis=1)
    return (
        depths[first],
        depths[last],
        (first > 0) & _within(depths[last] - depths[first], _THICKNESS),
    )


def _rough_fit(terms: Floats, depths: Floats, prior_weights: Floats) -> Floats:
    """A robust fit whose degree starts low, so that it cannot follow a lid.

    Points in front of the fit are down-weighted most.
    """
    weights = prior_weights
    for degree, tolerance in _ROUGH_STEPS:
        design = terms[:, : _term_count(degree)]
        weighted = design.T * weights
        fitted = design @ np.linalg.lstsq(weighted @ design, weighted @ depths)[0]
        residuals = (depths - fitted) / tolerance
        weights = prior_weights / (1 + np.where(residuals < 0, 2 * residuals, residuals) ** 2) ** 2
    return fitted


def _sharpest(sharpness: Floats, depths: Floats, near: Floats) -> tuple[Floats, Bools]:
    """Each column's sub-pixel edge depth, and whether the column has an edge."""
    row_mm = depths[1] - depths[0]
    reach = max(round(_REACH / row_mm), 2)
    rows = np.searchsorted(depths, near)[:, None] + np.arange(-reach, reach + 1)
    rows = rows.clip(1, len(depths) - 2)
    column = np.arange(len(rows))
    row = rows[column, np.take_along_axis(sharpness, rows, axis=1).argmax(axis=1)]
    above, peak, below = (sharpness[column, row + step] for step in (-1, 0, 1))
    noise = np.median(np.abs(sharpness[::7]))
    has_edge = (peak > np.maximum(above, below)) & (peak > max(4 * noise, 0.3 * np.median(peak)))
    bend = np.where(has_edge, above - 2 * peak + below, np.inf)
    return depths[row] + row_mm * (above - below) / (2 * bend), has_edge


def _fine_fit(
    terms: Floats, rough: Floats, edges: Floats, has_edge: Bools
) -> tuple[Floats, Bools] | None:
    """The fitted coefficients and a mask of the inlier columns, or None if the fit is poor.

    The eye moves between frames, so each frame gets its own shift. The shifts can be estimated
    because all frames meet on the scan's axis.
    """
    if has_edge.mean() < 1 / 3:
        return None
    size, frame = terms.shape[1], np.arange(len(terms)) * FRAMES // len(terms)
    design = np.hstack([terms, np.eye(FRAMES)[frame]])
    # These rows give the sizes of the orthonormal terms above the fourth degree.
    ripples = np.linalg.cholesky(terms.T @ terms / len(terms), upper=True)[_term_count(4) :]
    prior = np.eye(design.shape[1]) / _MOTION**2
    prior[:size, :size] = ripples.T @ ripples / _RIPPLE**2
    residuals, scatter = edges - rough, _SCATTER[1]
    for _ in range(4):
        weighted = design.T * has_edge * np.maximum(1 - (residuals / (4.7 * scatter)) ** 2, 0) ** 2
        solution = np.linalg.lstsq(weighted @ design + scatter**2 * prior, weighted @ edges)[0]
        residuals = edges - design @ solution
        scatter = max(1.48 * float(np.median(np.abs(residuals[has_edge]))), _SCATTER[0])
    inliers = has_edge & (np.abs(residuals) < max(3 * scatter, _EDGE))
    return (solution[:size], inliers) if scatter < _SCATTER[1] else None


def _vertex(front: Floats) -> tuple[float, float]:
    """The point of the front surface nearest to the device, by coarse-to-fine grid search."""
    best, grid = np.zeros(2), np.mgrid[-4:5, -4:5].reshape(2, -1)
    for step in (0.3, 0.06, 0.012, 0.0025):
        points = best[:, None] + step * grid
        best = points[:, (_terms(*points) @ front).argmin()]
    return float(best[0]), float(best[1])


def _plausible(surfaces: Surfaces) -> bool:
    front, back = surfaces.around_vertex(np.linspace(0, ZONE, 6), 2 * MERIDIANS)
    return bool(
        np.hypot(*surfaces.vertex) < _FARTHEST_VERTEX
        and _within(front[:, -1] - front[:, 0], _SAG).all()
        and _within(back - front, _THICKNESS).all()
    )


def _covered(position: np.ndarray, seen: Bools) -> bool:
    """Whether most of the zone was seen, and enough of each octant of its outer part."""
    inside = np.abs(position) < ZONE
    outer = inside & (np.abs(position) > 0.6 * ZONE)
    octant = (np.angle(position) // (np.pi / 4)).astype(int) % 8
    present, visible = (np.bincount(octant[each], minlength=8) for each in (outer, outer & seen))
    return bool(seen[inside].mean() > 0.6 and (visible > 0.35 * present).all())


def _within(values: Floats, limits: tuple[float, float]) -> Bools:
    return (values > limits[0]) & (values < limits[1])
