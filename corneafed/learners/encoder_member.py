"""A trained member that is an encoder, a scaler, and a head for each target."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.evaluation.interfaces import Predictor
from corneafed.features.covariance import by_pattern
from corneafed.features.encoders import Encoder
from corneafed.features.explanation.heat import Explanation, Outcomes, leads
from corneafed.features.joined import parts_of
from corneafed.features.scaler import Scaler


class TargetHead(Protocol):
    """Maps standardised features, `(cases, features)`, to one target's `(cases, outputs)`."""

    def __call__(self, standardised: Floats) -> Floats:
        """Class probabilities, or the value of a numeric target."""

    def logits(self, standardised: Floats) -> Floats:
        """The outputs before the softmax or clipping."""


class EncoderMember(Predictor):
    """Base class of members that apply a head for each target to standardised features."""

    encoder: Encoder
    scaler: Scaler

    @abstractmethod
    def by_target(self) -> Mapping[str, TargetHead]:
        """The head of each target that the member has learnt."""

    def heads_for(self, present: Bools) -> Mapping[str, TargetHead] | None:
        """The heads for a case that has the features in a mask, or None to sit the case out.

        The mean is no stand-in for a missing feature: beside one that nearly duplicates it, it can
        reverse the answer.
        """
        return self.by_target() if present[self.scaler.recorded].all() else None

    def predict(self, cases: Sequence[Case], resources: Resources) -> dict[str, Floats]:
        scores = self.scaler.scores(self.encoder.encode(cases, resources))
        outputs = {
            target: np.full((len(cases), head(scores[:0]).shape[1]), np.nan)
            for target, head in self.by_target().items()
        }
        for present, rows in by_pattern(np.isfinite(scores)):
            for target, head in (self.heads_for(present) or {}).items():
                outputs[target][rows] = head(np.nan_to_num(scores[rows]))
        return outputs

    def inputs(self) -> tuple[str, ...]:
        return self.encoder.inputs()

    def encoders(self) -> list[Encoder]:
        return parts_of(self.encoder)

    def logits(self, features: Sequence[Floats]) -> dict[str, Floats]:
        """The rows are variants of one case, so all get the heads that answer that case.

        A feature that only some rows lack is average in those. If the member sits the case out,
        every row gets the same logits.
        """
        rows = np.hstack(features)
        _, standardised = self.scaler(rows)
        if (heads := self.heads_for(np.isfinite(rows).sum(axis=0) > 0)) is None:
            heads, standardised = self.by_target(), np.zeros_like(standardised)
        return {target: head.logits(standardised) for target, head in heads.items()}

    def explain(self, case: Case, resources: Resources, outcomes: Outcomes) -> list[Explanation]:
        if self.heads_for(np.isfinite(self.encoder.encode([case], resources)[0])) is None:
            return []
        return self.encoder.explain(case, resources, lambda it: leads(self.logits([it]), outcomes))
