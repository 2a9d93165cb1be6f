"""Standardising a few measurements by public scales, which spends no privacy budget."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec
from corneafed.data.cases import Case
from corneafed.features.covariance import RIDGE, filled, whitening_of
from corneafed.features.encoders import Columns, Encoder
from corneafed.features.scaler import Scaler

_REACH = 2.0  # in standard deviations, so that no one measurement takes a patient's whole bound


class PubliclyScaled(Encoder):
    """An encoder that knows the typical size of its features without any reference case."""

    @abstractmethod
    def public_scaler(self) -> Scaler:
        """Each feature's rough mean and standard deviation. They must come from no patient."""


class Standardiser(Spec):
    """Soft-clipped standard scores of one encoder's features, with a typical row norm near 1."""

    encoder: Encoder
    centre: Floats  # (features,)
    scale: Floats  # (features,)
    whitening: Floats | None = None  # (features, features), of reference cases: it fills gaps

    @classmethod
    def public(cls, encoder: Encoder, reference: Sequence[Case], resources: Resources) -> Self:
        """Take the centre and scale from the encoder itself, or else from the reference cases."""
        require_public_scale(encoder, reference)
        whitening = None
        if isinstance(encoder, PubliclyScaled):
            scaler = encoder.public_scaler()
        else:
            scaler = Scaler.of(features := encoder.encode(reference, resources))
            if isinstance(encoder, Columns):
                _, rows = scaler(features)
                whitening = whitening_of(rows.T @ rows / len(rows) + RIDGE * np.eye(len(rows.T)))
        return cls(encoder=encoder, centre=scaler.mean, scale=scaler.spread, whitening=whitening)

    def __call__(self, features: Floats) -> Floats:
        """Map `(cases, features)` to the same shape. A case that has no feature gets zeros."""
        scores = _REACH * np.tanh((features - self.centre) / self.scale / _REACH)
        if self.whitening is not None:
            scores = filled(scores, self.whitening).clip(-_REACH, _REACH)
        return np.nan_to_num(scores) / len(self.scale) ** 0.5

    def moved(self, shift: Floats) -> Self:
        """A copy whose centre is moved by `shift`, `(features,)`, in the unit of its output."""
        step = shift * self.scale * len(self.scale) ** 0.5
        return self.model_copy(update={"centre": self.centre + step})


def require_public_scale(encoder: Encoder, reference: Sequence[Case]) -> None:
    """Raise `InputError` if the encoder's features could be scaled only by real patients."""
    unknown = [name for name in encoder.inputs() if not any(case.has(name) for case in reference)]
    if unknown and not isinstance(encoder, PubliclyScaled):
        raise InputError(
            f"private_members cannot have the encoder {encoder.kind} of {', '.join(unknown)}: it "
            "has no public scale, since the task has no synthetic reference cases with that input. "
            "Remove it, or remove private_members to train on projections of the members."
        )
