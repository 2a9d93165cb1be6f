"""A trained member that is an encoder, a scaler, and a head for each target."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.evaluation.interfaces import Predictor
from corneafed.evaluation.predictions import scatter_rows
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

    def predict(self, cases: Sequence[Case], resources: Resources) -> dict[str, Floats]:
        present, standardised = self.scaler(self.encoder.encode(cases, resources))
        rows = np.flatnonzero(present)
        return {
            target: scatter_rows(head(standardised), rows, len(cases))
            for target, head in self.by_target().items()
        }

    def inputs(self) -> tuple[str, ...]:
        return self.encoder.inputs()

    def encoders(self) -> list[Encoder]:
        return parts_of(self.encoder)

    def logits(self, features: Sequence[Floats]) -> dict[str, Floats]:
        _, standardised = self.scaler(np.hstack(features))
        return {target: head.logits(standardised) for target, head in self.by_target().items()}

    def explain(self, case: Case, resources: Resources, outcomes: Outcomes) -> list[Explanation]:
        return self.encoder.explain(case, resources, lambda it: leads(self.logits([it]), outcomes))
