"""The patient minimum across two targets.

Each target has its own class sums over the same features. Where some classes of one nearly
coincide with some classes of another, as "no ulcer" does in type and in grade, the difference of
their sums covers only the few patients on whom the two labels disagree.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.federation.contributions import Products
from corneafed.federation.query import Statistic
from corneafed.federation.site_context import SiteContext


def fewest_apart(minimum: int) -> int:
    """How many patients such a difference must cover.

    Two targets have hundreds of differences. Holding each to the whole minimum, by leaving patients
    out, thins the classes and so makes new ones: a federation of 150 can lose most of its patients.
    """
    return min(minimum, 3)


def pairs_of(targets: Iterable[str]) -> list[tuple[str, str]]:
    return list(itertools.combinations(targets, 2))


class CountOverlap(Statistic[tuple[Floats, ...]]):
    """For each pair of targets, patients by both classes. A patient's cases share one count."""

    kind = "count_overlap"
    counts_only = True

    pairs: tuple[tuple[str, str], ...]

    def contribute(self, site: SiteContext) -> Sequence[Products]:
        patients = site.patients[site.training]
        share = 1 / np.bincount(patients)[patients, None]

        def one_hot(target: str) -> Floats:
            size = len(site.targets[target].classes) + 1
            return np.eye(size)[site.classes(target)[site.training]]

        return [Products(patients, share * one_hot(a), one_hot(b)) for a, b in self.pairs]

    def read(self, totals: Sequence[Floats]) -> tuple[Floats, ...]:
        return tuple(totals)


def disagreements(pooled: Floats) -> Bools:
    """For each way to match some classes of one target with some of the other, who disagrees."""
    first, second = (_proper_subsets(pooled.sum(axis=axis) > 0) for axis in (1, 0))
    return (first[:, None, :, None] != second[None, :, None, :]).reshape(-1, *pooled.shape)


def patients_in(cells: Bools, table: Floats) -> Floats:
    return np.tensordot(cells, table)


def _proper_subsets(present: Bools) -> Bools:
    subsets = np.zeros((2 ** present.sum(), len(present)), dtype=bool)
    subsets[:, present] = list(itertools.product([False, True], repeat=present.sum()))
    return subsets[1:-1]
