"""A private run's training step: the query computes gradients, and the gate runs DP-SGD."""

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
    """A training step in which every site has the same weight.

    A weight based on the site's data would reveal a patient count.
    """

    purpose: str
    clip: float = Field(gt=0)

    def bound(self) -> Bound:
        return Bound(self.purpose, self.clip)

    def train(self, site: SiteContext) -> Update:
        raise RefusedError(Refusal.PLAN)

    @abstractmethod
    def train_with(self, site: SiteContext, sgd: DPSGD) -> Floats:
        """Return the change in the parameters, `(parameters,)`.

        Patient data may affect it only through `sgd`.
        """
