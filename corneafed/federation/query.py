"""Queries and notices. A query defines both the site's answer and how its total is read."""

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
    """A statistic's sensitivity in a private run.

    The gate clips each patient's whole contribution to the L2 norm `norm`, and charges the release
    to the budget allocated to `purpose`.
    """

    purpose: str
    norm: float


class Notice(Variant):
    """An instruction that changes a site's state for the run. It has no answer."""

    # True if its effect on a patient's contribution depends only on their rows and its fields.
    dp_safe: ClassVar[bool] = False

    @abstractmethod
    def apply(self, site: SiteContext) -> None:
        """Carry out the instruction at a site."""


class Query(Variant, Generic[T]):
    """A request for arrays summed over the sites. Their shapes must not depend on a site's data."""

    counts_only: ClassVar[bool] = False  # may be asked before the minimum has been checked
    blind_to_classes: ClassVar[bool] = False  # may be asked before even the cohort has been checked
    empty: ClassVar[bool] = False  # it asks for no array, so a private run pays nothing for it
    wide: ClassVar[bool] = False  # its sums may be huge or tiny, so each takes two words

    def inputs(self) -> Collection[str]:
        """Return the inputs that enter the sum. Each must have passed the minimum."""
        return ()

    def once(self) -> str | None:
        """Return a key that a site answers only once in a run, or None for no such limit.

        Use it where the difference between two answers could expose a patient.
        """
        return None

    def once_keys(self) -> Collection[str]:
        """Return every such key. Override it where two queries conflict if they merely overlap."""
        return () if (key := self.once()) is None else (key,)

    def given(self, site: SiteContext) -> bytes:
        """Return a digest of the weights that earlier notices sent for this query, if any."""
        return b""

    @abstractmethod
    def answer(self, site: SiteContext) -> Sequence[Floats]:
        """Compute one site's arrays. Runs at the site."""

    @abstractmethod
    def read(self, totals: Sequence[Floats]) -> T:
        """Convert the arrays summed over all sites into the result. Runs at the coordinator."""


class Statistic(Query[T]):
    """A query whose answer is a sum of one contribution per patient."""

    def bound(self) -> Bound | None:
        """Return the clipping bound for private runs, or None if they must refuse this query.

        Declare one only if a patient's contribution depends on their own rows and this query alone.
        With a bound, `contribute` must not change anything that later queries need, because a
        resumed run uses the stored answer instead of calling it.
        """
        return None

    @abstractmethod
    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        """Return the patients' contributions to each array of the answer."""

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        return [contributions.total() for contributions in self.contribute(site)]


class Aggregator(Protocol):
    """A learner's only interface to the sites."""

    def sum(self, query: Query[T], /) -> T:
        """Return the result of a query, summed over the sites."""

    def sum_many(self, queries: Mapping[K, Query[T]], /) -> dict[K, T]:
        """Sum several queries in one round trip, and return the results under the same keys."""

    def notify(self, notice: Notice, /) -> None:
        """Send a notice. Sites apply notices in order, before the next query."""
