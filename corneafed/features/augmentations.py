"""Image augmentations. They are fixed, not random, so that their features can be cached."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field

from corneafed.common.arrays import Pixels
from corneafed.common.spec import Spec
from corneafed.data.cases import Case, ImageInput


class Augmentation(Spec):
    """A flip, a shrink and a rotation, in that order. Uncovered areas are black."""

    flip: Literal["left_right", "top_bottom"] | None = None
    angle: float = 0
    scale: float = Field(1, ge=0.1, le=1)

    def __call__(self, pixels: Pixels) -> Pixels:
        """Apply it to a square image `(size, size, 3)`, keeping the shape."""
        image, size = Image.fromarray(pixels), len(pixels)
        if self.flip:
            image = (ImageOps.mirror if self.flip == "left_right" else ImageOps.flip)(image)
        border = round(size * (1 - self.scale) / 2)
        image = ImageOps.expand(image.resize((size - 2 * border, size - 2 * border)), border)
        return np.array(image.rotate(self.angle, Image.Resampling.BILINEAR))


def augmented(case: Case, change: Callable[[Pixels], Pixels], *, name: str) -> Case:
    """A copy of the case with `change` applied to its images. `name` goes into cache keys."""
    images = {key: _Augmented(image, change, name) for key, image in case.images.items()}
    return replace(case, images=images)


@dataclass(frozen=True)
class _Augmented:
    image: ImageInput
    change: Callable[[Pixels], Pixels]
    name: str

    def digest(self) -> str:
        return hashlib.sha256(f"{self.image.digest()} {self.name}".encode()).hexdigest()

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        return self.change(self.image.pixels(size, crop))
