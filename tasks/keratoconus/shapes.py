"""An encoder of a map's spatial pattern that does not depend on its palette or scale.

Tomographers' palettes all run through the rainbow, so hue follows the value. Standardising hue
within each map removes the scale's centre and step. What is left is where the map is high and low:
a bow tie, a cone below the centre, an island.
"""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.resources import Resources
from corneafed.cornea.drawing import DISC
from corneafed.data.cases import ImageInput
from corneafed.features.encoders import ImageEncoder

_SIZE = 112
_RINGS, _SECTORS = 6, 24
_DEEP, _WIDE = 8, 5  # radial and angular samples in each sector of a ring, reduced to their median
_RADII = np.linspace(0.06, 0.91, _RINGS * _DEEP) * DISC * _SIZE / 2
_ANGLES = (np.arange(_SECTORS * _WIDE) - _WIDE // 2) * 2 * np.pi / (_SECTORS * _WIDE)
_ROWS = (_SIZE / 2 - np.outer(_RADII, np.sin(_ANGLES))).astype(int)
_COLUMNS = (_SIZE / 2 + np.outer(_RADII, np.cos(_ANGLES))).astype(int)

# Hue is in radians: 0 at red, and falling through green and blue.
_USUAL_HUE, _BRIGHTEST_HUE = -2.0, -1.3


class Shape(ImageEncoder):
    """Encodes a map as the angular harmonics of concentric rings, `(cases, 36)`.

    The features are the same for an eye and its mirror image.
    """

    kind = "shape"

    def extract(self, images: Sequence[ImageInput], resources: Resources) -> Floats:
        samples = np.stack([each.pixels(_SIZE)[_ROWS, _COLUMNS] for each in images])
        parts = _levels(samples).reshape(-1, _RINGS, _DEEP, _SECTORS, _WIDE)
        rings = np.median(parts, axis=(2, 4))
        rings -= rings.mean(axis=(1, 2), keepdims=True)
        rings /= rings.std(axis=(1, 2), keepdims=True) + 1e-3
        mean, first, second, third = np.fft.rfft(rings / _SECTORS).transpose(2, 0, 1)[:4]
        return np.hstack([mean.real, first.imag, abs(first), second.real, abs(second), abs(third)])


def _levels(samples: Pixels) -> Floats:
    """Maps `(images, radii, angles, 3)` colours to levels that rise with the value they show."""
    red, green, blue = np.moveaxis(samples, -1, 0).astype(np.float32)
    brightness = np.maximum(np.maximum(red, green), blue)
    chroma = brightness - np.minimum(np.minimum(red, green), blue)
    coloured = (chroma > 30) & (chroma > 0.45 * brightness)
    wheel = (red - (green + blue) / 2 + 0.866j * (blue - green)) * coloured
    centre = np.angle(wheel[:, :_DEEP].sum(axis=(1, 2), keepdims=True))
    # Printed text and gaps take the last colour before them along the radius.
    last = np.maximum.accumulate(np.arange(len(_RADII))[:, None] * coloured, axis=1)
    hue = np.where(coloured, np.angle(wheel * np.exp(-1j * centre)), 0)
    # Purple lies at either end of a palette; the colours passed on the way to it tell which.
    hue = centre + np.unwrap(np.take_along_axis(hue, last, axis=1), axis=1)
    revolutions = (np.median(hue, axis=(1, 2), keepdims=True) - _USUAL_HUE) / (2 * np.pi)
    hue -= 2 * np.pi * revolutions.round()
    # Towards its ends a palette darkens more than it changes hue.
    darkness = np.take_along_axis(coloured * (1 - brightness / 255), last, axis=1)
    return hue + 1.5 * darkness * np.tanh(2 * (hue - _BRIGHTEST_HUE))
