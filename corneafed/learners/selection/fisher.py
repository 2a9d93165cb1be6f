"""The Fisher score: a feature's variance between the classes over that within them."""

import numpy as np

from corneafed.common.arrays import Floats

_FLOOR = 1e-6  # the scores are standard, so less variance than this is rounding error


def fisher(sizes: Floats, means: Floats, squares: Floats) -> Floats:
    between = sizes @ (means - sizes @ means / sizes.sum()) ** 2
    within = squares.sum(axis=0) - sizes @ means**2
    return between / np.maximum(within, _FLOOR * sizes.sum())
