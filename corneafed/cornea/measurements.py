"""Numbers that describe a map's values: five that a clinician knows, and harmonics for detail.

All are the same for an eye and its mirror image, so it need not be known which eye a map shows.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, cast, get_args

import numpy as np
from pydantic import field_validator

from corneafed.common.arrays import Floats
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.cornea.topography import CENTRE, STEP, indices_of
from corneafed.cornea.value_map import VALUE_INPUTS, ValueMap
from corneafed.data.cases import Case
from corneafed.features.encoders import Encoder
from corneafed.features.explanation.heat import Evidence, Explanation
from corneafed.features.explanation.measurements import Measurement
from corneafed.features.explanation.occlusion import CELLS, occlusion_heat

Aspect = Literal["extreme", "profile", "vertical", "asymmetry", "astigmatism"]
ASPECTS: tuple[Aspect, ...] = get_args(Aspect)
_EXTREME, _PROFILE, _VERTICAL, _ASYMMETRY, _ASTIGMATISM = range(len(ASPECTS))

_ELEVATION = (
    "highest {} elevation, central 4 mm",
    "{} elevation, centre minus 3 mm out",
    "{} elevation, inferior minus superior",
    "asymmetry of {} elevation",
    "toricity of {} elevation",
)
LABELS = {
    "sagittal": (
        "steepest power, central 6 mm",
        "power, centre minus 3 mm out",
        "power, inferior minus superior",
        "asymmetry of power",
        "astigmatism, 3 mm ring",
    ),
    "thickness": (
        "least thickness",
        "thickness, centre minus 3 mm out",
        "thickness, inferior minus superior",
        "asymmetry of thickness",
        "ovality of thickness",
    ),
    "front_elevation": tuple(label.format("front") for label in _ELEVATION),
    "back_elevation": tuple(label.format("back") for label in _ELEVATION),
}
# By map: a healthy eye's central value, and the least difference that matters. Features grow only
# as the logarithm beyond that, or advanced cones would hide how a suspect differs from a normal.
_USUAL = {
    "sagittal": (44.0, 0.5),
    "thickness": (540.0, 10.0),
    "front_elevation": (0.0, 2.0),
    "back_elevation": (0.0, 4.0),
}
_LEVEL_STEP = {"sagittal": 2.0, "thickness": 40.0, "front_elevation": 2.0, "back_elevation": 4.0}

_RINGS, _SECTORS = 6, 24
_DEEP, _WIDE = 3, 3  # samples that each part of a ring averages
_RADII = np.linspace(0.1, 3.9, _RINGS * _DEEP)  # mm; the rings' middles are 0.3 to 3.7
_ANGLES = (np.arange(_SECTORS * _WIDE) - 1) * 2 * np.pi / (_SECTORS * _WIDE)
# Rounded twice, so that a sample midway between two points and its mirror image go the same way.
_OFFSETS = np.outer(_RADII, np.exp(1j * _ANGLES) / STEP).round(6).round()
_ROWS, _COLUMNS = CENTRE - _OFFSETS.imag.astype(int), CENTRE + _OFFSETS.real.astype(int)
# The aspect that each harmonic is a detail of, in the order of `_harmonics`.
_DETAILED = np.repeat(
    [_EXTREME, _PROFILE, _VERTICAL, _ASYMMETRY, _ASTIGMATISM, _ASYMMETRY],
    [1, _RINGS - 1, _RINGS, _RINGS, _RINGS, _RINGS],
)
_MAP_OF = {values: name for name, values in VALUE_INPUTS.items()}


def measurements_of(case: Case) -> dict[str, float]:
    """By name, the indices and the `ASPECTS` that follow from the values of a case's maps."""
    found: dict[str, float] = {}
    for name, values_input in VALUE_INPUTS.items():
        if image := case.images.get(values_input):
            values = cast(ValueMap, image).values
            with suppress(InputError):  # the map shows too little of the central 8 mm
                found |= indices_of(name, values)
            (aspects,) = _aspects(name, _rings(_samples(values)[None])).tolist()
            found |= zip((f"{name}_{aspect}" for aspect in ASPECTS), aspects, strict=True)
    return found


def coverage(values: Floats) -> float:
    """The share of the central 6 mm that a map has values for."""
    return float(np.isfinite(values[_ROWS, _COLUMNS])[_RADII <= 3].mean())


