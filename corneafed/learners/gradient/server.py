"""The coordinator's optimiser step and learning-rate schedules."""

import math
from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.learners.gradient.settings import Training

_BETAS, _TAU = (0.9, 0.99), 1e-3  # as in Reddi et al. 2021

Momenta = tuple[Floats, Floats] | None
"""FedAdam's first and second moments, each `(trainable,)`."""


def server_step(
    weights: Floats, change: Floats, momenta: Momenta, training: Training, *, trainable: int
) -> tuple[Floats, Momenta]:
    """Apply the sites' mean `change` to `weights`, both `(weights,)`, and update the momenta.

    Entries after the first `trainable` are BatchNorm statistics. They are always plainly averaged,
    since FedAdam could make a variance negative.
    """
    stepped = weights + change
    if training.algorithm != "fedadam":
        return stepped, None
    change = change[:trainable]
    first, second = momenta or (np.zeros_like(change), np.full_like(change, _TAU**2))
    first = _BETAS[0] * first + (1 - _BETAS[0]) * change
    second = _BETAS[1] * second + (1 - _BETAS[1]) * change**2
    step = training.server_rate * first / (np.sqrt(second) + _TAU)
    stepped[:trainable] = weights[:trainable] + step
    return stepped, (first, second)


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
