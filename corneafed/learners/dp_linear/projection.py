"""From an encoder's many features to a few, at no cost in privacy.

Noise is added to every number that leaves a site, so few should. The axes come from a task's
synthetic reference cases; where it has none with this input, they are random.
"""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.spec import ADDED, Spec
from corneafed.features.encoders import Encoder
from corneafed.learners.closed_form.moments import Scaler

_PRINCIPAL_AXES = 6
_RANDOM_AXES = 24  # more, since each catches less
_BIAS = 0.3  # the constant column; it takes little of a patient's bound
_TINY = 1e-6
# Standard deviations. A real picture has a few features far outside the synthetic range, and
# without a limit those few would decide its direction.
_REACH = 3.0


class Projection(Spec):
    """It gives rows about 1 long."""

    encoder: Encoder
    mean: Floats | None  # None where no scale is known, so that only a row's direction is used
    axes: Floats
    centre: Floats
    reach: Annotated[Floats | None, ADDED] = None  # how far from its mean a feature can count

    @classmethod
    def of(
        cls, encoder: Encoder, reference: Floats, rng: np.random.Generator, *, limited: bool
    ) -> Self:
        """`reference` has the features of the reference cases."""
        if np.isnan(reference).all():
            count = min(_RANDOM_AXES, reference.shape[1])
            axes = np.linalg.qr(rng.normal(size=(reference.shape[1], count)))[0]
            axes *= np.sqrt(len(axes) / count)
            return cls(encoder=encoder, mean=None, axes=axes, centre=np.zeros(count))
        scaler = Scaler.of(reference)
        _, standardised = scaler(reference)
        _, lengths, directions = np.linalg.svd(standardised, full_matrices=False)
        typical = np.linalg.norm(lengths[:_PRINCIPAL_AXES]) / np.sqrt(len(standardised))
        axes = directions[:_PRINCIPAL_AXES].T / scaler.spread[:, None] / max(typical, _TINY)
        return cls(
            encoder=encoder,
            mean=scaler.mean,
            axes=axes,
            centre=np.zeros(axes.shape[1]),
            reach=_REACH * scaler.spread if limited else None,
        )

    def __call__(self, features: Floats) -> Floats:
        """Zero where a case lacks the input."""
        standardised = _unit(np.arcsinh(features)) if self.mean is None else features - self.mean
        known = np.isfinite(standardised)
        if self.reach is not None:
            standardised = self.reach * np.tanh(standardised / self.reach)
        rows = np.where(known, standardised, 0) @ self.axes - self.centre
        return rows * known.any(axis=1, keepdims=True)

    def moved(self, shift: Floats) -> Self:
        return self.model_copy(update={"centre": self.centre + shift})


def design(parts: Sequence[Floats]) -> Floats:
    """Projected parts side by side, each as long, then a constant. Zero if none is there."""
    rows = _unit(np.hstack([_unit(part) for part in parts]))
    return np.column_stack([rows, _BIAS * rows.any(axis=1)])


def _unit(rows: Floats) -> Floats:
    return rows / np.maximum(np.sqrt(np.nansum(rows**2, axis=1, keepdims=True)), _TINY)
