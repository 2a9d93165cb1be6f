"""Putting queries to one site, on its own machine. Nothing leaves, so there is no gate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from corneafed.federation.query import Notice, Query
from corneafed.federation.site_context import Site

T = TypeVar("T")
K = TypeVar("K")


@dataclass(frozen=True)
class Local:
    """The `Ask` of one site alone."""

    site: Site

    def __call__(self, query: Query[T], /) -> T:
        return query.read(query.answer(self.site))

    def each(self, queries: Mapping[K, Query[T]], /) -> dict[K, T]:
        return {key: self(query) for key, query in queries.items()}

    def tell(self, notice: Notice, /) -> None:
        notice.apply(self.site)
