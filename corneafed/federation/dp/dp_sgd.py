"""Patient-level DP-SGD through Opacus. Importing this module loads torch.

By default, Opacus clips each image and draws noise from torch's seeded generator. Here it is given
one patient's whole gradient at a time, which also bounds the memory, and the noise comes from the
operating system.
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
    """Runs the DP-SGD steps of one release.

    The noise is never shared among sites, because each of a site's steps builds on its last one.
    """

    patients: Ints  # (patients,)
    allocation: BudgetAllocation
    clip: float

    def run(self, optimiser: torch.optim.Optimizer, backward: Callable[[int], None]) -> None:
        """Take the allocated steps, each on the sum (not the mean) of the clipped gradients.

        `backward(patient)` must add that patient's gradient to the parameters' `grad`.
        """
        dp_optimiser = _Optimiser(
            optimiser,
            noise_multiplier=self.allocation.noise,
            max_grad_norm=self.clip,
            expected_batch_size=None,
            loss_reduction="sum",
        )
        for _ in range(self.allocation.steps):
            for patient in self.patients[poisson_sample(len(self.patients), self.allocation.rate)]:
                backward(int(patient))
                dp_optimiser.signal_skip_step()
                _step(dp_optimiser)
            _step(dp_optimiser)  # adds no patient, so an empty batch also gets noise


class _Optimiser(DPOptimizer):
    def add_noise(self) -> None:
        for each in self.params:
            noise = gaussian(tuple(each.shape)) * (self.noise_multiplier * self.max_grad_norm)
            each.grad = each.summed_grad + torch.from_numpy(noise).to(each.summed_grad)


def _step(dp_optimiser: DPOptimizer) -> None:
    usable = _finite(dp_optimiser.params)
    for each in dp_optimiser.params:
        known = usable and each.grad is not None
        each.grad_sample = (each.grad if known else torch.zeros_like(each))[None]
    dp_optimiser.step()
    dp_optimiser.zero_grad(set_to_none=True)


def _finite(parameters: Sequence[torch.Tensor]) -> bool:
    return all(each.grad is None or each.grad.isfinite().all() for each in parameters)
