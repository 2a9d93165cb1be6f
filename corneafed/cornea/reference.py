"""Synthetic reference exams, from which a private run takes its projection and first weights."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.version import VERSION
from corneafed.cornea.drawing import PALETTES, DisplayScale, draw
from corneafed.cornea.model import Cornea, Surface, sample_eyes
from corneafed.cornea.topography import Topography
from corneafed.cornea.value_map import VALUE_INPUTS, ValueMap
from corneafed.data.cases import Case
from corneafed.data.exports.images import square_pixels

# Triangular distributions of severity, as (low, mode, high).
# Neighbouring ranges overlap, because clinicians can disagree about the same eye.
SEVERITY = {"normal": (0.0, 0.0, 0.15), "suspect": (0.05, 0.25, 0.5), "keratoconus": (0.3, 0.8, 2)}
_EXAMS = 240
_EXTRA_ASTIGMATISM = 0.014  # on average, as a share of each radius: about 1.2 D


@dataclass(frozen=True)
class _Map:
    name: str
    values: Floats
    scale: DisplayScale

    def digest(self) -> str:
        settings = f"{VERSION} {self.name} {self.scale}".encode()
        return hashlib.sha256(settings + self.values.tobytes()).hexdigest()

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        return square_pixels(draw(self.name, self.values, self.scale), size, crop)


@cache
def reference_exams() -> tuple[Case, ...]:
    """Fixed synthetic cases, each with four maps, their values, all indices and a `diagnosis`.

    Half have extra astigmatism and other colour scales, so that a model mistakes neither for
    disease.
    """
    rng, cases = np.random.default_rng(0), []
    for number in range(_EXAMS):
        diagnosis = list(SEVERITY)[number % len(SEVERITY)]
        severity = rng.triangular(*SEVERITY[diagnosis])
        cornea = sample_eyes(rng, right=severity, left=severity)[("OD", "OS")[number % 2]]
        scale = DisplayScale(numbers=True)
        if number >= _EXAMS / 2:
            cornea, scale = _more_astigmatic(cornea, rng), _other_scale(rng)
        exam = Topography.of(cornea)
        maps = {name: _Map(name, v.astype(np.float32), scale) for name, v in exam.maps().items()}
        values = {VALUE_INPUTS[name]: ValueMap.of(name, v) for name, v in exam.maps().items()}
        name = f"reference {number}"
        cases.append(
            Case(name, name, name, {**maps, **values}, exam.indices(), {"diagnosis": diagnosis})
        )
    return tuple(cases)


def _more_astigmatic(cornea: Cornea, rng: np.random.Generator) -> Cornea:
    extra = rng.exponential(_EXTRA_ASTIGMATISM)

    def stretched(surface: Surface) -> Surface:
        flat, steep = surface.flat_radius * (1 + extra), surface.steep_radius * (1 - extra)
        return replace(surface, flat_radius=flat, steep_radius=steep)

    return replace(cornea, front=stretched(cornea.front), back=stretched(cornea.back))


def _other_scale(rng: np.random.Generator) -> DisplayScale:
    return DisplayScale(
        sagittal_palette=str(rng.choice(list(PALETTES))),
        thickness_palette=str(rng.choice(["warm", "warm", "rainbow"])),
        relative=bool(rng.random() < 0.3),
        elevation_range=float(rng.choice([60, 75, 100])),
        numbers=True,
    )
