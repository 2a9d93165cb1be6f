"""Runs queries on one site's own machine. Nothing leaves it, so there is no gate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from corneafed.federation.query import Notice, Query
from corneafed.federation.site_context import SiteContext

T = TypeVar("T")
K = TypeVar("K")


@dataclass(frozen=True)
class LocalAggregator:
    """An `Aggregator` whose sums cover a single site."""

    site: SiteContext

    def sum(self, query: Query[T], /) -> T:
        return query.read(query.answer(self.site))

    def sum_many(self, queries: Mapping[K, Query[T]], /) -> dict[K, T]:
        return {key: self.sum(query) for key, query in queries.items()}

    def notify(self, notice: Notice, /) -> None:
        notice.apply(self.site)
