"""Synthetic fluorescein lesions, and the three labels that they imply. Lengths are in mm."""

from dataclasses import dataclass

import numpy as np

from corneafed.common.arrays import Floats

CLASSES = {
    "pattern": ("point", "mixed", "flaky"),
    "type": ("0", "1", "2", "3", "4"),
    "grade": ("0", "1", "2", "3", "4"),
}
CORNEA_RADIUS = 5.8
_OPTICAL_ZONE_RADIUS = 2.0
_MACRO_RADIUS = 0.12
_COALESCING_RADIUS = 0.25
# For types 1 to 3: dots per stained area, and the range of their radii.
_DOTS = {1: (45, 0.04, 0.08), 2: (16, 0.13, 0.2), 3: (16, 0.2, 0.4)}


@dataclass(frozen=True)
class Lesions:
    """The stained dots and patches of one cornea."""

    dots: Floats  # `(dots, 3)`: x, y and radius
    patches: tuple[Floats, ...] = ()  # `(points, 2)` outlines of defects 1 mm or more across

    def labels(self) -> dict[str, str]:
        # The public SUSTech-SYSU set also files an ulcer-free eye under "point".
        pattern = "point" if not self.patches else "mixed" if len(self.dots) else "flaky"
        return {"pattern": pattern, "type": str(self._type()), "grade": str(self._grade())}

    def _type(self) -> int:
        """None, micro punctate, macro punctate, coalescent macro punctate, or a patch."""
        if self.patches:
            return 4
        largest = self.dots[:, 2].max(initial=0)
        return int(np.searchsorted([0, _MACRO_RADIUS, _COALESCING_RADIUS], largest))

    def _grade(self) -> int:
        """The number of stained quadrants, counting four as three, or 4 for the optical zone."""
        inside = [outline.mean(axis=0, keepdims=True) for outline in self.patches]
        places = np.vstack([self.dots[:, :2], *self.patches, *inside])
        if (np.hypot(*places.T) < _OPTICAL_ZONE_RADIUS).any():
            return 4
        return min(len(np.unique(places > 0, axis=0)), 3)


def sample_lesions(rng: np.random.Generator, *, kind: int, extent: int) -> Lesions:
    """Samples lesions that aim at the type `kind` and the grade `extent`.

    They may miss, so take the labels from the result.
    """
    none = np.empty((0, 3))
    if kind == 0:
        return Lesions(none)
    areas = _areas(rng, extent)
    if kind < 4:
        return Lesions(np.vstack([_dots(rng, area, kind) for area in areas]))
    patches = tuple(_patch(rng, area) for area in areas)
    if rng.random() < 0.5:
        return Lesions(none, patches)
    around = [
        _dots(rng, (x, y, min(1.6 * reach, 4.0)), 1 if reach < 1.5 else 2) for x, y, reach in areas
    ]
    return Lesions(np.vstack(around), patches)


def _areas(rng: np.random.Generator, extent: int) -> list[tuple[float, float, float]]:
    """The centre and radius of each stained area."""
    if extent == 4:
        return [(rng.normal(0, 0.4), rng.normal(0, 0.4), rng.uniform(1.6, 2.6))]
    quadrants = rng.permutation(4)[: extent if extent < 3 else rng.integers(3, 5)]
    angles = np.radians(45 + 90 * quadrants + rng.uniform(-8, 8, len(quadrants)))
    return [(4 * np.cos(angle), 4 * np.sin(angle), rng.uniform(0.9, 1.2)) for angle in angles]


def _dots(rng: np.random.Generator, area: tuple[float, float, float], kind: int) -> Floats:
    x, y, reach = area
    density, smallest, largest = _DOTS[kind]
    count = round(density * reach * rng.uniform(0.7, 1.3))
    distance, angle = reach * np.sqrt(rng.random(count)), rng.uniform(0, 2 * np.pi, count)
    radius = rng.uniform(smallest, largest, count)
    return np.column_stack([x + distance * np.cos(angle), y + distance * np.sin(angle), radius])


def _patch(rng: np.random.Generator, area: tuple[float, float, float]) -> Floats:
    x, y, reach = area
    angle = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    ripples = sum(np.cos(n * angle + rng.uniform(0, 2 * np.pi)) / n for n in range(2, 7))
    distance = reach * (0.85 + 0.2 * ripples)
    return np.column_stack([x + distance * np.cos(angle), y + distance * np.sin(angle)])
