"""Handcrafted texture and colour features of a photograph."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from pydantic import Field

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.resources import Resources
from corneafed.data.cases import ImageInput
from corneafed.features.encoders import ImageEncoder

_GREY_LEVELS = 32
_DIRECTIONS = np.radians([0, 45, 90, 135])
_TEXTURES = ("contrast", "correlation", "dissimilarity", "ASM", "entropy", "homogeneity")


class Handcrafted(ImageEncoder):
    """Encodes a photo as `(cases, 60)` features: 24 of texture and 36 of colour."""

    kind = "handmade"  # stored in recipes and saved models

    size: int = Field(256, ge=32, le=1024)
    crop: float | None = Field(None, gt=0, le=1)

    def extract(self, images: Sequence[ImageInput], resources: Resources) -> Floats:
        photos = (Image.fromarray(each.pixels(self.size, self.crop)) for each in images)
        return np.array([np.concatenate([texture(image), colour(image)]) for image in photos])


def texture(image: Image.Image) -> Floats:
    """Six properties of the grey-level co-occurrence matrix in four directions, `(24,)`."""
    from skimage.feature import graycomatrix, graycoprops

    grey = np.asarray(image.convert("L")) // (256 // _GREY_LEVELS)
    matrix = graycomatrix(grey, [1], _DIRECTIONS, levels=_GREY_LEVELS, symmetric=True, normed=True)
    return np.concatenate([graycoprops(matrix, name).ravel() for name in _TEXTURES])


def colour(image: Image.Image) -> Floats:
    """Four statistics of each channel of RGB, HSV and YCbCr, `(36,)`."""
    spaces = (np.asarray(image.convert(space)) for space in ("RGB", "HSV", "YCbCr"))
    return np.ravel([_moments(space[..., channel]) for space in spaces for channel in range(3)])


def _moments(channel: Pixels) -> tuple[float, float, float, float]:
    """Mean, standard deviation, entropy and skewness."""
    levels, shares = np.arange(256), np.bincount(channel.ravel(), minlength=256) / channel.size
    mean = float(shares @ levels)
    std = float(shares @ (levels - mean) ** 2) ** 0.5
    entropy = float(-shares @ np.log2(np.where(shares > 0, shares, 1)))
    return mean, std, entropy, shares @ (levels - mean) ** 3 / std**3 if std else 0.0
