"""The second kind of query: a site trains, and answers with its weighted update."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.common.spec import pack
from corneafed.federation.query import Aggregator, Query
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext

CHUNK = 7_900_000  # values of 8 bytes in the secure sum: with its header, a message is under 64 MB


@dataclass(frozen=True)
class Update:
    change: Floats
    weight: float  # about 1 over all sites, so that the sum is no larger than one site's change


# By packed step, an update whose later chunks have yet to be sent.
_PENDING = StateKey[dict[bytes, Update]]("pending update", dict)


class TrainingStep(Query[tuple[Floats, float]]):
    """The site trains once, and gives the result one chunk at a time."""

    start: int = Field(0, ge=0)

    @abstractmethod
    def train(self, site: SiteContext) -> Update: ...

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        pending, step = site.state[_PENDING], pack(self.model_copy(update={"start": 0}))
        update = pending.pop(step, None) or self.train(site)
        pending.clear()
        if self.start + CHUNK < len(update.change):
            pending[step] = update
        chunk = update.change[self.start : self.start + CHUNK]
        return [chunk.astype(np.float64) * update.weight, np.array(update.weight)]

    def read(self, totals: Sequence[Floats]) -> tuple[Floats, float]:
        return totals[0], float(totals[1])


def mean_change(aggregator: Aggregator, step: TrainingStep, *, size: int) -> Floats:
    """The weighted mean of the sites' changes, which are `size` long."""
    change = np.empty(size, np.float32)
    for start in range(0, size, CHUNK):
        total, weight = aggregator.sum(step.model_copy(update={"start": start}))
        change[start : start + CHUNK] = total / weight
    return change
