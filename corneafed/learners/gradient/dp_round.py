"""The site's half of a round of DP-SGD."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.federation.dp.training_step import PrivateStep
from corneafed.federation.site_context import Site
from corneafed.learners.gradient.examples import Lesson
from corneafed.learners.gradient.queries import engine_at, examples_at, global_weights

if TYPE_CHECKING:
    from corneafed.federation.dp.dp_sgd import DpSgd


class PrivateRound(PrivateStep):
    kind = "private_round"

    lesson: Lesson
    round: int = Field(ge=1)
    rate: float = Field(ge=0)  # of the sum of a batch's gradients

    def train_with(self, site: Site, sgd: DpSgd) -> Floats:
        from corneafed.learners.gradient.local import train_privately

        engine = engine_at(site, self.lesson.blueprint)
        train_privately(engine, examples_at(site, self.lesson), sgd, rate=self.rate)
        return engine.read() - global_weights(site)
