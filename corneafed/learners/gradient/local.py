"""One round of training at a site. Importing this loads torch.

The result depends only on the `TrainConfig`, the round, the learning rate and the global weights.
The optimiser is new each round, so a resumed run repeats an uninterrupted one.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from corneafed.common.arrays import Ints
from corneafed.features.hardware import reuse_freed_memory, seeded
from corneafed.federation.contributions import rows_by_patient
from corneafed.learners.gradient.batch import Sample
from corneafed.learners.gradient.examples import Examples
from corneafed.learners.gradient.model_runner import ModelRunner
from corneafed.learners.gradient.settings import Training

if TYPE_CHECKING:
    from corneafed.federation.dp.dp_sgd import DPSGD


def train_locally(
    runner: ModelRunner, samples: Sequence[Sample], training: Training, *, round: int, rate: float
) -> None:
    """Train the runner's network in place for one round, with the FedProx penalty if chosen."""
    reuse_freed_memory()
    rng = np.random.default_rng([runner.spec.seed % 2**64, round])
    augment = runner.spec.architecture.augment
    parameters = list(runner.parameters.values())
    optimiser = new_optimiser(parameters, training, rate)
    anchors = [p.detach().clone() for p in parameters] if training.algorithm == "fedprox" else []
    with seeded(int(rng.integers(2**63))):
        for positions in batches(len(samples), training, rng):
            drawn = (samples[position] for position in positions)
            batch = [replace(each, example=augment(each.example, rng)) for each in drawn]
            with runner.training(norms=len(batch) > 1):  # BatchNorm needs more than one case
                loss = runner.loss(batch).mean()
                for parameter, anchor in zip(parameters, anchors, strict=False):
                    loss = loss + training.mu / 2 * (parameter - anchor).square().sum()
                loss.backward()
                optimiser.step()


def train_locally_with_dp(
    runner: ModelRunner, examples: Examples, sgd: "DPSGD", *, rate: float
) -> None:
    """Train the runner's network in place for one round of DP-SGD.

    The randomness ignores the run's seed, which would tie one patient's draws to another's.
    """
    rng, augment = np.random.default_rng(), runner.spec.architecture.augment
    rows = rows_by_patient(examples.patients[examples.training])

    def backward(patient: int) -> None:
        for sample in (examples[examples.training[row]] for row in rows.get(patient, ())):
            runner.loss([replace(sample, example=augment(sample.example, rng))]).sum().backward()

    with seeded(int(rng.integers(2**63))), runner.training(norms=False):
        sgd.run(torch.optim.SGD(runner.parameters.values(), rate), backward)


def batches(count: int, training: Training, rng: np.random.Generator) -> Iterator[Ints]:
    """Shuffled sample positions for each batch of a round.

    An epoch's batches are of nearly equal size: a last one of a few cases would be a noisy step.
    """
    for _ in range(training.epochs if count else 0):
        yield from np.array_split(rng.permutation(count), math.ceil(count / training.batch_size))


def new_optimiser(
    parameters: Iterable[torch.nn.Parameter], training: Training, rate: float
) -> torch.optim.Optimizer:
    decay = training.weight_decay
    match training.optimiser:
        case "sgd":
            return torch.optim.SGD(parameters, rate, training.momentum, weight_decay=decay)
        case "adam":
            return torch.optim.Adam(parameters, rate, weight_decay=decay, fused=True)
        case "adamw":
            return torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)
        case "rmsprop":  # torch's 0.99 would make each round's first steps ten times too long
            return torch.optim.RMSprop(parameters, rate, alpha=0.9, weight_decay=decay)
