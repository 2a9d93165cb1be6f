"""What a coordinator can say to a site. Each class holds its site half beside its reading half."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, Protocol, TypeVar

from corneafed.common.arrays import Floats
from corneafed.common.spec import Variant
from corneafed.federation.contributions import Contributions
from corneafed.federation.site_context import SiteContext

T = TypeVar("T")
K = TypeVar("K")


@dataclass(frozen=True)
class Bound:
    """The gate clips each patient's whole contribution to `norm`, and charges it to `purpose`."""

    purpose: str
    norm: float


class Notice(Variant):
    """Tells the sites something. Nothing comes back."""

    # True if it changes what a patient contributes only by their own rows and its own fields.
    dp_safe: ClassVar[bool] = False

    @abstractmethod
    def apply(self, site: SiteContext) -> None: ...


class Query(Variant, Generic[T]):
    """Asks for arrays, whose shapes do not depend on a site's data, summed over the sites."""

    counts_only: ClassVar[bool] = False  # may be asked before the minimum has been checked
    empty: ClassVar[bool] = False  # it asks for no array, so a private run pays nothing for it
    wide: ClassVar[bool] = False  # its sums may be very large or very small

    def inputs(self) -> Collection[str]:
        """The inputs that enter the sum. Each must have passed the minimum."""
        return ()

    def once(self) -> str | None:
        """A site answers one query with this key in a run: two such sums could be subtracted."""
        return None

    @abstractmethod
    def answer(self, site: SiteContext) -> Sequence[Floats]: ...

    @abstractmethod
    def read(self, totals: Sequence[Floats]) -> T: ...


class Statistic(Query[T]):
    """A query whose answer is a sum of one contribution per patient."""

    def bound(self) -> Bound | None:
        """Declare one only if a patient's terms follow from their own rows and this query alone.

        Without one, it cannot run in a private job. With one, `contribute` must change nothing that
        later queries need: a resumed run gets the stored answer in its place.
        """
        return None

    @abstractmethod
    def contribute(self, site: SiteContext) -> Sequence[Contributions]: ...

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        return [contributions.total() for contributions in self.contribute(site)]


class Aggregator(Protocol):
    """All that a learner knows of the federation."""

    def sum(self, query: Query[T], /) -> T: ...

    def sum_many(self, queries: Mapping[K, Query[T]], /) -> dict[K, T]:
        """Several queries in one exchange."""

    def notify(self, notice: Notice, /) -> None:
        """Sites apply it, in order, before the next query."""
