"""A query in which each site trains locally, and answers with its weighted update."""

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

CHUNK = 7_900_000  # values per message: at 8 bytes each, plus a header, it stays under 64 MB


@dataclass(frozen=True)
class Update:
    """The change that one site's training made to the model, and its weight in the mean."""

    change: Floats  # (parameters,)
    weight: float  # sums to about 1 over the sites, so the total is no larger than one change


# An update whose later chunks have yet to be sent, keyed by its packed step.
_PENDING = StateKey[dict[bytes, Update]]("pending update", dict)


class TrainingStep(Query[tuple[Floats, float]]):
    """A query for one chunk of a site's update, from index `start`.

    The site trains once, and keeps the update until its last chunk has been sent.
    """

    start: int = Field(0, ge=0)

    @abstractmethod
    def train(self, site: SiteContext) -> Update:
        """Train on the site's cases, and return the whole update."""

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
    """Return the weighted mean of the sites' changes, `(size,)`, fetched chunk by chunk."""
    change = np.empty(size, np.float32)
    for start in range(0, size, CHUNK):
        total, weight = aggregator.sum(step.model_copy(update={"start": start}))
        change[start : start + CHUNK] = total / weight
    return change
