"""A trained classifier made of two-class SVMs."""

import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.common.resources import Workbench
from corneafed.common.spec import Spec
from corneafed.data.cases import Case
from corneafed.evaluation.interfaces import Predictor
from corneafed.evaluation.predictions import softmax, spread_out
from corneafed.features.encoders import Encoder
from corneafed.features.explanation.heat import Explanation, Outcomes, leads
from corneafed.learners.closed_form.moments import Scaler
from corneafed.learners.selection.choices import Selection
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

    selection: Selection
    kernel: Gaussian | Cubic
    sides: Ints

    def lift(self, scores: Floats) -> Floats:
        """The random features of some standard scores, and a constant for the bias."""
        features = self.kernel(self.selection(scores).astype(np.float32))
        return np.hstack([features, np.ones((len(scores), 1))], dtype=np.float32)

    def margins(self, lifted: Floats, weights: Floats) -> Floats:
        """By case and class, the narrowest margin by which the class passes one of its SVMs.

        At most one class passes them all, so the largest is the answer that a cascade gives.
        """
        signed = (lifted @ weights.T)[:, :, None] * self.sides
        return np.where(self.sides != 0, signed, np.inf).min(axis=1)


class Machine(Spec):
    design: Design
    weights: Floats  # by SVM and lifted feature, scaled so that margins are logits

    def __call__(self, scores: Floats) -> Floats:
        return softmax(self.logits(scores))

    def logits(self, scores: Floats) -> Floats:
        return self.design.margins(self.design.lift(scores), self.weights)


class SvmMember(Predictor):
    kind = "svm_member"

    encoder: Encoder
    scaler: Scaler
    machines: dict[str, Machine]

    def predict(self, cases: Sequence[Case], bench: Workbench) -> dict[str, Floats]:
        present, scores = self.scaler(self.encoder.encode(cases, bench))
        rows = np.flatnonzero(present)
        return {t: spread_out(each(scores), rows, len(cases)) for t, each in self.machines.items()}

    def inputs(self) -> tuple[str, ...]:
        return self.encoder.inputs()

    def explain(self, case: Case, bench: Workbench, outcomes: Outcomes) -> list[Explanation]:
        def evidence(features: Floats) -> dict[str, Floats]:
            _, scores = self.scaler(features)
            return leads({t: each.logits(scores) for t, each in self.machines.items()}, outcomes)

        return self.encoder.explain(case, bench, evidence)
