import numpy as np
import pytest
import torch

from corneafed.federation.dp.accounting import BudgetAllocation
from corneafed.federation.dp.dp_sgd import DPSGD


def change(gradients, allocation, *, size, clip=0.5):
    """Return the summed noisy gradient of one release, given each patient's gradients."""
    weights = torch.nn.Parameter(torch.zeros(size))

    def backward(patient):
        for gradient in gradients[patient]:
            (weights * torch.tensor(gradient)).sum().backward()

    sgd = DPSGD(np.arange(len(gradients)), allocation, clip)
    sgd.run(torch.optim.SGD([weights], 1), backward)
    return -weights.detach().numpy()


def test_an_empty_batch_gets_all_the_noise_that_was_paid_for():
    noise = change([], BudgetAllocation(noise=3, steps=4, rate=0.1), size=100_000)
    assert noise.std() == pytest.approx(3 * 0.5 * 4**0.5, rel=0.02)


def test_torch_s_seed_does_not_repeat_the_noise():
    def noise():
        torch.manual_seed(0)
        return change([], BudgetAllocation(noise=1), size=4)

    assert not np.array_equal(noise(), noise())


def test_a_patient_s_cases_are_clipped_together_and_a_broken_one_counts_as_zero():
    many_eyes, small, broken = [[0.4, 0.0]] * 5, [[0.0, 0.1]], [[1.0, 1.0], [np.inf, 0.0]]
    total = change([many_eyes, broken, small, []], BudgetAllocation(noise=1e-6), size=2)
    assert total == pytest.approx([0.5, 0.1], abs=1e-4)


def test_each_patient_is_in_a_step_at_the_sampling_rate():
    total = change([[[0.25]]] * 100, BudgetAllocation(noise=1e-6, steps=20, rate=0.25), size=1)
    assert total[0] / 0.25 == pytest.approx(500, abs=6 * 375**0.5)
