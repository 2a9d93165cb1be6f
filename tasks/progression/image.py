"""The back-elevation map as the networks see it: cropped to its disc, and on black."""

import hashlib
from dataclasses import dataclass

import numpy as np

from corneafed.common.arrays import Pixels
from corneafed.data.cases import ImageInput

# Of a cropped map's shorter side. The rim's ticks and the "OD" in the corner lie outside it.
_DISC = 0.92


@dataclass(frozen=True)
class OnBlack:
    """A map cropped to its disc, with everything outside the disc black."""

    source: ImageInput

    def digest(self) -> str:
        return hashlib.sha256(f"{self.source.digest()} on black {_DISC}".encode()).hexdigest()

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        share = crop or 1
        offset = ((np.arange(size) + 0.5) / size - 0.5) * share
        inside = np.hypot(offset[:, None], offset) <= 0.5
        return self.source.pixels(size, _DISC * share) * inside[..., None]
