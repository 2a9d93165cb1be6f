"""A trained linear member, which answers a case with gaps from the features that it has."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec
from corneafed.data.cases import Case, Target
from corneafed.evaluation.out_of_distribution import FAMILIAR_WITHIN
from corneafed.evaluation.predictions import softmax
from corneafed.learners.closed_form.pairwise import Estimates
from corneafed.learners.dp_linear.declared import AnyPicture
from corneafed.learners.encoder_member import EncoderMember

Limits = tuple[float, float] | None
"""The range of a numeric target; None for classes."""


class Head(Spec):
    """A linear map from standardised features to one target's predictions."""

    weights: Floats  # (features, outputs)
    bias: Floats  # (outputs,)
    limits: Limits = None

    @classmethod
    def on(cls, features: Bools, weights: Floats, bias: Floats, limits: Limits) -> Self:
        """The head that has these weights for the features in a mask, and ignores the others."""
        padded = np.zeros((len(features), len(bias)))
        padded[features] = weights
        return cls(weights=padded, bias=bias, limits=limits)

    def __call__(self, standardised: Floats) -> Floats:
        """Map `(cases, features)` to class probabilities or a clipped value, `(cases, outputs)`."""
        return finish(self.logits(standardised), self.limits)

    def logits(self, standardised: Floats) -> Floats:
        return standardised @ self.weights + self.bias


class CovarianceHead(Spec):
    """Rounded `Estimates`, from which the head of any subset of the recorded columns follows."""

    whitening: Floats  # (recorded, recorded), of the penalised covariance
    effects: Floats  # (recorded, outputs), whitened
    centre: Floats  # (recorded,), whitened
    offset: Floats  # (outputs,)
    gain: float
    limits: Limits

    def on(self, features: Bools, recorded: Bools) -> Head:
        """The head for some of the recorded features. Both are masks, `(features,)`."""
        factor = np.linalg.inv(self.whitening)
        estimates = Estimates(
            factor @ factor.T,
            factor @ self.effects,
            factor @ self.centre,
            self.offset,
            numeric=self.limits is not None,
        )
        weights, bias = estimates.select(features[recorded]).solved()
        return Head.on(features, self.gain * weights, self.gain * bias, self.limits)


class ReducedHeads(Spec):
    """The heads that were fitted to a subset of a member's features."""

    features: Bools  # (features,)
    heads: dict[str, Head]


class LinearMember(EncoderMember):
    """A trained member with a linear head for each target.

    A case with a gap gets heads from `covariances`, or else the widest of `reduced` that suits it.
    Failing both, the member sits it out.
    """

    kind = "linear"
    heads: dict[str, Head]
    covariances: dict[str, CovarianceHead] = {}
    reduced: tuple[ReducedHeads, ...] = ()

    def by_target(self) -> dict[str, Head]:
        return self.heads

    def heads_for(self, present: Bools) -> dict[str, Head] | None:
        recorded = self.scaler.recorded
        subsets = None if self.covariances else [each.features for each in self.reduced]
        (used,) = features_used(present[None], recorded, subsets)
        if not used.any():
            return None
        if (used == recorded).all():
            return self.heads
        if self.covariances:
            return {target: each.on(used, recorded) for target, each in self.covariances.items()}
        return next(each.heads for each in self.reduced if (each.features == used).all())

    def unfamiliar(self, cases: Sequence[Case], resources: Resources) -> Bools:
        present, standardised = self.scaler(self.encoder.encode(cases, resources))
        if isinstance(self.encoder, AnyPicture):
            present[present] = self.encoder.unfamiliar(standardised)
        else:
            present[present] = (np.abs(standardised) > FAMILIAR_WITHIN).any(axis=1)
        return present


def features_used(present: Bools, recorded: Bools, subsets: Sequence[Bools] | None) -> Bools:
    """The features that each case is answered from, `(cases, features)`; none if it is not.

    They are the most that it has of all the `recorded` features, or one of the `subsets`. If
    `subsets` is None, any subset will do.
    """
    if subsets is None:
        return present & recorded
    used = np.zeros_like(present)
    for subset in sorted([*subsets, recorded], key=np.count_nonzero):
        used[present[:, subset].all(axis=1)] = subset
    return used


def finish(outputs: Floats, limits: Limits) -> Floats:
    """Turn logits into probabilities, or clip a value to its limits."""
    return softmax(outputs) if limits is None else np.clip(outputs, *limits)


def limits_of(target: Target) -> Limits:
    return (target.edges[0], target.edges[-1]) if target.numeric else None
