"""Figures by age and sex.

Subtracting a group's sums from the overall sums gives those of the remaining patients. So a site
accepts a split only if every part, the remainder included, has either no patients of a class or at
least the minimum, both with and without the site's own patients.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.common.spec import Spec
from corneafed.data.cases import Case
from corneafed.evaluation.ensemble import DerivedOutputs, outputs_of
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.predictions import eval_mask
from corneafed.federation.contributions import Tally
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.site import exposes
from corneafed.federation.query import Query, Statistic
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext

SEXES = ("female", "male")
_AGE_CUTS = ((25, 40), (40, 60), (30,), (40,), (60,))  # in order of preference
_MAX_UNRECORDED = 0.1  # the largest share of patients with no value that the first group absorbs


class Split(Spec):
    """A partition of the patients by age or by sex."""

    factor: Literal["age", "sex"]
    cuts: tuple[int, ...] = ()  # the ages at which each later group starts
    absorbs: bool = False  # whether the first group takes the patients with no recorded value

    def names(self) -> list[str]:
        """The label of each group, in order."""
        first, *rest = self._ages() if self.factor == "age" else SEXES
        return [f"{first}, or not recorded" if self.absorbs else first, *rest]

    def group(self, case: Case) -> int:
        """The index of the case's group, or one past the last if it belongs to none."""
        if self.factor == "sex" and case.sex:
            return SEXES.index(case.sex)
        if self.factor == "age" and case.age is not None:
            return bisect_right(self.cuts, case.age)
        return 0 if self.absorbs else len(self.names())

    def _ages(self) -> list[str]:
        between = (f"{a} to {b - 1}" for a, b in zip(self.cuts, self.cuts[1:], strict=False))
        return [f"under {self.cuts[0]}", *between, f"{self.cuts[-1]} and over"]


SPLITS = tuple(
    Split(factor=factor, cuts=cuts, absorbs=absorbs)
    for factor, options in (("age", _AGE_CUTS), ("sex", ((),)))
    for cuts in options
    for absorbs in (False, True)
)


_ACCEPTED_SPLITS = StateKey[set[tuple[str, tuple[Fusion, ...], Split]]]("accepted splits", set)
_SPLITS_IN_USE = StateKey[dict[tuple[str, str], Split]]("splits in use", dict)


class CountGroups(Statistic[Sequence[Floats]]):
    """Counts the scored patients for each of `SPLITS`, as `(groups + 1, classes)`.

    The last row holds the patients who belong to no group.
    """

    kind = "count_groups"

    target: str
    by_fold: tuple[Fusion, ...]

    def contribute(self, site: SiteContext) -> Sequence[Tally]:
        outputs = outputs_of(self.by_fold, site, self.target)
        cases = np.flatnonzero(eval_mask(site, self.target, outputs, site.folding.scored))
        classes, size = site.classes(self.target)[cases], len(site.targets[self.target].classes)
        return [
            Tally(
                site.patients[cases],
                (np.array([split.group(site.cases[case]) for case in cases], dtype=int), classes),
                (len(split.names()) + 1, size),
            ).once_per_patient()
            for split in SPLITS
        ]

    def read(self, totals: Sequence[Floats]) -> Sequence[Floats]:
        return totals


class CheckGroups(Query[dict[str, Split]]):
    """Finds, for each factor, the first of `SPLITS` that passes the minimum at every site."""

    kind = "check_groups"

    count: CountGroups
    pooled: tuple[Floats, ...]  # the totals of `count`, each `(groups + 1, classes)`

    def once(self) -> str:
        return f"groups of {self.count.target}"

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        violations = []
        for split, pooled, local in zip(SPLITS, self.pooled, self.count.answer(site), strict=True):
            too_small = exposes(pooled, local, site.minimum)
            violations.append(too_small.any() or not pooled[:-1].all())
            if not violations[-1]:
                site.state[_ACCEPTED_SPLITS].add((self.count.target, self.count.by_fold, split))
        return [np.array(violations, dtype=float)]

    def read(self, totals: Sequence[Floats]) -> dict[str, Split]:
        chosen: dict[str, Split] = {}
        for split, violations in zip(SPLITS, totals[0], strict=True):
            if not violations and self.unrecorded(split.factor) <= (
                _MAX_UNRECORDED if split.absorbs else 1
            ):
                chosen.setdefault(split.factor, split)
        return chosen

    def unrecorded(self, factor: str) -> float:
        """The share of patients with no recorded value for this factor."""
        table = next(t for s, t in zip(SPLITS, self.pooled, strict=True) if s.factor == factor)
        return float(table[-1].sum() / max(table.sum(), 1))


class Within(DerivedOutputs):
    """An ensemble's predictions for one subgroup, and NaN for all other cases."""

    kind = "within"
    most_bins = 10

    split: Split
    group: int = Field(ge=0)

    def outputs(self, site: SiteContext, target: str) -> Floats:
        # Subtracting two splits of one factor gives groups never checked against the minimum.
        first = site.state[_SPLITS_IN_USE].setdefault((target, self.split.factor), self.split)
        if first != self.split or (target, self.by_fold, first) not in site.state[_ACCEPTED_SPLITS]:
            raise RefusedError(Refusal.MINIMUM)
        inside = np.array([self.split.group(case) == self.group for case in site.cases], dtype=bool)
        return np.where(inside[:, None], outputs_of(self.by_fold, site, target), np.nan)
