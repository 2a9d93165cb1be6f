"""Ten named measurements of the fluorescein staining in the middle of a photograph."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Bools, Floats, Pixels
from corneafed.common.resources import Resources
from corneafed.data.cases import ImageInput
from corneafed.features.encoders import ImageEncoder
from corneafed.features.scaler import Scaler
from corneafed.learners.dp_linear.standardiser import PubliclyScaled

# Each measurement's mean and standard deviation in the synthetic hospitals' photos, which show no
# patient. All but `largest_share` are logarithms.
MEASUREMENTS = {
    "area": (-3.0, 1.1),  # of the patches, as a share of the disc
    "patches": (1.6, 1.0),  # their number
    "largest_share": (0.5, 0.36),  # of their area, in the largest one
    "raggedness": (0.65, 0.55),  # their border, over that of a circle of the same area
    "faint_area": (-2.9, 1.1),  # with some dye, but too little for a patch
    # The rest are measured outside the patches.
    "fine_speckle": (0.24, 0.11),
    "coarse_speckle": (0.12, 0.13),
    "fine_dots": (-5.5, 0.8),
    "coarse_dots": (-5.2, 0.9),
    "dot_excess": (-0.4, 0.2),  # bright dots over dark ones
}

_DARK = 12  # this offset stops the logarithm from amplifying noise in black areas
_GLARE = 170  # the dye has little red and blue, and the lamp's reflection has much of both
_BRIGHT = 90  # the least green of a patch
_FAINT = -0.5  # log green over blue; a patch is above zero
_DOT = 0.04  # how much brighter than its surround a dot is, in log green
# Lengths, as shares of the side.
_SMOOTHING, _THINNEST_PATCH, _MARGIN = 1 / 200, 1 / 64, 1 / 25
_FINE, _COARSE = (0.0022, 0.0063), (0.0047, 0.0125)  # the std of a dot, and of its surround


class Staining(ImageEncoder, PubliclyScaled):
    """Encodes a photo as `(cases, 10)`: the `MEASUREMENTS` of the disc that fits in its crop."""

    kind = "staining"

    picture: Literal["image"]
    size: int = Field(320, ge=32, le=1024)
    crop: float = Field(0.5, gt=0, le=1)

    def extract(self, images: Sequence[ImageInput], resources: Resources) -> Floats:
        measured = (measure_staining(each.pixels(self.size, self.crop)) for each in images)
        return np.array([[each[name] for name in MEASUREMENTS] for each in measured])

    def public_scaler(self) -> Scaler:
        mean, std = np.transpose(list(MEASUREMENTS.values()))
        return Scaler(mean=mean, spread=std)


def measure_staining(photo: Pixels) -> dict[str, float]:
    """The `MEASUREMENTS` of a square photo, `(side, side, 3)`."""
    from scipy import ndimage

    side = len(photo)
    margin = max(round(_MARGIN * side), 1)
    red, green, blue = np.moveaxis(photo, 2, 0)
    disc = np.hypot(*(np.indices((side, side)) + 0.5 - side / 2)) < side / 2
    seen = disc & ~ndimage.maximum_filter((red > _GLARE) & (blue > _GLARE), margin)
    logs = np.log(np.stack([green, blue]).astype(np.float32) + _DARK)
    dye = ndimage.gaussian_filter(logs[0] - logs[1], _SMOOTHING * side)
    stained = seen & (dye > 0) & (green > _BRIGHT)
    patches = ndimage.grey_opening(stained, max(round(_THINNEST_PATCH * side), 1))
    areas = np.bincount(ndimage.label(patches)[0].ravel())[1:]
    border = np.sum(patches & ~ndimage.binary_erosion(patches))
    around = seen & ~ndimage.maximum_filter(patches, margin)
    fine, coarse = (
        ndimage.gaussian_filter(logs, dot * side, axes=(1, 2))[:, around]
        - ndimage.gaussian_filter(logs, surround * side, axes=(1, 2))[:, around]
        for dot, surround in (_FINE, _COARSE)
    )
    return {
        "area": _log_share(patches[seen], least=0.01),
        "patches": np.log1p(len(areas)),
        "largest_share": areas.max(initial=0) / max(areas.sum(), 1),
        "raggedness": np.log((border + 1) / np.sqrt(4 * np.pi * areas.sum() + 1)),
        "faint_area": _log_share((dye > _FAINT)[seen] & ~patches[seen], least=0.01),
        "fine_speckle": _speckle(fine),
        "coarse_speckle": _speckle(coarse),
        "fine_dots": _dots(fine),
        "coarse_dots": _dots(coarse),
        "dot_excess": _log_share(fine[0] > _DOT) - _log_share(fine[0] < -_DOT),
    }


def _speckle(ripples: Floats) -> float:
    """How much more green ripples than blue, `(2, pixels)`. The iris and noise ripple in both."""
    if not ripples.size:
        return 0.0
    low, high = np.percentile(ripples, (16, 84), axis=1)
    green, blue = high - low + 1e-3
    return float(np.log(green / blue))


def _dots(ripples: Floats) -> float:
    """The log share of pixels that stand out in green and not in blue, `(2, pixels)`."""
    green, blue = ripples
    return _log_share(np.minimum(green, green - blue) > _DOT)


def _log_share(mask: Bools, least: float = 0.002) -> float:
    return float(np.log(mask.sum() / max(mask.size, 1) + least))
