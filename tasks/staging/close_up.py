"""Tells a photo of a person from other pictures, and a close-up of one eye from other photos."""

import numpy as np

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.resources import Resources
from corneafed.data.pictures import remembered
from corneafed.tasks.staging.photos import Photo

_METHOD = "close-up 2"  # increment when the rule changes, to invalidate cached results
_SIDE = 48  # pixels along the shorter side
_RADII = np.geomspace(0.12, 0.55, 16)  # of the iris or pupil, as shares of the shorter side
# Lids hide the top and bottom of the iris, so its edge is sought to either side: (2, 7).
_ANGLES = np.radians(np.linspace(-30, 45, 7) * [[1], [-1]] + [[0], [180]])
# In the logarithm of brightness: the step across that edge, and the most within a backdrop.
_LEAST_STEP, _PLAIN = 0.15, 0.04
_SMOOTH = 0.11


def not_a_person(pixels: Pixels) -> str | None:
    """Why `(height, width, 3)` pixels are not a photo of a face or an eye in white light, or None.

    Skin of any shade is redder than it is green or blue, and never a pure colour.
    """
    red, green, blue = channels = pixels.reshape(-1, 3).T.astype(float)
    brightness = np.maximum(channels.max(axis=0), 1)
    saturation = np.ptp(channels, axis=0) / brightness
    warm = (red > 1.06 * green) & (red > blue) & (brightness > 30)
    skin = (warm & (saturation < 0.8)).mean()
    pure = ((saturation > 0.8) & (brightness > 120) & ~(warm & (brightness < 220))).mean()
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
    chart = np.ptp(corners) < 12 and corners.min() > 180 and (saturation > 0.7).mean() > 0.3
    if skin < 0.03 or pure > max(0.1, skin) or chart:
        return "it is not a photo of a face or an eye in white light"
    return None


def is_close_up(photo: Photo, resources: Resources, *, declared: bool = True) -> bool:
    """Whether the photo shows one eye and little else.

    Unless the site has `declared` that it does, it must also be as smooth as skin and sclera are:
    any cluttered scene has a dark disc somewhere.
    """

    def find() -> str | None:
        size = tuple(round(_SIDE * side / min(photo.size)) for side in photo.size)
        pixels = np.asarray(photo.open(2 * _SIDE / min(photo.size)).resize((size[0], size[1])))
        if max(size) > 3 * _SIDE or not shows_one_eye(pixels):
            return None
        return "smooth" if _roughness(pixels) < _SMOOTH else "rough"

    found = remembered(photo, _METHOD, find, resources.cache)
    return found == "smooth" or (declared and found is not None)


def _roughness(pixels: Pixels) -> float:
    """The median size of the Laplacian of the logarithm of brightness."""
    image = np.log(pixels.mean(axis=2) + 20)
    laplacian = np.diff(image, 2, axis=0)[:, 1:-1] + np.diff(image, 2, axis=1)[1:-1]
    return float(np.median(np.abs(laplacian)))


def shows_one_eye(pixels: Pixels) -> bool:
    """Whether a large dark disc lies near the middle, with a sharp edge on both of its sides.

    This is Daugman's integro-differential test. A head before a plain backdrop would pass it too.
    """
    brightness = np.log(pixels.mean(axis=2) + 20)
    # Down each side of a close-up come skin, lashes or the white of the eye, and never a backdrop.
    for side in np.s_[: round(0.7 * len(pixels)), 1], np.s_[: round(0.7 * len(pixels)), -2]:
        red, green, blue = np.median(pixels[side], axis=0)
        is_skin = red > 1.06 * green and green > 0.9 * blue
        if np.abs(np.diff(brightness[side])).max() < _PLAIN and not is_skin and green > 40:
            return False
    return _sharpest_edge(brightness) > _LEAST_STEP


def _sharpest_edge(brightness: Floats) -> float:
    height, width = brightness.shape
    rows, columns = np.meshgrid(
        np.arange(0.25 * height, 0.75 * height), np.arange(0.3 * width, 0.7 * width)
    )

    def ring(radius: float) -> Floats:
        """(centres, sides, angles)"""
        down = rows.reshape(-1, 1, 1) + radius * np.sin(_ANGLES)
        across = columns.reshape(-1, 1, 1) + radius * np.cos(_ANGLES)
        return brightness[
            down.round().astype(int).clip(0, height - 1),
            across.round().astype(int).clip(0, width - 1),
        ]

    best = 0.0
    for radius in _RADII * min(height, width):
        outside = ring(radius + 2)
        step = np.quantile(outside - ring(radius - 2), 0.2, axis=2).min(axis=1)
        # The middle must be dark as well, or a pair of dark lines would do.
        darker = outside.mean(axis=2).min(axis=1) - ring(0.3 * radius).mean(axis=(1, 2))
        best = max(best, np.minimum(step, darker).max())
    return best
