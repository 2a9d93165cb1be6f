"""The gate's two sets of rules: for exact sums, and for private ones."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from corneafed.common.arrays import Ints
from corneafed.common.spec import digest_of
from corneafed.federation import secure_aggregation, training_step
from corneafed.federation.dp.accounting import BudgetAllocation, NoisePlan
from corneafed.federation.dp.noise import clipped_sums, noised
from corneafed.federation.dp.release_cache import ReleaseCache
from corneafed.federation.dp.training_step import DPStep
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.query import Bound, Notice, Query, Statistic
from corneafed.federation.secure_aggregation import Words
from corneafed.federation.site_context import PATIENTS, SiteContext

# Noise at the least is far coarser than the grid; a million patients at the largest fit the sum.
_LEAST_BOUND, _LARGEST_BOUND = 0.001, 1000.0


class ReleasePolicy(Protocol):
    def apply(self, notice: Notice) -> None: ...

    def answer(self, query: Query[object]) -> Sequence[Words]: ...


class ExactPolicy:
    def __init__(self, site: SiteContext, *, sites: int) -> None:
        self._site = site
        self._sites = sites
        self._given_once: set[str] = set()

    def apply(self, notice: Notice) -> None:
        notice.apply(self._site)

    def answer(self, query: Query[object]) -> Sequence[Words]:
        if not query.counts_only:
            inputs = {PATIENTS, *query.inputs()}
            if not inputs <= self._site.cleared:
                raise RefusedError(Refusal.MINIMUM)
            self._site.summed |= inputs
        if (key := query.once()) is not None:
            if key in self._given_once:
                raise RefusedError(Refusal.REPEATED)
            self._given_once.add(key)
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
    """Every refusal here follows from the request and the plan, never from the patients."""

    def __init__(
        self, site: SiteContext, plan: NoisePlan, release_cache: ReleaseCache, *, sites: int
    ) -> None:
        self._site = site
        self._plan = plan
        self._release_cache = release_cache
        self._sites = sites
        self._asked: set[bytes] = set()

    def apply(self, notice: Notice) -> None:
        if not notice.dp_safe:
            raise RefusedError(Refusal.UNBOUNDED)
        notice.apply(self._site)

    def answer(self, query: Query[object]) -> Sequence[Words]:
        if query.empty:
            return []
        # The journal knows a release by its query alone, so one query cannot mean two things.
        if (asked := digest_of(query)) in self._asked:
            raise RefusedError(Refusal.REPEATED)
        self._asked.add(asked)
        if isinstance(query, DPStep):
            whole = query.model_copy(update={"start": 0})
            (change,) = self._once(whole, query.bound(), partial(self._train, query))
            part = secure_aggregation.encode(np.array(1 / self._sites), sites=self._sites)
            return [change[query.start : query.start + training_step.CHUNK], np.asarray(part)]
        if isinstance(query, Statistic) and not query.wide and (bound := query.bound()):
            return self._once(query, bound, partial(self._sum, query, bound))
        raise RefusedError(Refusal.UNBOUNDED)

    def _once(
        self,
        query: Query[Any],
        bound: Bound,
        release: Callable[[Ints, BudgetAllocation], Sequence[Words]],
    ) -> Sequence[Words]:
        site, asked = self._site, digest_of(query)
        if (arrays := self._release_cache.recall(bound.purpose, asked)) is not None:
            return arrays
        allocation = self._plan.allocations.get(bound.purpose)
        if allocation is None or self._release_cache.releases(bound.purpose) >= allocation.times:
            raise RefusedError(Refusal.PLAN)
        if not _LEAST_BOUND <= bound.norm <= _LARGEST_BOUND:
            raise RefusedError(Refusal.OVERFLOW)
        arrays = release(np.unique(site.patients[site.within(allocation.folds)]), allocation)
        self._release_cache.keep(bound.purpose, asked, arrays)
        return arrays

    def _sum(
        self,
        statistic: Statistic[object],
        bound: Bound,
        patients: Ints,
        allocation: BudgetAllocation,
    ) -> Sequence[Words]:
        if allocation.rate < 1:  # it was paid for as a sample, and this is everyone
            raise RefusedError(Refusal.PLAN)
        sums = clipped_sums(statistic.contribute(self._site), patients, bound.norm)
        deviation = bound.norm * self._plan.at_site(bound.purpose, sites=self._sites)
        return [np.asarray(noised(each, deviation)).view(np.uint64) for each in sums]

    def _train(self, step: DPStep, patients: Ints, allocation: BudgetAllocation) -> Sequence[Words]:
        from corneafed.federation.dp.dp_sgd import DPSGD

        change = step.train_with(self._site, DPSGD(patients, allocation, step.clip))
        bounded = np.nan_to_num(change).clip(-_LARGEST_BOUND, _LARGEST_BOUND)
        return [secure_aggregation.encode(bounded, sites=self._sites)]