class Measurements(Encoder):
    """The measurements of one map, from its values."""

    kind = "measurements"
    picture: str  # one of `VALUE_INPUTS`; the field is a recipe key
    aspects: tuple[Aspect, ...] = ASPECTS
    harmonics: bool = False  # whether to add 30 features: the same in detail, ring by ring

    @field_validator("picture")
    @classmethod
    def _holds_values(cls, name: str) -> str:
        if name not in _MAP_OF:
            raise ValueError(f"must be one of {', '.join(_MAP_OF)}")
        return name

    def inputs(self) -> tuple[str, ...]:
        return (self.picture,)

    def encode(self, cases: Sequence[Case], resources: Resources) -> Floats:
        return self._features(self._samples_of(cases))

    def measurements(self) -> list[Measurement]:
        name = _MAP_OF[self.picture]
        of_features = np.append(self._positions, _DETAILED if self.harmonics else [])
        return [
            Measurement(
                f"{name}_{ASPECTS[aspect]}",
                LABELS[name][aspect],
                "D" if name == "sagittal" else "µm",
                tuple(np.flatnonzero(of_features == aspect).tolist()),
                signed=aspect < _ASYMMETRY,
            )
            for aspect in self._positions
        ]

    def measured(self, cases: Sequence[Case], resources: Resources) -> Floats:
        rings = _rings(self._samples_of(cases))
        return _aspects(_MAP_OF[self.picture], rings)[:, self._positions]

    def explain(self, case: Case, resources: Resources, evidence: Evidence) -> list[Explanation]:
        """Occlusion, in which each patch in turn takes the mean value of its ring."""
        if self.picture not in case.images:
            return []
        (samples,), image = self._samples_of([case]), case.images[self.picture]
        pixels, even = image.pixels(224), samples.mean(axis=1, keepdims=True)
        # The cell of the redrawn image that each sample lies in; the disc is 92% of its width.
        row, column = (((at - CENTRE) * STEP * 0.92 / 9 + 0.5) * CELLS for at in (_ROWS, _COLUMNS))
        covered = [
            np.where((abs(row - top - 1) < 1) & (abs(column - left - 1) < 1), even, samples)
            for top, left in np.ndindex(CELLS - 1, CELLS - 1)
        ]
        found = evidence(self._features(np.stack([samples, *covered])))
        return [occlusion_heat(self.picture, pixels, found)]

    @property
    def _positions(self) -> list[int]:
        return [ASPECTS.index(aspect) for aspect in self.aspects]

    def _samples_of(self, cases: Sequence[Case]) -> Floats:
        samples = np.full((len(cases), *_ROWS.shape), np.nan)
        for row, case in zip(samples, cases, strict=True):
            if image := case.images.get(self.picture):
                row[:] = _samples(cast(ValueMap, image).values)
        return samples

    def _features(self, samples: Floats) -> Floats:
        name, rings = _MAP_OF[self.picture], _rings(samples)
        (usual, step), level_step = _USUAL[name], _LEVEL_STEP[name]
        aspects = _aspects(name, rings) / step
        aspects[:, _EXTREME] = (aspects[:, _EXTREME] * step - usual) / level_step
        features = [aspects[:, self._positions]]
        if self.harmonics:
            centre = rings[:, 0].mean(axis=1, keepdims=True)
            features += [(centre - usual) / level_step, _harmonics(rings) / step]
        return np.arcsinh(np.hstack(features))


def _samples(values: Floats) -> Floats:
    """(radii, angles). A gap takes the last value on the way out from the centre."""
    samples = values[_ROWS, _COLUMNS]
    known = np.isfinite(samples)
    samples[0, ~known[0]] = np.median(samples[known][: len(_ANGLES)])
    last = np.maximum.accumulate(np.arange(len(_RADII))[:, None] * known, axis=0)
    return np.take_along_axis(samples, last, axis=0)


def _rings(samples: Floats) -> Floats:
    """(maps, radii, angles) to (maps, rings, sectors)."""
    return samples.reshape(-1, _RINGS, _DEEP, _SECTORS, _WIDE).mean(axis=(2, 4))


def _fourier(rings: Floats) -> Floats:
    """(4, maps, rings): each ring's mean, then the amplitudes of its first three harmonics."""
    terms = np.fft.rfft(rings / _SECTORS).transpose(2, 0, 1)[:4]
    return terms * np.array([1, 2, 2, 2])[:, None, None]


def _aspects(name: str, rings: Floats) -> Floats:
    """(maps, 5). The last three are each the difference from a ring's one side to its other."""
    mean, first, second, _ = _fourier(rings)
    if name == "thickness":
        extreme = rings.min(axis=(1, 2))
    else:
        extreme = rings[:, : 5 if name == "sagittal" else 3].max(axis=(1, 2))
    tilt = first[:, 1:4].mean(axis=1)  # from 0.7 to 2.6 mm out
    profile = (mean[:, 0] - mean[:, 4]).real
    return np.column_stack([extreme, profile, 2 * tilt.imag, 2 * abs(tilt), 2 * abs(second[:, 2])])


def _harmonics(rings: Floats) -> Floats:
    """(maps, 29): the radial profile, then the vertical tilt and three sizes for each ring."""
    mean, first, second, third = _fourier(rings)
    profile = np.delete(mean.real - mean.real[:, 2:3], 2, axis=1)
    return np.hstack([profile, first.imag, abs(first), abs(second), abs(third)])
