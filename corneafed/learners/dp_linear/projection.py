"""Projection of an encoder's many features to a few, which spends no privacy budget.

Noise is added to every number that leaves a site, so few should. The axes come from a task's
synthetic reference cases; where it has none with this input, they are random.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.spec import Spec
from corneafed.features.encoders import Encoder
from corneafed.features.scaler import Scaler

_PRINCIPAL_AXES = 6
_RANDOM_AXES = 24  # more, since a random axis captures less variance
BIAS = 0.3  # the constant column; small, so that it uses little of the clipping bound
_TINY = 1e-6
# In standard deviations. A real image has a few features far outside the synthetic range, and
# without a limit those few would decide its direction.
_REACH = 3.0


class Projection(Spec):
    """A linear projection of one encoder's features, scaled to a typical row norm of 1."""

    encoder: Encoder
    mean: Floats | None  # (features,); None if unknown, and then only a row's direction is used
    axes: Floats  # (features, axes)
    centre: Floats  # (axes,)

    def __call__(self, features: Floats) -> Floats:
        """Map `(cases, features)` to `(cases, axes)`. A case that lacks the input gets zeros."""
        standardised = (
            unit_rows(np.arcsinh(features)) if self.mean is None else features - self.mean
        )
        known = np.isfinite(standardised)
        rows = np.where(known, self._limited(standardised), 0) @ self.axes - self.centre
        return rows * known.any(axis=1, keepdims=True)

    def moved(self, shift: Floats) -> Self:
        """A copy whose centre is moved by `shift`, `(axes,)`."""
        return self.model_copy(update={"centre": self.centre + shift})

    def _limited(self, offsets: Floats) -> Floats:
        return offsets


class ClippedProjection(Projection):
    """A projection that soft-clips each feature to within `reach` of its mean."""

    reach: Floats  # (features,)

    def _limited(self, offsets: Floats) -> Floats:
        return self.reach * np.tanh(offsets / self.reach)


def fit_projection(encoder: Encoder, reference: Floats, rng: np.random.Generator) -> Projection:
    """Project on the principal axes of `reference`, `(cases, features)`; random ones if all NaN."""
    if np.isnan(reference).all():
        count = min(_RANDOM_AXES, reference.shape[1])
        axes = np.linalg.qr(rng.normal(size=(reference.shape[1], count)))[0]
        axes *= np.sqrt(len(axes) / count)
        return Projection(encoder=encoder, mean=None, axes=axes, centre=np.zeros(count))
    scaler = Scaler.of(reference)
    _, standardised = scaler(reference)
    _, lengths, directions = np.linalg.svd(standardised, full_matrices=False)
    typical = np.linalg.norm(lengths[:_PRINCIPAL_AXES]) / np.sqrt(len(standardised))
    axes = directions[:_PRINCIPAL_AXES].T / scaler.spread[:, None] / max(typical, _TINY)
    return ClippedProjection(
        encoder=encoder,
        mean=scaler.mean,
        axes=axes,
        centre=np.zeros(axes.shape[1]),
        reach=_REACH * scaler.spread,
    )


def design_matrix(parts: Sequence[Floats]) -> Floats:
    """Join projections, each `(cases, axes)`, into `(cases, all axes + 1)`.

    Every part gets the same norm, and the last column is a constant. A case with no part gets
    zeros.
    """
    rows = unit_rows(np.hstack([unit_rows(part) for part in parts]))
    return np.column_stack([rows, BIAS * rows.any(axis=1)])


def unit_rows(rows: Floats) -> Floats:
    return rows / np.maximum(np.sqrt(np.nansum(rows**2, axis=1, keepdims=True)), _TINY)
