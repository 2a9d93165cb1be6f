"""Occlusion maps, for features with no gradient: cover each patch and see what evidence is lost."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from corneafed.common.arrays import Floats, Pixels
from corneafed.data.cases import ImageInput
from corneafed.features.explanation.heat import OCCLUSION, Evidence, Explanation, heat_map

CELLS = 8  # per side; a patch covers two by two cells
_MIN_SHOWN_SIZE = 224  # the smallest side, in pixels, at which the image is shown


def occlusion(
    name: str,
    image: ImageInput,
    extract: Callable[[Sequence[ImageInput]], Floats],
    evidence: Evidence,
) -> Explanation:
    """Explain one image by occlusion. `extract` maps images to `(images, features)`."""
    source = _Decoded(image)
    corners = np.ndindex(CELLS - 1, CELLS - 1)
    by_target = evidence(extract([source, *(_Covered(source, *corner) for corner in corners)]))
    (size, crop), *_ = source.asked
    return occlusion_heat(name, source.pixels(max(size, _MIN_SHOWN_SIZE), crop), by_target)


def occlusion_heat(name: str, shown: Pixels, by_target: Mapping[str, Floats]) -> Explanation:
    """`by_target` has the evidence in the whole image, then with each patch covered, by row."""
    heat = {}
    for target, (uncovered, *covered) in by_target.items():
        lost = np.pad((uncovered - np.array(covered)).reshape(CELLS - 1, -1), 1, mode="edge")
        by_cell = lost[:-1, :-1] + lost[:-1, 1:] + lost[1:, :-1] + lost[1:, 1:]
        background = max(np.median(by_cell), 0)  # a patch costs some evidence wherever it lies
        heat[target] = heat_map(by_cell - background, len(shown))
    return Explanation(name, OCCLUSION, shown, heat)


@dataclass(frozen=True)
class _Decoded:
    """An image that is decoded once for each size and crop."""

    image: ImageInput
    asked: dict[tuple[int, float | None], Pixels] = field(default_factory=dict)

    def digest(self) -> str:
        return self.image.digest()

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        if (size, crop) not in self.asked:
            self.asked[size, crop] = self.image.pixels(size, crop)
        return self.asked[size, crop]


@dataclass(frozen=True)
class _Covered:
    """An image with one patch in its median colour, since a black one would be a finding."""

    source: _Decoded
    row: int
    column: int

    def digest(self) -> str:
        return f"{self.source.digest()} covered at {self.row} {self.column}"

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        pixels = self.source.pixels(size, crop).copy()
        rows, columns = (
            slice(start * size // CELLS, (start + 2) * size // CELLS)
            for start in (self.row, self.column)
        )
        pixels[rows, columns] = np.median(pixels[::8, ::8], axis=(0, 1))
        return pixels
