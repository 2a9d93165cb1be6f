"""For features with no gradient: cover each part of the picture, and see what evidence is lost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from corneafed.common.arrays import Floats, Pixels
from corneafed.data.cases import ImageInput
from corneafed.features.explanation.heat import OCCLUSION, Evidence, Explanation, heat_map

_CELLS = 8  # a side. A patch covers two by two of them
_SHOWN = 224  # pixels, at least


def occlusion(
    name: str,
    picture: ImageInput,
    measure: Callable[[Sequence[ImageInput]], Floats],
    evidence: Evidence,
) -> Explanation:
    source = _Decoded(picture)
    corners = np.ndindex(_CELLS - 1, _CELLS - 1)
    found = evidence(measure([source, *(_Covered(source, *corner) for corner in corners)]))
    (size, crop), *_ = source.asked
    shown, heat = source.pixels(max(size, _SHOWN), crop), {}
    for target, (whole, *covered) in found.items():
        lost = np.pad((whole - np.array(covered)).reshape(_CELLS - 1, -1), 1, mode="edge")
        by_cell = lost[:-1, :-1] + lost[:-1, 1:] + lost[1:, :-1] + lost[1:, 1:]
        usual = max(np.median(by_cell), 0)  # a patch disturbs wherever it lies
        heat[target] = heat_map(by_cell - usual, len(shown))
    return Explanation(name, OCCLUSION, shown, heat)


@dataclass(frozen=True)
class _Decoded:
    picture: ImageInput
    asked: dict[tuple[int, float | None], Pixels] = field(default_factory=dict)

    def digest(self) -> str:
        return self.picture.digest()

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        if (size, crop) not in self.asked:
            self.asked[size, crop] = self.picture.pixels(size, crop)
        return self.asked[size, crop]


@dataclass(frozen=True)
class _Covered:
    """By a patch of the picture's usual colour, since a black one would itself be a finding."""

    source: _Decoded
    row: int
    column: int

    def digest(self) -> str:
        return f"{self.source.digest()} covered at {self.row} {self.column}"

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        pixels = self.source.pixels(size, crop).copy()
        rows, columns = (
            slice(start * size // _CELLS, (start + 2) * size // _CELLS)
            for start in (self.row, self.column)
        )
        pixels[rows, columns] = np.median(pixels[::8, ::8], axis=(0, 1))
        return pixels
