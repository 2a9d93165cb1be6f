"""A trained classifier made of two-class SVMs."""

import itertools
from typing import Literal

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.common.spec import Spec
from corneafed.evaluation.predictions import softmax
from corneafed.learners.encoder_member import EncoderMember
from corneafed.learners.selection.choices import FeatureSelection
from corneafed.learners.svm.kernels import Cubic, Gaussian

Scheme = Literal["cascade", "pairs"]


def sides(scheme: Scheme, classes: int) -> Ints:
    """By SVM and class: the side that the class is on, or 0 where the SVM does not see it."""
    one = np.eye(classes, dtype=int)
    if scheme == "cascade":
        return np.array([one[k + 1 :].sum(axis=0) - one[k] for k in range(classes - 1)])
    return np.array([later - first for first, later in itertools.combinations(one, 2)])


class Design(Spec):
    """All that is fixed before the SVMs are solved."""

    selection: FeatureSelection
    kernel: Gaussian | Cubic
    sides: Ints

    def feature_map(self, standardised: Floats) -> Floats:
        """The random features of some standard scores, and a constant for the bias."""
        features = self.kernel(self.selection(standardised).astype(np.float32))
        return np.hstack([features, np.ones((len(standardised), 1))], dtype=np.float32)

    def margins(self, mapped: Floats, weights: Floats) -> Floats:
        """By case and class, the narrowest margin by which the class passes one of its SVMs.

        At most one class passes them all, so the largest is the answer that a cascade gives.
        """
        signed = (mapped @ weights.T)[:, :, None] * self.sides
        return np.where(self.sides != 0, signed, np.inf).min(axis=1)


class Machine(Spec):
    design: Design
    weights: Floats  # by SVM and lifted feature, scaled so that margins are logits

    def __call__(self, standardised: Floats) -> Floats:
        return softmax(self.logits(standardised))

    def logits(self, standardised: Floats) -> Floats:
        return self.design.margins(self.design.feature_map(standardised), self.weights)


class SvmMember(EncoderMember):
    kind = "svm_member"
    machines: dict[str, Machine]

    def by_target(self) -> dict[str, Machine]:
        return self.machines
