"""Features of the traced surfaces: curvature, thickness, and their Fourier terms around rings.

Only the terms' magnitudes are kept. So nothing depends on which eye it is, where the first
meridian lies, or which way the frames turn.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.cornea.model import KERATOMETRIC
from corneafed.data.cases import Case
from corneafed.devices.casia2.scan import SCAN, Scan
from corneafed.devices.casia2.tracing import CORNEAL_INDEX, ZONE, Surfaces
from corneafed.features.encoders import Encoder
from corneafed.features.explanation.heat import Evidence, Explanation
from corneafed.tasks.esi.preview import slices

Part = Literal["front", "back", "thickness"]

_RADII = np.linspace(0, ZONE, 21)
_RINGS = [8, 13, 18]  # at 1, 1.625 and 2.25 mm
_ANGLES = np.arange(32) * np.pi / 16

# For each value of `measures`, in order: its typical healthy value, and a notable change in it.
# Powers of both surfaces are keratometric dioptres, and thicknesses are µm.
_USUAL: dict[Part, Sequence[tuple[float, float]]] = {
    "front": [(43, 2), (0, 0.5), (0, 1), (0, 0.3)] * len(_RINGS) + [(44, 2), (0, 1.5)],
    "back": [(53, 3), (0, 1), (0, 1.5), (0, 0.6)] * len(_RINGS) + [(55, 3), (0, 3)],
    "thickness": [(0, 20), (0, 10), (0, 5), (0, 3)] * len(_RINGS) + [(540, -30), (0, 5)],
}
_KNOTS = np.array([-3.0, 1.0, 2.0])
_LARGEST = 4.0

TRACED = "traced surfaces"
_FRAMES_SHOWN = (0, 4, 8, 12)  # 45° apart


class Traced(Encoder):
    """Encodes the front surface, back surface or thickness of a scan's traced cornea."""

    kind = "traced"

    of: Part

    def inputs(self) -> tuple[str, ...]:
        return (SCAN,)

    def encode(self, cases: Sequence[Case], resources: Resources) -> Floats:
        """The features, `(cases, features)`, with NaN for a case that has no traced scan.

        The index is flat over healthy eyes and then rises, so each measure enters as hinge
        functions.
        """
        usual, step = np.transpose(_USUAL[self.of])
        values = np.full((len(cases), len(usual)), np.nan)
        for row, case in zip(values, cases, strict=True):
            if isinstance(scan := case.images.get(SCAN), Scan) and scan.surfaces:
                row[:] = measures(scan.surfaces)[self.of]
        standardised = np.arcsinh((values - usual) / step).clip(max=_LARGEST)
        return np.hstack([np.maximum(standardised - knot, 0) for knot in _KNOTS])

    def explain(self, case: Case, resources: Resources, evidence: Evidence) -> list[Explanation]:
        """Shows the traced surfaces with no heat map, since the features keep no direction."""
        if not isinstance(scan := case.images.get(SCAN), Scan):
            return []
        a, b, c, d = slices(replace(scan, frames=_FRAMES_SHOWN), 224).values()
        return [Explanation(SCAN, TRACED, np.vstack([np.hstack([a, b]), np.hstack([c, d])]))]


def measures(surfaces: Surfaces) -> dict[Part, Floats]:
    """The `(14,)` measures of each part: four for each of three rings, and two overall."""
    front, apparent_back = surfaces.around_vertex(_RADII, _ANGLES)
    # The beam bends toward the normal as it enters the cornea, and slows.
    incidence = np.arctan(np.gradient(front, _RADII, axis=1, edge_order=2))
    bend = incidence - np.arcsin(np.sin(incidence) / CORNEAL_INDEX)
    path = (apparent_back - front) / CORNEAL_INDEX
    thickness = 1000 * path * np.cos(incidence - bend)
    thinnest = thickness.min()
    return {
        "front": _curvature(np.broadcast_to(_RADII, front.shape), front),
        "back": _curvature(_RADII - path * np.sin(bend), front + path * np.cos(bend)),
        "thickness": np.append(
            _fourier(thickness[:, _RINGS] - thinnest), [thinnest, thickness[0, 0] - thinnest]
        ),
    }


def _curvature(radii: Floats, heights: Floats) -> Floats:
    """Axial power on the rings; the steepest instantaneous power, and its rise over the mean."""
    sine = np.sin(np.arctan2(np.diff(heights), np.diff(radii)))
    between = (radii[:, 1:] + radii[:, :-1]) / 2
    axial = KERATOMETRIC * sine[:, _RINGS] / between[:, _RINGS]
    instantaneous = KERATOMETRIC * (np.diff(sine) / np.diff(between))[:, : _RINGS[1] + 2]
    return np.append(_fourier(axial), [instantaneous.max(), instantaneous.max() - axial.mean()])


def _fourier(rings: Floats) -> Floats:
    """For each ring: its mean, asymmetry, regular astigmatism and higher-order irregularity."""
    magnitudes = 2 * np.abs(np.fft.rfft(rings, axis=0)) / len(rings)
    higher = np.linalg.norm(magnitudes[3:], axis=0)
    return np.column_stack([rings.mean(axis=0), magnitudes[1], magnitudes[2], higher]).ravel()
