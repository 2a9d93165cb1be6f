"""What a task says about a network, so that the one learner can train it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec, Variant
from corneafed.data.cases import Case, Target
from corneafed.evaluation.interfaces import FitContext
from corneafed.evaluation.predictions import softmax
from corneafed.features.explanation.heat import Explanation, Outcomes
from corneafed.federation.query import Aggregator
from corneafed.learners.gradient.batch import Batch, Example

if TYPE_CHECKING:
    from torch import Tensor, nn


class Architecture(Variant):
    """It is part of the vocabulary, so its file imports torch only inside methods."""

    starts_trained: ClassVar[bool] = False  # whether the starting point is worth keeping

    @abstractmethod
    def inputs(self) -> tuple[str, ...]: ...

    @abstractmethod
    def example(self, case: Case, resources: Resources) -> Example:
        """A site keeps it between rounds, so pixels should stay 8-bit."""

    @abstractmethod
    def build(self, targets: Sequence[Target], weights: Path) -> nn.Module:
        """A module from `Batch.inputs` to outputs by name: a target's logits, or its one value.

        Parameters that require no gradient neither train nor travel, and nor do the statistics of
        a BatchNorm among them.
        """

    def prepared(self, aggregator: Aggregator, context: FitContext) -> Self:
        """At the coordinator, before training: a copy with the pooled statistics that it needs."""
        return self

    def takes(self, case: Case) -> bool:
        return any(case.has(name) for name in self.inputs())

    def learns_from(self, case: Case) -> bool:
        return self.takes(case)

    def unfamiliar(self, cases: Sequence[Case], resources: Resources) -> Bools | None:
        """As `Predictor.unfamiliar`."""
        return None

    def images(self) -> tuple[str, ...]:
        """The inputs behind the 8-bit arrays of an example, in their order."""
        return self.inputs()[:1]

    def explain(
        self, module: nn.Module, case: Case, resources: Resources, outcomes: Outcomes
    ) -> list[Explanation]:
        """As `Predictor.explain`, given the trained module."""
        from corneafed.features.explanation.grad_cam import of_trained

        if not case.images.keys() & self.images():
            return []
        found = of_trained(self.images(), module, self.example(case, resources), outcomes)
        return [each for each in found if each.picture in case.images]

    def augment(self, example: Example, rng: np.random.Generator) -> Example:
        """It must leave `example` unchanged, and take all its chance from `rng`."""
        return example

    def loss(self, outputs: dict[str, Tensor], batch: Batch, targets: Sequence[Target]) -> Tensor:
        """One value for each case."""
        from corneafed.learners.gradient.layers import target_loss

        return target_loss(outputs, batch, targets)

    def finish(self, outputs: dict[str, Floats], targets: Sequence[Target]) -> dict[str, Floats]:
        """From the module's outputs for a batch to rows as in `Predictions`."""
        return {
            t.name: outputs[t.name].clip(t.edges[0], t.edges[-1])
            if t.numeric
            else softmax(outputs[t.name])
            for t in targets
        }


class ModelSpec(Spec):
    """All that it takes to build the same network on any machine."""

    architecture: Architecture
    targets: tuple[Target, ...]
    seed: int
    private: Literal["heads", "whole"] | None = None  # what DP-SGD trains
