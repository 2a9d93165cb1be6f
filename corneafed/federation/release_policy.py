"""The gate's two release policies: one for exact runs, and one for private runs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from corneafed.common.arrays import Ints
from corneafed.common.spec import digest_of
from corneafed.federation import secure_aggregation, training_step
from corneafed.federation.dp.accounting import BudgetAllocation, NoisePlan
from corneafed.federation.dp.noise import LARGEST_DEVIATION, clipped_sums, noised
from corneafed.federation.dp.release_cache import ReleaseCache
from corneafed.federation.dp.training_step import DPStep
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.history import HISTORY
from corneafed.federation.query import Bound, Notice, Query, Statistic
from corneafed.federation.query_plan import QueryJournal
from corneafed.federation.secure_aggregation import Words
from corneafed.federation.site_context import PATIENTS, SiteContext

# At the least bound, the noise is still far coarser than the fixed-point grid. At the largest,
# a million patients still fit in the secure sum.
_LEAST_BOUND, _LARGEST_BOUND = 0.001, 1000.0


class ReleasePolicy(Protocol):
    """Decides what a site may release. Both methods may raise `RefusedError`."""

    def apply(self, notice: Notice) -> None:
        """Apply a notice, if it is allowed."""

    def answer(self, query: Query[object]) -> Sequence[Words]:
        """Return a query's arrays in fixed point, not yet masked."""


class ExactPolicy:
    """Releases exact sums, but only over inputs that have passed the minimum."""

    def __init__(
        self, site: SiteContext, *, sites: int, journal: QueryJournal | None = None
    ) -> None:
        self._site = site
        self._journal = journal
        self._sites = sites
        self._answered_keys: set[str] = set()

    def apply(self, notice: Notice) -> None:
        notice.apply(self._site)

    def answer(self, query: Query[object]) -> Sequence[Words]:
        if (history := self._site.state.get(HISTORY)) and not query.blind_to_classes:
            history.record_cohort(self._site)
        if not query.counts_only:
            inputs = {PATIENTS, *query.inputs()}
            # A last fit was compared with the fit before it only in the inputs of that fit.
            if not inputs <= self._site.cleared & (self._site.first_fit or inputs):
                raise RefusedError(Refusal.MINIMUM)
            if self._journal:
                self._journal.note_patients(query, self._site)
            self._site.summed |= inputs
            if history:
                history.record(self._site)
        keys = set(map(self._site.in_this_fit, query.once_keys()))
        if not self._answered_keys.isdisjoint(keys):
            raise RefusedError(Refusal.REPEATED)
        self._answered_keys.update(keys)
        arrays = query.answer(self._site)
        try:
            return [
                secure_aggregation.encode(
                    secure_aggregation.widen(a) if query.wide else a, sites=self._sites
                )
                for a in arrays
            ]
        except FloatingPointError as error:
            raise RefusedError(Refusal.NOT_FINITE) from error
        except OverflowError as error:
            raise RefusedError(Refusal.OVERFLOW) from error


class DPPolicy:
    """Releases clipped, noisy sums within the run's noise plan.

    Every refusal depends on the request and the plan alone, so it reveals nothing about patients.
    """

    def __init__(
        self, site: SiteContext, plan: NoisePlan, release_cache: ReleaseCache, *, sites: int
    ) -> None:
        self._site = site
        self._plan = plan
        self._release_cache = release_cache
        self._sites = sites
        self._seen_digests: set[bytes] = set()
        self._opened_with = site.state.stored()

    def apply(self, notice: Notice) -> None:
        if not notice.dp_safe:
            raise RefusedError(Refusal.UNBOUNDED)
        edition = self._site.edition
        notice.apply(self._site)
        # Rows that were computed for the old cases would fit the new ones only if none had changed.
        if self._site.edition != edition:
            for key in self._site.state.stored() - self._opened_with:
                self._site.state.discard(key)

    def answer(self, query: Query[object]) -> Sequence[Words]:
        if query.empty:
            return []
        # The release cache is keyed by the query alone, so a query may be asked only once.
        if (digest := digest_of(query)) in self._seen_digests:
            raise RefusedError(Refusal.REPEATED)
        self._seen_digests.add(digest)
        if isinstance(query, DPStep):
            unchunked = query.model_copy(update={"start": 0})
            (change,) = self._release_once(unchunked, query.bound(), partial(self._train, query))
            weight = secure_aggregation.encode(np.array(1 / self._sites), sites=self._sites)
            return [change[query.start : query.start + training_step.CHUNK], np.asarray(weight)]
        if isinstance(query, Statistic) and not query.wide and (bound := query.bound()):
            return self._release_once(query, bound, partial(self._sum, query, bound))
        raise RefusedError(Refusal.UNBOUNDED)

    def _release_once(
        self,
        query: Query[Any],
        bound: Bound,
        release: Callable[[Ints, BudgetAllocation], Sequence[Words]],
    ) -> Sequence[Words]:
        site, digest = self._site, digest_of(query)
        if (arrays := self._release_cache.recall(bound.purpose, digest)) is not None:
            return arrays
        allocation = self._plan.allocations.get(bound.purpose)
        if allocation is None or self._release_cache.releases(bound.purpose) >= allocation.times:
            raise RefusedError(Refusal.PLAN)
        if not _LEAST_BOUND <= bound.norm <= _LARGEST_BOUND:
            raise RefusedError(Refusal.OVERFLOW)
        arrays = release(np.unique(site.patients[site.within(allocation.folds)]), allocation)
        self._release_cache.keep(bound.purpose, digest, arrays)
        return arrays

    def _sum(
        self,
        statistic: Statistic[object],
        bound: Bound,
        patients: Ints,
        allocation: BudgetAllocation,
    ) -> Sequence[Words]:
        if allocation.rate < 1:  # the budget assumed a sample, but this sums every patient
            raise RefusedError(Refusal.PLAN)
        deviation = bound.norm * self._plan.at_site(bound.purpose, sites=self._sites)
        if deviation > LARGEST_DEVIATION:
            raise RefusedError(Refusal.OVERFLOW)
        sums = clipped_sums(statistic.contribute(self._site), patients, bound.norm)
        return [np.asarray(noised(each, deviation)).view(np.uint64) for each in sums]

    def _train(self, step: DPStep, patients: Ints, allocation: BudgetAllocation) -> Sequence[Words]:
        from corneafed.federation.dp.dp_sgd import DPSGD

        change = step.train_with(self._site, DPSGD(patients, allocation, step.clip))
        bounded = np.nan_to_num(change).clip(-_LARGEST_BOUND, _LARGEST_BOUND)
        return [secure_aggregation.encode(bounded, sites=self._sites)]
