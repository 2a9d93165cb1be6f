"""Standardising features by their pooled mean and standard deviation."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.common.spec import Spec
from corneafed.features.covariance import rounded

_CONSTANT = 1e-6  # a relative standard deviation below this is rounding error: do not scale by it
_STEPS = 8  # of a rounded mean in a standard deviation, and of a rounded one of those in a doubling


class Scaler(Spec):
    """The mean and standard deviation of each feature. Calling it standardises features."""

    mean: Floats  # `(features,)`; NaN for a feature that no patient has
    spread: Floats  # `(features,)`: the standard deviation; saved models use this field name

    @classmethod
    def of(cls, features: Floats) -> "Scaler":
        """Fit to features `(cases, features)` that are all on this machine, ignoring NaN."""
        filled = np.nan_to_num(features).astype(float)
        return cls.from_sums(np.isfinite(features).sum(0), filled.sum(0), np.square(filled).sum(0))

    @classmethod
    def from_sums(
        cls, counts: Floats, sums: Floats, squares: Floats, *, coarse: bool = False
    ) -> "Scaler":
        """Fit from each feature's count, sum and sum of squares, each `(features,)`.

        `coarse` rounds the result: from exact means, two models would give away a patient whom one
        of them lacks. It costs no accuracy, since heads are fitted on the rounded scale.
        """
        counts = np.where(counts > 0, counts, np.nan)
        mean = sums / counts
        std = np.sqrt(np.maximum(squares / counts - mean**2, 0))
        varies = std > _CONSTANT * np.maximum(1, np.abs(mean))
        spread = np.where(varies, std, 1.0)
        exact = cls(mean=mean, spread=spread)
        return exact.coarse(varies) if coarse else exact

    def coarse(self, means: Bools | bool = True) -> "Scaler":
        """Round the standard deviations, and the means in a mask."""
        spread = 2 ** rounded(np.log2(self.spread), 1 / _STEPS)
        mean = np.where(means, rounded(self.mean, spread / _STEPS), self.mean)
        return Scaler(mean=mean, spread=spread)

    @property
    def recorded(self) -> Bools:
        """A mask `(features,)` of the features that training had."""
        return np.isfinite(self.mean)

    def scores(self, features: Floats) -> Floats:
        """Standardise `(cases, features)`, with NaN where a feature is missing or not recorded."""
        return (features - self.mean) / self.spread

    def __call__(self, features: Floats) -> tuple[Bools, Floats]:
        """Standardise `(cases, features)`, filling missing values with the mean.

        Returns a mask `(cases,)` of the cases that have any feature, and the rows of those cases.
        """
        standardised = self.scores(features)
        present = np.isfinite(standardised).sum(axis=1) > 0
        return present, np.nan_to_num(standardised[present])

    def select(self, columns: Ints) -> "Scaler":
        """The scaler of the features at these indices."""
        return Scaler(mean=self.mean[columns], spread=self.spread[columns])

    @staticmethod
    def side_by_side(parts: Sequence["Scaler"]) -> "Scaler":
        """The scaler of concatenated features, with the same total variance for each part.

        Otherwise a network's many features would swamp a few numeric columns.
        """
        width = np.mean([len(part.mean) for part in parts])
        return Scaler(
            mean=np.concatenate([part.mean for part in parts]),
            spread=np.concatenate([p.spread * np.sqrt(len(p.mean) / width) for p in parts]),
        )
