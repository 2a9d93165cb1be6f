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
    """The label that each two-class SVM gives each class, `(SVMs, classes)`.

    It is −1 or 1, or 0 for a class that the SVM ignores. `cascade` sets each class against all
    later ones, and `pairs` against each other class.
    """
    one = np.eye(classes, dtype=int)
    if scheme == "cascade":
        return np.array([one[k + 1 :].sum(axis=0) - one[k] for k in range(classes - 1)])
    return np.array([later - first for first, later in itertools.combinations(one, 2)])


class Design(Spec):
    """What is fixed before the SVMs are solved: feature selection, kernel and class sides."""

    selection: FeatureSelection
    kernel: Gaussian | Cubic
    sides: Ints  # (SVMs, classes)

    def feature_map(self, standardised: Floats) -> Floats:
        """Map `(cases, features)` to `(cases, random features + 1)`. The last is a constant."""
        features = self.kernel(self.selection(standardised).astype(np.float32))
        return np.hstack([features, np.ones((len(standardised), 1))], dtype=np.float32)

    def margins(self, mapped: Floats, weights: Floats) -> Floats:
        """Each class's smallest signed margin over its SVMs, `(cases, classes)`.

        `mapped` comes from `feature_map`, and `weights` is `(SVMs, random features + 1)`. At most
        one class passes all its SVMs, so the largest margin gives the same answer as a cascade.
        """
        signed = (mapped @ weights.T)[:, :, None] * self.sides
        return np.where(self.sides != 0, signed, np.inf).min(axis=1)


class Machine(Spec):
    """One target's trained SVMs, as a `TargetHead`."""

    design: Design
    weights: Floats  # (SVMs, random features + 1), scaled so that margins are logits

    def __call__(self, standardised: Floats) -> Floats:
        return softmax(self.logits(standardised))

    def logits(self, standardised: Floats) -> Floats:
        return self.design.margins(self.design.feature_map(standardised), self.weights)


class SvmMember(EncoderMember):
    """A trained member with a set of SVMs for each target."""

    kind = "svm_member"
    machines: dict[str, Machine]

    def by_target(self) -> dict[str, Machine]:
        return self.machines
