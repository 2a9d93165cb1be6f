"""Clipping, noise and sampling. All randomness here is the operating system's, never a seed's."""

import math
import os
from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.federation.contributions import Contributions, rows_by_patient
from corneafed.federation.secure_aggregation import SCALE

_BLOCK = 1 << 16
_DRAWS = 2  # one floating-point normal leaves gaps in its tails, which a sum of two fills
_INSIDE = 1 - 1e-9  # so that an error in a norm's last digit cannot carry it past the bound


def clipped_sums(
    contributions: Sequence[Contributions], patients: Ints, bound: float
) -> list[Ints]:
    """Sums over `patients` in steps of the fixed-point grid. None of them adds more than `bound`.

    All that a patient has in all of `contributions` is one vector. Only one patient's is held at a time.
    """
    nobody = np.zeros(0, dtype=int)
    sums: list[Ints] = [
        np.zeros(each.only(nobody).total().shape, np.int64) for each in contributions
    ]
    indexed = [(each, rows_by_patient(each.patients)) for each in contributions]
    with np.errstate(all="ignore"):
        for patient in patients:
            parts = [each.only(rows.get(patient, nobody)).total() for each, rows in indexed]
            wide = [np.asarray(part, dtype=np.float64) for part in parts]
            norm = math.sqrt(sum(np.vdot(part, part) for part in wide))
            if 0 < norm < math.inf:  # a contribution that is not finite counts as zero
                scale = SCALE * min(1.0, _INSIDE * bound / norm)
                for total, part in zip(sums, wide, strict=True):
                    total += (part * scale).astype(np.int64)  # toward zero
    return sums


def noised(steps: Ints, deviation: float) -> Ints:
    """A sum in steps of the grid, plus Gaussian noise rounded to that grid."""
    return steps + np.rint(gaussian(steps.shape) * (deviation * SCALE)).astype(np.int64)


def gaussian(shape: tuple[int, ...]) -> Floats:
    values = np.empty(math.prod(shape))
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        length, turn = _uniform(2 * _DRAWS * len(block)).reshape(2, _DRAWS, -1)
        normals = np.sqrt(-2 * np.log(length)) * np.cos(2 * np.pi * turn)  # Box and Muller
        block[:] = normals.sum(axis=0) / math.sqrt(_DRAWS)
    return values.reshape(shape)


def poisson_sample(count: int, rate: float) -> Bools:
    return _uniform(count) <= rate


def _uniform(count: int) -> Floats:
    """Above 0 and at most 1."""
    return ((np.frombuffer(os.urandom(8 * count), np.uint64) >> 11) + 1) / 2.0**53
