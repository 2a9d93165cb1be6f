"""From a private run's noisy counts to tables that some set of patients could have given.

All of it is post-processing, and costs no privacy.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.evaluation.metrics import Metric, MetricTables, one_against_rest

_BISECTIONS = 30
_TINY = 1e-9  # anything smaller is rounding error


@dataclass(frozen=True)
class NoisyTables:
    """A released confusion matrix and histograms, with the same Gaussian noise in every cell."""

    tables: MetricTables
    deviation: float
    # True for two classes that are decided in the middle of the bins. Their three tables then
    # count the same scores, and are merged into one.
    mirrored: bool = False

    @property
    def sizes(self) -> Floats:
        """The unbiased estimate of each class's size, `(classes,)`. It may be negative."""
        return self.unbiased().confusion.sum(axis=1)

    def scaled(self, factor: float) -> "NoisyTables":
        """The same release, in a unit in which each count is `factor` times as large."""
        tables = MetricTables(**{name: factor * cells for name, cells in self.tables})
        return NoisyTables(tables, factor * self.deviation, self.mirrored)

    def unbiased(self) -> MetricTables:
        """The least-squares tables that agree with each other. Their cells may be negative."""
        return self._tables(self._rows(self.tables.confusion, self.tables.histograms) @ self._fit)

    def confusion(self, sizes: Floats | None = None) -> Floats:
        """The nearest whole, non-negative confusion matrix, with these class sizes or its own."""
        if sizes is None:
            sizes = nearest_counts(self.sizes, max(round(self.sizes.sum()), 0))
        return np.array(list(map(nearest_counts, self.unbiased().confusion, sizes)))

    def consistent(self, confusion: Floats) -> MetricTables:
        """Whole, non-negative histograms that agree with this confusion matrix."""
        unbiased = self.unbiased()
        histograms, is_scored = unbiased.histograms, np.eye(len(confusion), dtype=bool)[..., None]
        if not self.mirrored:
            positives, negatives = (each[:, None] for each in one_against_rest(unbiased))
            rivals = np.where(is_scored, negatives, positives)
            histograms = _histograms(histograms, confusion.sum(axis=1), rivals)
            return MetricTables(confusion=confusion, histograms=histograms)
        design = _design(2, histograms.shape[-1], mirrored=True)
        cells = self._rows(confusion, histograms) @ np.linalg.pinv(design, rcond=_TINY)
        sides = cells.reshape(2, 2, -1)  # by true class and decision
        sides = _histograms(sides, confusion, sides[::-1])
        return self._tables(sides.reshape(2, -1) @ design)

    def noise_of(self, metric: Metric) -> Floats:
        """The standard deviation that the noise gives a metric of `unbiased`, `(values,)`."""
        gradient = self._rows(metric.by_confusion, metric.by_histograms) @ self._fit
        return self.deviation * np.sqrt((gradient**2).sum(axis=(-2, -1)))

    def at_chance(self, sizes: Floats) -> MetricTables:
        """The tables of a model that answers classes of these sizes at random."""
        size, _, bins = self.tables.histograms.shape
        rows = np.maximum(sizes, 1e-3)[:, None]
        return MetricTables(
            confusion=rows * np.full((size, size), 1 / size),
            histograms=rows * np.full((size, size, bins), 1 / bins),
        )

    @property
    def _fit(self) -> Floats:
        size, _, bins = self.tables.histograms.shape
        return _projection(size, bins, mirrored=self.mirrored)

    @staticmethod
    def _rows(confusion: Floats, histograms: Floats) -> Floats:
        """All the cells of each true class side by side, `(..., true class, cells)`."""
        return np.concatenate([confusion, *np.moveaxis(histograms, -3, 0)], axis=-1)

    @staticmethod
    def _tables(rows: Floats) -> MetricTables:
        size = len(rows)
        histograms = rows[:, size:].reshape(size, size, -1).swapaxes(0, 1)
        return MetricTables(confusion=rows[:, :size], histograms=histograms)


def nearest_counts(noisy: Floats, total: float) -> Floats:
    """The non-negative array with this total that is nearest to `noisy`, in whole numbers."""
    descending = np.sort(noisy, axis=None)[::-1]
    excess = ((descending.cumsum() - total) / np.arange(1, noisy.size + 1)).max()
    running = np.rint((noisy - excess).clip(0).cumsum())
    return np.diff(running, prepend=0).reshape(noisy.shape)


def refined(noisy: Floats, coarse: Floats, rows: Ints, columns: Ints) -> Floats:
    """The `nearest_counts` to a matrix, whose blocks add up to the cells of `coarse`.

    `rows` and `columns` give the row and column of `coarse` that each of the matrix's falls in.
    """
    counts = np.zeros_like(noisy)
    for (row, column), total in np.ndenumerate(coarse):
        block = np.ix_(rows == row, columns == column)
        counts[block] = nearest_counts(noisy[block], float(total))
    return counts


def _histograms(noisy: Floats, totals: Floats, rivals: Floats) -> Floats:
    """Whole, non-negative histograms `(..., bins)` with these totals.

    Their running sums are sorted, and brought into range in a way that keeps their mean rank among
    `rivals`, the histograms that an AUC compares them with.
    Cutting off negative bins would put noise in the empty tails, and pull every AUC toward 0.5.
    """
    bins, totals = noisy.shape[-1], np.broadcast_to(totals, noisy.shape[:-1])[..., None]
    running = (noisy + (totals - noisy.sum(axis=-1, keepdims=True)) / bins).cumsum(axis=-1)
    inner = np.sort(running[..., :-1], axis=-1)
    weights = (rivals[..., :-1] + rivals[..., 1:]).clip(0) + _TINY
    low, high = -inner[..., -1:], totals - inner[..., :1]
    for _ in range(_BISECTIONS):  # for the shift that makes up for what clipping takes or adds
        shift = (low + high) / 2
        short = np.vecdot((inner + shift).clip(0, totals) - inner, weights)[..., None] < 0
        low, high = np.where(short, shift, low), np.where(short, high, shift)
    return np.diff(np.rint(inner + shift).clip(0, totals), prepend=0, append=totals)


def _design(size: int, bins: int, *, mirrored: bool) -> Floats:
    """Rows `(ways, cells)` that span what one class's cases can add to its cells."""
    if mirrored:  # by half bins, since the decision may fall inside a bin
        in_bin = np.eye(bins).repeat(2, axis=0)
        return np.hstack([np.eye(2).repeat(bins, axis=0), in_bin[:, ::-1], in_bin])
    # A case adds one to any cell of each table: the mean of those, and moves within a table.
    table = np.repeat(np.arange(size + 1), [size] + [bins] * size)
    within = (table[:, None] == table) / np.bincount(table)[table]
    return np.vstack([within.diagonal(), np.eye(len(table)) - within])


@cache
def _projection(size: int, bins: int, *, mirrored: bool) -> Floats:
    design = _design(size, bins, mirrored=mirrored)
    return np.linalg.pinv(design, rcond=_TINY) @ design
