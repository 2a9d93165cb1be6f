"""Indices of one eye that cannot all be true."""

from collections.abc import Mapping

from corneafed.data.exports.quantities import INDICES

# Each is (lower, higher, slack). The slack allows for rounding, and for devices that take the two
# from different fits of the surface.
_ORDERED = (
    ("k1", "k2", 0.15),
    ("k1", "kmean", 0.5),
    ("kmean", "k2", 0.5),
    ("k1", "kmax", 1.0),
    ("kmean", "kmax", 1.0),
    ("k2", "kmax", 1.0),
    ("thinnest", "pachy_apex", 5.0),
)


def contradictions(numbers: Mapping[str, float]) -> dict[str, str]:
    """By index, what it contradicts. Both of a pair are named, since either may be wrong."""
    found: dict[str, str] = {}
    for lower, higher, slack in _ORDERED:
        if lower in numbers and higher in numbers and numbers[lower] > numbers[higher] + slack:
            cause = (
                f"{INDICES[lower].label} ({numbers[lower]:g}) is above "
                f"{INDICES[higher].label} ({numbers[higher]:g})"
            )
            found = dict.fromkeys((lower, higher), cause) | found
    return found
