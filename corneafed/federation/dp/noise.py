"""Clipping, noise and sampling. All randomness comes from the operating system, unseeded."""

import math
import os
from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.federation.contributions import Contributions, rows_by_patient
from corneafed.federation.secure_aggregation import SCALE

_BLOCK = 1 << 16
_DRAWS = 2  # one floating-point normal leaves gaps in its tails, which a sum of two fills
# A float has 53 bits, so large noise skips steps of the grid, and would leave a sum's low bits
# exact. Above `_COARSE`, a second and much finer draw fills those gaps. Above `LARGEST_DEVIATION`
# that one has gaps too, and the noise could overflow the secure sum.
_COARSE, _FINER = 16.0, 2.0**-20
LARGEST_DEVIATION = 2.0**20
_INSIDE = 1 - 1e-9  # a margin, so that rounding error cannot take a norm past the bound


def clipped_sums(
    contributions: Sequence[Contributions], patients: Ints, bound: float
) -> list[Ints]:
    """Sum each of `contributions` over `patients`, `(patients,)`, in fixed-point units.

    A patient's contributions to all the arrays are treated as one vector, and clipped to the L2
    norm `bound`. Only one patient's vector is in memory at a time.
    """
    no_rows = np.zeros(0, dtype=int)
    sums: list[Ints] = [
        np.zeros(each.only(no_rows).total().shape, np.int64) for each in contributions
    ]
    indexed = [(each, rows_by_patient(each.patients)) for each in contributions]
    with np.errstate(all="ignore"):
        for patient in patients:
            try:
                parts = [each.only(rows.get(patient, no_rows)).total() for each, rows in indexed]
            except ValueError:  # a score outside every bin counts as zero: a refusal would tell
                continue
            wide = [np.asarray(part, dtype=np.float64) for part in parts]
            norm = math.sqrt(sum(np.vdot(part, part) for part in wide))
            if 0 < norm < math.inf:  # a contribution that is not finite counts as zero
                scale = SCALE * min(1.0, _INSIDE * bound / norm)
                for total, part in zip(sums, wide, strict=True):
                    total += (part * scale).astype(np.int64)  # rounds toward zero
    return sums


def noised(total: Ints, deviation: float) -> Ints:
    """Add Gaussian noise, rounded to the fixed-point grid, to a sum in fixed-point units."""
    if deviation > LARGEST_DEVIATION:
        raise OverflowError("the noise is too large to be drawn on the grid")
    for each in (deviation, deviation * _FINER) if deviation > _COARSE else (deviation,):
        total = total + np.rint(gaussian(total.shape) * (each * SCALE)).astype(np.int64)
    return total


def gaussian(shape: tuple[int, ...]) -> Floats:
    """Draw standard normal values."""
    values = np.empty(math.prod(shape))
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        radial, angular = _uniform(2 * _DRAWS * len(block)).reshape(2, _DRAWS, -1)
        normals = np.sqrt(-2 * np.log(radial)) * np.cos(2 * np.pi * angular)  # Box-Muller
        block[:] = normals.sum(axis=0) / math.sqrt(_DRAWS)
    return values.reshape(shape)


def poisson_sample(count: int, rate: float) -> Bools:
    """Return a `(count,)` mask in which each entry is true with probability `rate`."""
    return _uniform(count) <= rate


def _uniform(count: int) -> Floats:
    """Draw uniform values in (0, 1]."""
    return ((np.frombuffer(os.urandom(8 * count), np.uint64) >> 11) + 1) / 2.0**53
