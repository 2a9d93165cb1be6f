"""Principal components, from the one Gram matrix."""

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.federation.contributions import Gram
from corneafed.learners.closed_form.moments import Moments


def covariance(moments: Moments) -> Floats:
    """The covariance of the standardised features, `(features, features)`."""
    mean = moments.total / moments.count
    return Gram.square(moments.triangle) / moments.count - np.outer(mean, mean)


def principal_axes(moments: Moments) -> tuple[Floats, Floats]:
    """The variances, `(axes,)`, largest first, and the axes, `(features, axes)`."""
    variances, axes = np.linalg.eigh(covariance(moments))
    # An eigenvector's sign is arbitrary. Fix it, so that rounding in the sums cannot flip it.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])
    return variances[::-1], axes[:, ::-1]
