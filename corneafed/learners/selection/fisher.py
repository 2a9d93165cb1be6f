"""The Fisher score: a feature's variance between the classes over that within them."""

import numpy as np

from corneafed.common.arrays import Floats

_MIN_VARIANCE = 1e-6  # the features are standardised, so less than this is rounding error


def fisher(sizes: Floats, means: Floats, squares: Floats) -> Floats:
    """Each feature's Fisher score, `(features,)`.

    `sizes` is `(classes,)`. `means` and the sums of `squares` are `(classes, features)`.
    """
    between = sizes @ (means - sizes @ means / sizes.sum()) ** 2
    within = squares.sum(axis=0) - sizes @ means**2
    return between / np.maximum(within, _MIN_VARIANCE * sizes.sum())
