"""Linear heads from moments with gaps: each mean and covariance is over the cases that have it.

A gap adds zero to the moments, as if the case had the pooled mean. That would pull the classes
together, and hide how closely two columns agree. Counts of the cases behind each sum undo it, with
no second Gram matrix. Without gaps, the heads equal those of `Solver`.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.features.covariance import by_pattern
from corneafed.features.encoders import Encoder
from corneafed.federation.contributions import Contributions, Gram, Products, rows_by_patient
from corneafed.federation.query import Statistic
from corneafed.federation.site_context import SiteContext
from corneafed.learners.closed_form.moments import Moments, responses
from corneafed.learners.closed_form.solver import RULED_OUT

_FEWEST_TOGETHER = 10  # two features that fewer cases share are taken to be uncorrelated


class CountPairs(Statistic[dict[str, Floats]]):
    """Counts the training cases that have both of each two features.

    The total is `(groups, features, features)` by target. The groups are the classes and
    "unlabelled"; a numeric target has one.
    """

    kind = "count_pairs"

    encoder: Encoder
    targets: tuple[str, ...]

    def inputs(self) -> Collection[str]:
        return self.encoder.inputs()

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        has = np.isfinite(self.encoder.at(site)[site.training]).astype(float)
        both = (has[:, :, None] * has[:, None, :]).reshape(len(has), has.shape[1] ** 2)
        return [
            Products(
                site.patients[site.training],
                _groups(responses(site, t)[site.training], numeric=site.targets[t].numeric),
                both,
            )
            for t in self.targets
        ]

    def read(self, totals: Sequence[Floats]) -> dict[str, Floats]:
        width = math.isqrt(totals[0].shape[1])
        shape = (-1, width, width)
        return {t: np.rint(it).reshape(shape) for t, it in zip(self.targets, totals, strict=True)}


@dataclass(frozen=True)
class Estimates:
    """What a linear head follows from. For classes, the outputs end with "unlabelled"."""

    covariance: Floats  # (features, features), within the classes
    effects: Floats  # (features, outputs): the class means, or the covariances with a number
    centre: Floats  # (features,): zero for classes
    offset: Floats  # (outputs,)
    numeric: bool

    def solved(self, ridge: float = 0) -> tuple[Floats, Floats]:
        """The weights, `(features, outputs)`, and the bias, `(outputs,)`."""
        penalised = self.covariance + ridge * np.eye(len(self.covariance))
        weights = np.linalg.solve(penalised, self.effects)
        distances = 0 if self.numeric else (self.effects * weights).sum(axis=0) / 2
        return weights, self.offset - self.centre @ weights - distances

    def select(self, features: Bools) -> Self:
        """The estimates for some of the features."""
        return replace(
            self,
            covariance=self.covariance[np.ix_(features, features)],
            effects=self.effects[features],
            centre=self.centre[features],
        )


@dataclass(frozen=True)
class Pairwise:
    """One target's moments, with the number of cases behind each."""

    gram: Floats  # (features, features)
    total: Floats  # (features,)
    cross: Floats  # (features, responses)
    sizes: Floats  # (responses,)
    count: float
    pairs: Floats  # (groups, features, features)
    numeric: bool

    @classmethod
    def of(cls, moments: Moments, target: str, pairs: Floats, *, numeric: bool) -> Self:
        gram, cross, sizes = Gram.square(moments.triangle), moments.cross, moments.sizes
        return cls(gram, moments.total, cross[target], sizes[target], moments.count, pairs, numeric)

    def estimates(self, features: Bools) -> Estimates:
        """The estimates for the features in a mask."""
        variances, axes, estimates = self._diagonalised(features)
        return replace(
            estimates,
            covariance=(axes * variances) @ axes.T,
            effects=axes @ estimates.effects,
            centre=axes @ estimates.centre,
        )

    def left_out(
        self, penalties: Floats, *, scores: Floats, used: Bools, responses: Floats, patients: Ints
    ) -> Floats:
        """As `Solver.left_out`, with each case answered from the features that it `used`.

        `scores` are the standardised features with NaN for a gap. It and `used` are
        `(cases, features)`.
        """
        outputs = np.zeros((len(penalties), *responses.shape))
        for rows in rows_by_patient(patients).values():
            rest = self._without(scores[rows], responses[rows])
            for features, cases in by_pattern(used[rows]):
                variances, axes, fit = rest._diagonalised(features)
                ridges = penalties / max(rest.count, 1)
                weights = fit.effects / (variances + ridges[:, None])[..., None]
                logits = (scores[rows[cases]][:, features] @ axes - fit.centre) @ weights
                if not self.numeric:
                    logits -= (fit.effects * weights).sum(axis=1, keepdims=True) / 2
                outputs[:, rows[cases]] = logits + fit.offset
        return outputs

    def _without(self, scores: Floats, responses: Floats) -> Self:
        rows, has = np.nan_to_num(scores), np.isfinite(scores).astype(float)
        groups = _groups(responses, numeric=self.numeric)
        return replace(
            self,
            gram=self.gram - rows.T @ rows,
            total=self.total - rows.sum(axis=0),
            cross=self.cross - rows.T @ responses,
            sizes=self.sizes - responses.sum(axis=0),
            count=self.count - len(rows),
            pairs=self.pairs - (groups.T[:, None, :] * has.T) @ has,
        )

    def _diagonalised(self, features: Bools) -> tuple[Floats, Floats, Estimates]:
        """The covariance's eigenvalues and axes, and the estimates along those axes."""
        pairs = self.pairs[:, features][:, :, features]
        counts = np.maximum(pairs.diagonal(axis1=1, axis2=2), 1)  # (groups, features)
        means = (self.total[None] if self.numeric else self.cross.T)[:, features] / counts
        between = (pairs * means[:, :, None] * means[:, None, :]).sum(axis=0)
        together = pairs.sum(axis=0)
        covariance = (self.gram[np.ix_(features, features)] - between) / np.maximum(together, 1)
        enough = (together >= min(_FEWEST_TOGETHER, self.count)) | np.eye(len(together), dtype=bool)
        variances, axes = np.linalg.eigh(covariance * enough)
        # Entries from different cases can imply a negative variance. Its size shows their noise.
        variances = np.abs(variances)
        if self.numeric:
            offset, centre = self.sizes / max(self.count, 1), means[0]
            effects = self.cross[features] / counts.T - np.outer(centre, offset)
        else:
            offset, centre = np.where(self.sizes < 0.5, RULED_OUT, 0), np.zeros(len(axes))
            effects = means.T
        along = Estimates(np.diag(variances), axes.T @ effects, centre @ axes, offset, self.numeric)
        return variances, axes, along


def _groups(responses: Floats, *, numeric: bool) -> Floats:
    return np.ones_like(responses) if numeric else responses
