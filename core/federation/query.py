"""What a coordinator can say to a site. Each class holds its site half beside its reading half."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, Generic, Protocol, TypeVar

from core.arrays import Floats
from core.federation.site import Site
from core.federation.terms import Terms
from core.spec import Variant

T = TypeVar("T")
K = TypeVar("K")


class Notice(Variant):
    """Tells the sites something. Nothing comes back."""

    @abstractmethod
    def apply(self, site: Site) -> None: ...


class Query(Variant, Generic[T]):
    """Asks for arrays, whose shapes do not depend on a site's data, summed over the sites."""

    counts_only: ClassVar[bool] = False  # may be asked before the minimum has been checked
    wide: ClassVar[bool] = False  # its sums may be very large or very small

    def inputs(self) -> Collection[str]:
        """The inputs that enter the sum. Each must have passed the minimum."""
        return ()

    def once(self) -> str | None:
        """A site answers one query with this key in a run: two such sums could be subtracted."""
        return None

    @abstractmethod
    def answer(self, site: Site) -> Sequence[Floats]: ...

    @abstractmethod
    def read(self, totals: Sequence[Floats]) -> T: ...


class Statistic(Query[T]):
    """A query whose answer is a sum of one contribution per patient."""

    @abstractmethod
    def contribute(self, site: Site) -> Sequence[Terms]: ...

    def answer(self, site: Site) -> Sequence[Floats]:
        return [terms.total() for terms in self.contribute(site)]


class Ask(Protocol):
    """All that a learner knows of the federation."""

    def __call__(self, query: Query[T], /) -> T: ...

    def each(self, queries: Mapping[K, Query[T]], /) -> dict[K, T]:
        """Several queries in one exchange."""

    def tell(self, notice: Notice, /) -> None:
        """Sites apply it, in order, before the next query."""
