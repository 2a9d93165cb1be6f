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
from corneafed.features.encoders import Encoder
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

    @classmethod
    def public(cls, encoder: Encoder, reference: Sequence[Case], resources: Resources) -> Self:
        """Take the centre and scale from the encoder itself, or else from the reference cases."""
        require_public_scale(encoder, reference)
        if isinstance(encoder, PubliclyScaled):
            scaler = encoder.public_scaler()
        else:
            scaler = Scaler.of(encoder.encode(reference, resources))
        return cls(encoder=encoder, centre=scaler.mean, scale=scaler.spread)

    def __call__(self, features: Floats) -> Floats:
        """Map `(cases, features)` to the same shape. A missing feature becomes zero."""
        scores = _REACH * np.tanh((features - self.centre) / self.scale / _REACH)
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
