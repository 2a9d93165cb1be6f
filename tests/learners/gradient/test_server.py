import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from corneafed.learners.gradient.local import batches
from corneafed.learners.gradient.server import next_rate, server_step
from corneafed.learners.gradient.settings import Training


def test_fedadam_steps_the_parameters_and_only_averages_the_statistics():
    training = Training(algorithm="fedadam", server_rate=0.5)
    weights, change = np.array([1.0, 0.02]), np.array([-0.01, -0.01])
    stepped, momenta = server_step(weights, change, None, training, trainable=1)
    second = 0.99e-6 + 0.01 * 1e-4
    assert stepped == pytest.approx([1 - 0.5 * 0.001 / (second**0.5 + 0.001), 0.01])
    _, (first, _) = server_step(stepped, change, momenta, training, trainable=1)
    assert first == pytest.approx([-0.0019])


@given(st.lists(st.integers(1, 9), max_size=30), st.integers(0, 3))
def test_the_plateau_schedule_is_torchs(losses, patience):
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1)
    reference = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, "min", 0.5, patience, eps=0)
    for loss in losses:
        reference.step(loss)
    training = Training(
        learning_rate=1, schedule="plateau", plateau_rounds=patience, plateau_factor=0.5
    )
    assert next_rate(training, losses) == optimiser.param_groups[0]["lr"]


def test_the_cosine_schedule_starts_at_the_rate_and_halves_it_midway():
    training = Training(rounds=4, learning_rate=2, schedule="cosine")
    assert [next_rate(training, [0] * done) for done in (0, 2)] == pytest.approx([2, 1])


@given(st.integers(0, 70), st.integers(1, 20), st.integers(1, 3))
def test_each_epoch_takes_every_case_once_in_even_batches(count, size, epochs):
    training = Training(batch_size=size, epochs=epochs)
    drawn = list(batches(count, training, np.random.default_rng(0)))
    assert sorted(i for batch in drawn for i in batch) == sorted([*range(count)] * epochs)
    assert all(len(drawn[0]) - 1 <= len(batch) <= size for batch in drawn)
