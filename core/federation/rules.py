"""The gate's two sets of rules: for exact sums, and for private ones."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from core.federation import secure_sum
from core.federation.budget import NoisePlan
from core.federation.journal import Journal
from core.federation.messages import Refusal, RefusedError
from core.federation.noise import clipped_sums, noised
from core.federation.query import Bound, Notice, Query, Statistic
from core.federation.secure_sum import Words
from core.federation.site import PATIENTS, Site
from core.spec import digest_of

_LARGEST_BOUND = 1000.0  # a million patients at it still fit the secure sum


class Rules(Protocol):
    def apply(self, notice: Notice) -> None: ...

    def answer(self, query: Query[object]) -> Sequence[Words]: ...


class ExactRules:
    def __init__(self, site: Site, *, sites: int) -> None:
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
                secure_sum.encode(secure_sum.widen(a) if query.wide else a, sites=self._sites)
                for a in arrays
            ]
        except FloatingPointError as error:
            raise RefusedError(Refusal.NOT_FINITE) from error
        except OverflowError as error:
            raise RefusedError(Refusal.OVERFLOW) from error


class PrivateRules:
    """Every refusal here follows from the request and the plan, never from the patients."""

    def __init__(self, site: Site, plan: NoisePlan, journal: Journal, *, sites: int) -> None:
        self._site = site
        self._plan = plan
        self._journal = journal
        self._sites = sites
        self._asked: set[bytes] = set()

    def apply(self, notice: Notice) -> None:
        if not notice.private:
            raise RefusedError(Refusal.UNBOUNDED)
        notice.apply(self._site)

    def answer(self, query: Query[object]) -> Sequence[Words]:
        statistic, bound = _bounded(query)
        # The journal knows a release by its query alone, so one query cannot mean two things.
        if (asked := digest_of(query)) in self._asked:
            raise RefusedError(Refusal.REPEATED)
        self._asked.add(asked)
        if (arrays := self._journal.recall(bound.purpose, asked)) is None:
            arrays = self._release(statistic, bound)
            self._journal.keep(bound.purpose, asked, arrays)
        return arrays

    def _release(self, statistic: Statistic[object], bound: Bound) -> Sequence[Words]:
        site, allowance = self._site, self._plan.allowances.get(bound.purpose)
        spent = self._journal.releases(bound.purpose)
        if allowance is None or allowance.rate < 1 or spent >= allowance.times:
            raise RefusedError(Refusal.PLAN)
        if not 0 < bound.norm <= _LARGEST_BOUND:
            raise RefusedError(Refusal.OVERFLOW)
        patients = np.unique(site.patients[site.within(allowance.folds)])
        sums = clipped_sums(statistic.contribute(site), patients, bound.norm)
        deviation = bound.norm * self._plan.at_site(bound.purpose, sites=self._sites)
        return [np.asarray(noised(each, deviation)).view(np.uint64) for each in sums]


def _bounded(query: Query[object]) -> tuple[Statistic[object], Bound]:
    if isinstance(query, Statistic) and not query.wide and (bound := query.bound()):
        return query, bound
    raise RefusedError(Refusal.UNBOUNDED)
