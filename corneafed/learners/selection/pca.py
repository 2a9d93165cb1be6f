"""Principal components, from the one Gram matrix."""

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.federation.contributions import Gram
from corneafed.learners.closed_form.moments import Moments


def covariance(moments: Moments) -> Floats:
    mean = moments.total / moments.count
    return Gram.square(moments.triangle) / moments.count - np.outer(mean, mean)


def principal_axes(moments: Moments) -> tuple[Floats, Floats]:
    """The variance along each axis, largest first, and the axes as columns."""
    variances, axes = np.linalg.eigh(covariance(moments))
    # An axis has no sign of its own. Without this, rounding in the sums could choose one.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])
    return variances[::-1], axes[:, ::-1]
