"""A map as values in dioptres or micrometres, which mean the same at every hospital."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from corneafed.common.arrays import Floats, Pixels
from corneafed.cornea.drawing import STANDARD, draw
from corneafed.cornea.topography import CENTRE, MAPS, STEP, X
from corneafed.data.exports.images import square_pixels

VALUE_INPUTS = {name: f"{name}_values" for name in MAPS}
"""By map, the name of the input that holds its values."""

_REACH = round(STANDARD.diameter / 2 / STEP) + 1
_KEPT = (slice(CENTRE - _REACH, CENTRE + _REACH + 1),) * 2


@dataclass(frozen=True, eq=False)
class ValueMap:
    """An image input that shows a map's values redrawn on the one standard scale."""

    name: str  # one of `MAPS`
    central: Floats  # (93, 93): only the central 9 mm is kept, in half precision, to save memory

    @classmethod
    def of(cls, name: str, values: Floats) -> Self:
        """`values` is (141, 141), on `topography`'s grid."""
        return cls(name, values[_KEPT].astype(np.float16))

    @property
    def values(self) -> Floats:
        """(141, 141), with NaN where nothing is known."""
        values = np.full(X.shape, np.nan, np.float32)
        values[_KEPT] = self.central
        return values

    def digest(self) -> str:
        return hashlib.sha256(self.name.encode() + self.central.tobytes()).hexdigest()

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        drawn = draw(self.name, self.values, size=round(size / (crop or 1)))
        return square_pixels(drawn, size, crop)
