"""DP-SGD through Opacus, by patient. Importing this loads torch.

Opacus would clip each image, and draw noise that follows torch's seed. Here it is handed one
patient's whole gradient at a time, which also bounds the memory, and the noise is our own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from opacus.optimizers import DPOptimizer

from corneafed.common.arrays import Ints
from corneafed.federation.dp.accounting import BudgetAllocation
from corneafed.federation.dp.noise import gaussian, poisson_sample


@dataclass(frozen=True)
class DPSGD:
    """The steps of one release. Noise is never shared: a site's next step builds on its last."""

    patients: Ints
    allocation: BudgetAllocation
    clip: float

    def run(self, optimiser: torch.optim.Optimizer, backward: Callable[[int], None]) -> None:
        """`backward` adds one patient's gradient to the parameters. Gradients are summed."""
        private = _Optimiser(
            optimiser,
            noise_multiplier=self.allocation.noise,
            max_grad_norm=self.clip,
            expected_batch_size=None,
            loss_reduction="sum",
        )
        for _ in range(self.allocation.steps):
            for patient in self.patients[poisson_sample(len(self.patients), self.allocation.rate)]:
                backward(int(patient))
                private.signal_skip_step()
                _take(private)
            _take(private)  # of no patient, so that an empty batch gets its noise too


class _Optimiser(DPOptimizer):
    def add_noise(self) -> None:
        for each in self.params:
            noise = gaussian(tuple(each.shape)) * (self.noise_multiplier * self.max_grad_norm)
            each.grad = each.summed_grad + torch.from_numpy(noise).to(each.summed_grad)


def _take(private: DPOptimizer) -> None:
    usable = _finite(private.params)
    for each in private.params:
        known = usable and each.grad is not None
        each.grad_sample = (each.grad if known else torch.zeros_like(each))[None]
    private.step()
    private.zero_grad(set_to_none=True)


def _finite(parameters: Sequence[torch.Tensor]) -> bool:
    return all(each.grad is None or each.grad.isfinite().all() for each in parameters)
