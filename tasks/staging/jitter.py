"""The published augmentations: contrast, rotation, shift, zoom and flip, each half the time."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageEnhance

from corneafed.common.arrays import Floats, Pixels

GREY = 128  # whatever lies outside a photo
_CONTRAST, _DEGREES, _SHIFT = 0.3, 15, 0.1


@dataclass(frozen=True)
class Jitter:
    """One random contrast change and affine transform, applied alike to an image and its boxes."""

    contrast: float
    matrix: Floats  # `(3, 3)`, applied to a point (x, y, 1)

    @classmethod
    def drawn(cls, rng: np.random.Generator, size: int, *, octaves: float) -> "Jitter":
        """Samples a jitter for a square image. `octaves` is the largest zoom, in doublings."""
        applied = rng.random(5) < 0.5
        contrast, rotation, zoom = rng.uniform(-1, 1, 3) * applied[:3]
        shift = rng.uniform(-1, 1, 2) * applied[3] * _SHIFT * size
        cos, sin = np.cos(angle := np.radians(rotation * _DEGREES)), np.sin(angle)
        linear = 2 ** (zoom * octaves) * np.array([[cos, -sin], [sin, cos]])
        linear[0] *= -1 if applied[4] else 1
        middle = np.full(2, size / 2)
        moved = np.column_stack([linear, middle + shift - linear @ middle])
        return cls(1 + contrast * _CONTRAST, np.vstack([moved, [0, 0, 1]]))

    def pixels(self, pixels: Pixels) -> Pixels:
        image = ImageEnhance.Contrast(Image.fromarray(pixels)).enhance(self.contrast)
        inverse = np.linalg.inv(self.matrix)[:2].ravel().tolist()
        return np.array(
            image.transform(
                image.size,
                Image.Transform.AFFINE,
                inverse,
                Image.Resampling.BILINEAR,
                fillcolor=(GREY,) * 3,
            )
        )

    def boxes(self, boxes: Floats) -> Floats:
        """Transforms `(boxes, 4)` boxes by their inscribed ellipses.

        An eye is nearly an ellipse, so a box around the rotated corners would be too large.
        """
        linear, offset = self.matrix[:2, :2], self.matrix[:2, 2]
        middles = (boxes[:, :2] + boxes[:, 2:]) / 2 @ linear.T + offset
        halves = np.sqrt(((boxes[:, 2:] - boxes[:, :2]) / 2) ** 2 @ linear.T**2)
        return np.hstack([middles - halves, middles + halves])
