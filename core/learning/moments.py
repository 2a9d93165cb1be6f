"""The sums from which a linear head is solved: one Gram matrix and one set of class sums."""

from collections.abc import Collection, Sequence

import numpy as np

from core.arrays import Flags, Floats, Ints
from core.federation.query import Statistic
from core.federation.site import Site
from core.federation.terms import Gram, Products, Rows, Terms
from core.learning.encoders import Encoder
from core.spec import Spec

_CONSTANT = 1e-6  # a spread below this is rounding error, and is not stretched


class Scaler(Spec):
    mean: Floats  # NaN for a feature that no patient has
    spread: Floats

    def __call__(self, features: Floats) -> tuple[Flags, Floats]:
        """Which cases have any feature, and their standard scores with gaps filled by the mean."""
        scores = (features - self.mean) / self.spread
        present = np.isfinite(scores).sum(axis=1) > 0
        return present, np.nan_to_num(scores[present])

    def select(self, columns: Ints) -> "Scaler":
        return Scaler(mean=self.mean[columns], spread=self.spread[columns])


class Moments(Spec):
    """Of standard scores z. For each target, u is a case's row from `responses`."""

    triangle: Floats  # the upper triangle of Σ z zᵀ
    count: float
    total: Floats  # Σ z
    cross: dict[str, Floats]  # Σ z uᵀ
    sizes: dict[str, Floats]  # Σ u

    def select(self, columns: Ints) -> "Moments":
        """The moments of some of the features. Nothing more has to leave a site for these."""
        square = Gram.square(self.triangle)[np.ix_(columns, columns)]
        return Moments(
            triangle=square[np.triu_indices(len(columns))],
            count=self.count,
            total=self.total[columns],
            cross={target: cross[columns] for target, cross in self.cross.items()},
            sizes=self.sizes,
        )


def responses(site: Site, target: str) -> Floats:
    """A numeric target's value; otherwise 1 under the case's class, "unlabelled" being the last."""
    if site.targets[target].numeric:
        return site.values(target)[:, None]
    return np.eye(len(site.targets[target].classes) + 1)[site.classes(target)]


def training_scores(site: Site, encoder: Encoder, scaler: Scaler) -> tuple[Ints, Floats]:
    """The training cases that have this encoder's inputs, and their standard scores."""
    present, scores = scaler(encoder.at(site)[site.training])
    return np.flatnonzero(site.training)[present], scores


class Scale(Statistic[Scaler]):
    kind = "scale"
    wide = True

    encoder: Encoder

    def inputs(self) -> Collection[str]:
        return self.encoder.inputs()

    def contribute(self, site: Site) -> Sequence[Terms]:
        features = self.encoder.at(site)[site.training]
        patients, filled = site.patients[site.training], np.nan_to_num(features)
        known = (~np.isnan(features)).astype(float)
        return [Rows(patients, known), Rows(patients, filled), Rows(patients, filled**2)]

    def read(self, totals: Sequence[Floats]) -> Scaler:
        counts, sums, squares = totals
        counts = np.where(counts > 0, counts, np.nan)
        mean = sums / counts
        spread = np.sqrt(np.maximum(squares / counts - mean**2, 0))
        varies = spread > _CONSTANT * np.maximum(1, np.abs(mean))
        return Scaler(mean=mean, spread=np.where(varies, spread, 1.0))


class SumMoments(Statistic[Moments]):
    """It has no setting that picks patients, so it cannot be asked by fold, site or subgroup."""

    kind = "moments"

    encoder: Encoder
    scaler: Scaler
    targets: tuple[str, ...]

    def inputs(self) -> Collection[str]:
        return self.encoder.inputs()

    def once(self) -> str:
        return f"moments of {self.encoder!r}"

    def contribute(self, site: Site) -> Sequence[Terms]:
        cases, scores = training_scores(site, self.encoder, self.scaler)
        patients = site.patients[cases]
        terms = [
            Gram(patients, scores),
            Rows(patients, np.ones(len(cases))),
            Rows(patients, scores),
        ]
        for target in self.targets:
            rows = responses(site, target)[cases]
            terms += [Products(patients, scores, rows), Rows(patients, rows)]
        return terms

    def read(self, totals: Sequence[Floats]) -> Moments:
        triangle, count, total, *by_target = totals
        return Moments(
            triangle=triangle,
            count=float(count),
            total=total,
            cross=dict(zip(self.targets, by_target[0::2], strict=True)),
            sizes=dict(zip(self.targets, by_target[1::2], strict=True)),
        )
