"""Per-patient contributions to a statistic, in compact forms that can be summed directly.

Every row belongs to a patient, who may have several rows. Only the gate adds them up.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from corneafed.common.arrays import Floats, Ints


@dataclass(frozen=True)
class Contributions(ABC):
    """Rows that add up to one array of a statistic."""

    patients: Ints  # (rows,)

    @abstractmethod
    def total(self) -> Floats:
        """Return the sum over all rows."""

    def only(self, rows: Ints) -> Self:
        """Return the contributions of the rows at these indices."""
        arrays = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)


@dataclass(frozen=True)
class Rows(Contributions):
    """Each row contributes its `values` unchanged."""

    values: Floats  # (rows, ...)

    def total(self) -> Floats:
        return self.values.sum(axis=0, dtype=np.float64)


@dataclass(frozen=True)
class Products(Contributions):
    """Each row contributes the outer product of its `left` and `right`."""

    left: Floats  # (rows, m)
    right: Floats  # (rows, n), for a total of (m, n)

    def total(self) -> Floats:
        return self.left.T @ self.right


@dataclass(frozen=True)
class Gram(Contributions):
    """Each row contributes the upper triangle of its outer product with itself."""

    rows: Floats  # (rows, features)

    def total(self) -> Floats:
        return self.triangle(self.rows.T @ self.rows)

    @staticmethod
    def triangle(square: Floats) -> Floats:
        """Flatten the upper triangle of a `(features, features)` matrix, row by row."""
        return square[_upper(len(square))]

    @staticmethod
    def square(triangle: Floats) -> Floats:
        """Rebuild the symmetric `(features, features)` matrix from its flat upper triangle."""
        size = math.isqrt(2 * len(triangle))
        matrix, upper = np.empty((size, size)), _upper(size)
        matrix[upper] = matrix.T[upper] = triangle
        return matrix


@dataclass(frozen=True)
class Tally(Contributions):
    """Each row adds one to a cell of a table of the given `shape`."""

    cells: tuple[Ints, ...]  # a (rows,) array of indices for each axis
    shape: tuple[int, ...]

    def total(self) -> Floats:
        flat = np.ravel_multi_index(self.cells, self.shape)
        return np.bincount(flat, minlength=math.prod(self.shape)).reshape(self.shape).astype(float)

    def only(self, rows: Ints) -> Self:
        cells = tuple(axis[rows] for axis in self.cells)
        return replace(self, patients=self.patients[rows], cells=cells)

    def once_per_patient(self) -> "Tally":
        """Drop duplicate rows, so that a patient counts at most once in each cell."""
        patients, *cells = np.unique([self.patients, *self.cells], axis=1)
        return Tally(patients, tuple(cells), self.shape)


def by_patient(patients: Ints, values: Floats) -> tuple[Ints, Floats]:
    """Sum `values` of shape `(rows, ...)` within each patient of `patients`, `(rows,)`.

    Returns the distinct patients, `(patients,)`, and their sums, `(patients, ...)`.
    """
    distinct, position = np.unique(patients, return_inverse=True)
    sums = np.zeros((len(distinct), *values.shape[1:]))
    np.add.at(sums, position, values)
    return distinct, sums


def rows_by_patient(patients: Ints) -> dict[int, Ints]:
    """Map each patient in `patients`, `(rows,)`, to the indices of their rows."""
    order = np.argsort(patients, kind="stable")
    distinct, starts = np.unique(patients[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))


def _upper(size: int) -> np.ndarray:
    return ~np.tri(size, k=-1, dtype=bool)


def powers(values: Floats) -> list[Floats]:
    """Each value to the powers 0, 1 and 2, and zero where it is missing."""
    return [~np.isnan(values) * np.nan_to_num(values) ** power for power in range(3)]
