"""The training step that sites run in a round of DP-SGD."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.federation.dp.training_step import DPStep
from corneafed.federation.site_context import SiteContext
from corneafed.learners.gradient.examples import TrainConfig
from corneafed.learners.gradient.queries import examples_at, global_weights, runner_at

if TYPE_CHECKING:
    from corneafed.federation.dp.dp_sgd import DPSGD


class DPRound(DPStep):
    """One round of DP-SGD at a site, which starts from the global weights."""

    kind = "private_round"

    config: TrainConfig = Field(alias="lesson")
    round: int = Field(ge=1)
    rate: float = Field(ge=0)  # the learning rate, for the sum of a batch's gradients

    def train_with(self, site: SiteContext, sgd: DPSGD) -> Floats:
        from corneafed.learners.gradient.local import train_locally_with_dp

        runner = runner_at(site, self.config.spec)
        train_locally_with_dp(runner, examples_at(site, self.config), sgd, rate=self.rate)
        return runner.read() - global_weights(site)
