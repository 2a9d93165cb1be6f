"""A training step of a private run: the query gives the gradients, and the gate does the rest."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.query import Bound
from corneafed.federation.site_context import SiteContext
from corneafed.federation.training_step import TrainingStep, Update

if TYPE_CHECKING:
    from corneafed.federation.dp.dp_sgd import DPSGD


class DPStep(TrainingStep):
    """Its total is the sum of the sites' changes. No weight leaves, since it would be a count."""

    purpose: str
    clip: float = Field(gt=0)

    def bound(self) -> Bound:
        return Bound(self.purpose, self.clip)

    def train(self, site: SiteContext) -> Update:
        raise RefusedError(Refusal.PLAN)

    @abstractmethod
    def train_with(self, site: SiteContext, sgd: DPSGD) -> Floats:
        """The change in the weights. Patients may reach it through `sgd` alone."""
