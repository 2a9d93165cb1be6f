"""The coordinator's optimiser step and learning-rate schedules."""

import math
from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.errors import CorneafedError
from corneafed.common.plugin_loading import plugin_of, plugin_part
from corneafed.common.validation import validate
from corneafed.learners.gradient.server_optimisers import (
    FedAdam,
    FedAvg,
    OptimiserState,
    ServerOptimiser,
)
from corneafed.learners.gradient.settings import Training

Momenta = OptimiserState | None
"""The server optimiser's state, as a checkpoint holds it."""


def server_optimiser(training: Training) -> ServerOptimiser:
    """Return the optimiser that `algorithm` names. Raises `InputError` if there is none."""
    if plugin_of(training.algorithm):
        chosen = plugin_part(training.algorithm, ServerOptimiser, "server optimiser")
        source = f"`server_settings` of {training.algorithm}"
        return validate(chosen, training.server_settings or {}, source)
    return FedAdam(rate=training.server_rate) if training.algorithm == FedAdam.name else FedAvg()


def server_step(
    weights: Floats, change: Floats, momenta: Momenta, training: Training, *, trainable: int
) -> tuple[Floats, Momenta]:
    """Apply the sites' mean `change` to `weights`, both `(weights,)`, and update the momenta.

    Entries after the first `trainable` are BatchNorm statistics. They are always plainly averaged,
    since an optimiser could make a variance negative.
    """
    stepped = weights + change
    step, momenta = server_optimiser(training).step(change[:trainable], momenta or ())
    if np.shape(step) != (trainable,) or not np.isfinite(step).all():
        raise CorneafedError(
            f"The server optimiser {training.algorithm} did not give a finite step for each of "
            f"the {trainable} weights."
        )
    stepped[:trainable] = weights[:trainable] + step
    return stepped, momenta or None


def next_rate(training: Training, losses: Sequence[float]) -> float:
    """The sites' learning rate for the next round, from the earlier rounds' validation losses."""
    rate = training.learning_rate
    if training.schedule == "cosine":
        return rate * (1 + math.cos(math.pi * len(losses) / training.rounds)) / 2
    if training.schedule == "plateau":
        best, waited = math.inf, 0
        for loss in losses:
            best, waited = (loss, 0) if loss < best else (best, waited + 1)
            if waited > training.plateau_rounds:
                rate, waited = rate * training.plateau_factor, 0
    return rate
