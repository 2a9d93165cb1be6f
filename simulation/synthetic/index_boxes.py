"""What the boxes down the left of a screen say, worked out from the exam's maps."""

from dataclasses import replace

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.cornea.model import KERATOMETRIC
from corneafed.cornea.topography import CENTRE, RADIUS, STEP, Topography, X, Y
from corneafed.simulation.synthetic.printing import thinnest_point

_BACK = -40.0  # (1.336 - 1.376) x 1000: dioptres times mm, from cornea into aqueous


def box_texts(exam: Topography, *, quality: str, external_depth: bool) -> dict[str, str]:
    """The text in each box. The keys of the two surfaces start with "front" and "back"."""
    indices = exam.indices()
    apex = indices["pachy_apex"]
    steepest = np.nanargmax(np.where(RADIUS <= 4, exam.sagittal, np.nan))
    texts = {
        "volume": f"{np.nansum(exam.thickness[RADIUS <= 5]) / 1000 * STEP**2:.1f} mm³",
        "depth": f"{exam.acd + external_depth * apex / 1000:.2f} mm",
        # The model has no iris, so these follow the chamber's depth or are typical.
        "chamber": f"{58 * exam.acd:.0f} mm³",
        "angle": f"{12 * exam.acd:.1f}°",
        "pupil diameter": "2.90 mm",
        "white to white": "11.6 mm",
    }
    for row, text, (x, y) in [
        ("pupil", f"{apex:.0f} µm", (0, 0)),
        ("apex", f"{apex:.0f} µm", (0, 0)),
        ("thinnest", f"{indices['thinnest']:.0f} µm", thinnest_point(exam.thickness)),
        ("kmax", f"{indices['kmax']:.1f} D", (X.flat[steepest], Y.flat[steepest])),
    ]:
        texts[row] = text
        texts |= {f"{row} {a}": f"{b:+.2f}" if b else "0.00" for a, b in (("x", x), ("y", y))}
    back = replace(exam, sagittal=back_curvature(exam))
    for side, surface, index in (("front", exam, KERATOMETRIC), ("back", back, _BACK)):
        boxes = _surface(surface, index) | {"QS": quality}
        texts |= {f"{side} {label}": text for label, text in boxes.items()}
    return texts


def back_curvature(exam: Topography) -> Floats:
    """The back surface's sagittal map, `(141, 141)`, as 337.5 over its radius in mm."""
    with np.errstate(invalid="ignore", divide="ignore"):
        front = np.tan(np.arcsin(RADIUS * exam.sagittal / KERATOMETRIC))
        down, across = np.gradient(exam.thickness / 1000 * np.hypot(1, front), STEP)
        slope = front + (across * X - down * Y) / RADIUS
        power = KERATOMETRIC * slope / np.hypot(1, slope) / RADIUS
    # The back is tilted at the vertex. Opposite points cancel the tilt, as aligning it would.
    power = (power + power[::-1, ::-1]) / 2
    power[CENTRE, CENTRE] = power[CENTRE, CENTRE + 1]
    return power


def _surface(exam: Topography, index: float) -> dict[str, str]:
    """The boxes of the surface in `exam.sagittal`, whose power is `index` over its radius."""
    indices, power = exam.indices(), exam.sagittal
    ring = np.abs(RADIUS - 1.5) <= STEP
    twice = np.nansum((power[ring] - indices["kmean"]) * np.exp(2j * np.arctan2(Y, X)[ring]))
    texts = {
        "Astig": f"{indices['astigmatism'] * abs(index) / KERATOMETRIC:.1f} D",
        "Axis": f"{np.degrees(np.angle(twice)) / 2 % 180:.1f}°",
        "Q-val.": f"{-indices['eccentricity'] * abs(indices['eccentricity']):.2f}",
        "Rper": f"{KERATOMETRIC / np.nanmean(power[np.abs(RADIUS - 4) <= 0.5]):.2f} mm",
        "Rmin": f"{KERATOMETRIC / indices['kmax']:.2f} mm",
    }
    for radius, label, name in (("Rf", "K1", "k1"), ("Rs", "K2", "k2"), ("Rm", "Km", "kmean")):
        texts[radius] = f"{KERATOMETRIC / indices[name]:.2f} mm"
        texts[label] = f"{indices[name] * index / KERATOMETRIC:.1f} D"
    return texts
