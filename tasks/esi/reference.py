"""Synthetic reference scans, from which a private run takes its projection.

They have traced surfaces but no pixels, and no index, since the device's formula is secret.
"""

from functools import cache
from pathlib import Path

import numpy as np

from corneafed.cornea.model import sample_eyes
from corneafed.cornea.reference import SEVERITY
from corneafed.data.cases import Case
from corneafed.devices.casia2.scan import SCAN, Scan
from corneafed.devices.casia2.tracing import CORNEAL_INDEX, Surfaces
from corneafed.devices.casia2.volume import Layout

_SCANS = 120
_X, _Y = (each.ravel() for each in np.meshgrid(*[np.linspace(-3, 3, 15)] * 2))


@cache
def reference_scans() -> tuple[Case, ...]:
    """A fixed set of unlabelled cases, from normal to keratoconic."""
    rng, cases = np.random.default_rng(0), []
    for number in range(_SCANS):
        severity = rng.triangular(*list(SEVERITY.values())[number % len(SEVERITY)])
        front, back = sample_eyes(rng, right=severity, left=severity)["OD"].surfaces(_X, _Y)
        surfaces = Surfaces.through(_X, _Y, front, front + CORNEAL_INDEX * (back - front))
        name = f"reference {number}"
        cases.append(Case(name, name, name, {SCAN: Scan(Path(), Layout(), name, surfaces)}))
    return tuple(cases)
