"""Standardising features by their pooled mean and standard deviation."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.common.spec import Spec

_CONSTANT = 1e-6  # a standard deviation below this is rounding error, and is not stretched


class Scaler(Spec):
    mean: Floats  # NaN for a feature that no patient has
    spread: Floats

    @classmethod
    def of(cls, features: Floats) -> "Scaler":
        """From rows that are all at hand."""
        filled = np.nan_to_num(features).astype(float)
        return cls.from_sums(np.isfinite(features).sum(0), filled.sum(0), np.square(filled).sum(0))

    @classmethod
    def from_sums(cls, counts: Floats, sums: Floats, squares: Floats) -> "Scaler":
        counts = np.where(counts > 0, counts, np.nan)
        mean = sums / counts
        spread = np.sqrt(np.maximum(squares / counts - mean**2, 0))
        varies = spread > _CONSTANT * np.maximum(1, np.abs(mean))
        return cls(mean=mean, spread=np.where(varies, spread, 1.0))

    def __call__(self, features: Floats) -> tuple[Bools, Floats]:
        """Which cases have any feature, and their standard scores with gaps filled by the mean."""
        standardised = (features - self.mean) / self.spread
        present = np.isfinite(standardised).sum(axis=1) > 0
        return present, np.nan_to_num(standardised[present])

    def select(self, columns: Ints) -> "Scaler":
        return Scaler(mean=self.mean[columns], spread=self.spread[columns])

    @staticmethod
    def side_by_side(parts: Sequence["Scaler"]) -> "Scaler":
        """Each part gets the same total variance, or a network's features would drown a table."""
        width = np.mean([len(part.mean) for part in parts])
        return Scaler(
            mean=np.concatenate([part.mean for part in parts]),
            spread=np.concatenate([p.spread * np.sqrt(len(p.mean) / width) for p in parts]),
        )
