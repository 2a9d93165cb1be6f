"""How the coordinator turns the sites' mean change into the next round's weights."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.spec import Spec

OptimiserState = tuple[Floats, ...]
"""What an optimiser carries from round to round. It is empty at first, and is checkpointed."""

_BETAS, _TAU = (0.9, 0.99), 1e-3  # as in Reddi et al. 2021


class ServerOptimiser(Spec):
    """The coordinator's step. It never runs at a site, and its fields are its settings."""

    name: ClassVar[str]  # a recipe's `algorithm`

    @abstractmethod
    def step(self, change: Floats, state: OptimiserState) -> tuple[Floats, OptimiserState]:
        """Return what to add to the weights, and the next state.

        `change` is the sites' mean change, `(trainable,)`. The result must depend on the arguments
        alone, so that a resumed run repeats it.
        """


class FedAvg(ServerOptimiser):
    """Takes the mean change as it is. FedProx differs only at the sites."""

    name = "fedavg"

    def step(self, change: Floats, state: OptimiserState) -> tuple[Floats, OptimiserState]:
        return change, ()


class FedAdam(ServerOptimiser):
    """Adam, with the mean change for a gradient. Its state is the first and second moments."""

    name = "fedadam"

    rate: float

    def step(self, change: Floats, state: OptimiserState) -> tuple[Floats, OptimiserState]:
        first, second = state or (np.zeros_like(change), np.full_like(change, _TAU**2))
        first = _BETAS[0] * first + (1 - _BETAS[0]) * change
        second = _BETAS[1] * second + (1 - _BETAS[1]) * change**2
        return self.rate * first / (np.sqrt(second) + _TAU), (first, second)
