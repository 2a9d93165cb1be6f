"""The interface through which a task describes a network to the gradient learners."""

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
    """Describes a network: its inputs, layers, augmentation and loss.

    Subclasses are in the registry, which must load without torch, so their modules import torch
    only inside methods.
    """

    starts_trained: ClassVar[bool] = False  # whether round 0 may be kept as the best round

    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs that the network reads."""

    @abstractmethod
    def example(self, case: Case, resources: Resources) -> Example:
        """One case as arrays. Sites cache the result between rounds, so keep pixels 8-bit."""

    @abstractmethod
    def build(self, targets: Sequence[Target], weights: Path) -> nn.Module:
        """A module that maps `Batch.inputs` to each target's logits or value, by name.

        `weights` is the folder of backbone files. Parameters that require no gradient are neither
        trained nor sent, and nor are the statistics of a frozen BatchNorm.
        """

    def prepared(self, aggregator: Aggregator, context: FitContext) -> Self:
        """A copy with the pooled statistics that it needs. The coordinator calls this first."""
        return self

    def takes(self, case: Case) -> bool:
        """Whether the network can make a prediction for this case."""
        return any(case.has(name) for name in self.inputs())

    def guesses(self, case: Case) -> bool:
        """Whether the case has a gap that the network could only fill with a fixed stand-in.

        A network of an exact run sits such a case out.
        """
        return False

    def learns_from(self, case: Case) -> bool:
        """Whether this case can be used for training and validation."""
        return self.takes(case)

    def unfamiliar(self, cases: Sequence[Case], resources: Resources) -> Bools | None:
        """As `Predictor.unfamiliar`."""
        return None

    def images(self) -> tuple[str, ...]:
        """The names of the inputs that give an example's 8-bit arrays, in the same order."""
        return self.inputs()[:1]

    def explain(
        self, module: nn.Module, case: Case, resources: Resources, outcomes: Outcomes
    ) -> list[Explanation]:
        """As `Predictor.explain`, given the trained module."""
        from corneafed.features.explanation.grad_cam import explain_trained

        if not case.images.keys() & self.images():
            return []
        explanations = explain_trained(
            self.images(), module, self.example(case, resources), outcomes
        )
        return [each for each in explanations if each.image in case.images]

    def augment(self, example: Example, rng: np.random.Generator) -> Example:
        """A randomly augmented example. Overrides must use only `rng`, and not change `example`."""
        return example

    def loss(self, outputs: dict[str, Tensor], batch: Batch, targets: Sequence[Target]) -> Tensor:
        """The loss of each case in the batch, `(cases,)`."""
        from corneafed.learners.gradient.layers import target_loss

        return target_loss(outputs, batch, targets)

    def finish(self, outputs: dict[str, Floats], targets: Sequence[Target]) -> dict[str, Floats]:
        """Convert the module's outputs to probabilities or clipped values, `(cases, outputs)`."""
        return {
            t.name: outputs[t.name].clip(t.edges[0], t.edges[-1])
            if t.numeric
            else softmax(outputs[t.name])
            for t in targets
        }


class ModelSpec(Spec):
    """Everything needed to build the same network on any machine."""

    architecture: Architecture
    targets: tuple[Target, ...]
    seed: int
    private: Literal["heads", "whole"] | None = None  # what DP-SGD trains; None in an exact run

    def answers(self, case: Case) -> bool:
        """Whether the trained network gives a prediction for this case.

        The few clipped steps of DP-SGD learn no fine contrast for a stand-in to upset.
        """
        architecture = self.architecture
        return architecture.takes(case) and bool(self.private or not architecture.guesses(case))
