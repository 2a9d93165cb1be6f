"""The minimum cell size across two targets.

Each target has its own class sums over the same features. Where some classes of one nearly
coincide with some classes of another, as "no ulcer" does in type and in grade, the difference of
their sums covers only the few patients on whom the two labels disagree.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.federation.contributions import Products
from corneafed.federation.minimum.cells import cell_of_class
from corneafed.federation.query import Statistic
from corneafed.federation.site_context import SiteContext


def pairs_of(targets: Iterable[str]) -> list[tuple[str, str]]:
    return list(itertools.combinations(targets, 2))


class CountOverlap(Statistic[tuple[Floats, ...]]):
    """Cross-tabulates training patients by the classes of each pair of targets.

    Each table is `(first classes + 1, second classes + 1)`, with unlabelled last. A patient's cases
    share one count equally.
    """

    kind = "count_overlap"
    counts_only = True

    pairs: tuple[tuple[str, str], ...]

    def contribute(self, site: SiteContext) -> Sequence[Products]:
        patients = site.patients[site.training]
        share = 1 / np.bincount(patients)[patients, None]

        def one_hot(target: str) -> Floats:
            cells = cell_of_class(site.targets[target])
            return np.eye(cells[-1] + 1)[cells[site.classes(target)[site.training]]]

        return [Products(patients, share * one_hot(a), one_hot(b)) for a, b in self.pairs]

    def read(self, totals: Sequence[Floats]) -> tuple[Floats, ...]:
        return tuple(totals)


def disagreements(pooled: Floats) -> Bools:
    """Return the cells in which two labels disagree, for each way to match their classes.

    A match pairs a subset of one target's classes with a subset of the other's. `pooled` is a table
    from `CountOverlap`, and the result is `(matches, *pooled.shape)`.
    """
    first, second = (_proper_subsets(pooled.sum(axis=axis) > 0) for axis in (1, 0))
    return (first[:, None, :, None] != second[None, :, None, :]).reshape(-1, *pooled.shape)


def patients_in(cells: Bools, table: Floats) -> Floats:
    """Sum a `CountOverlap` table over each mask of `cells`, which is `(..., *table.shape)`."""
    return np.tensordot(cells, table)


def _proper_subsets(present: Bools) -> Bools:
    subsets = np.zeros((2 ** present.sum(), len(present)), dtype=bool)
    subsets[:, present] = list(itertools.product([False, True], repeat=present.sum()))
    return subsets[1:-1]
