"""Whether a grid of values can be a given map of a cornea, whichever device it came from."""

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.cornea.measurements import coverage
from corneafed.cornea.topography import RADIUS
from corneafed.cornea.value_map import ValueMap

_LEAST_COVERAGE = 0.7
# What the median of a map's central 6 mm can be.
_POSSIBLE = {
    "sagittal": (25, 90),
    "thickness": (200, 1000),
    "front_elevation": (-60, 60),
    "back_elevation": (-100, 100),
}


def map_or_fault(name: str, values: Floats) -> ValueMap | str:
    """The map `name` with these values, `(141, 141)`, or why no cornea could give them."""
    low, high = _POSSIBLE[name]
    if values.shape != RADIUS.shape:
        return f"its grid is {values.shape}, not {RADIUS.shape}"
    if coverage(values) < _LEAST_COVERAGE:
        return "too little of the central cornea is shown"
    if not low <= np.nanmedian(values[RADIUS <= 3]) <= high:
        return "its values are not those of such a map"
    return ValueMap.of(name, values.clip(-2000, 2000))
