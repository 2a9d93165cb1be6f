"""Per-class statistics of the features, which the selection methods share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.features.encoders import Encoder
from corneafed.features.scaler import Scaler
from corneafed.federation.contributions import Contributions, Products, Tally
from corneafed.federation.query import Statistic
from corneafed.federation.site_context import SiteContext
from corneafed.learners.closed_form.moments import Moments, standardised_features

T = TypeVar("T")

# The quartiles of a standard normal. Finer bins would show where an outlying patient lies.
_EDGES = (-0.6745, 0.0, 0.6745)
BINS = len(_EDGES) + 1


class OfLabelled(Statistic[T]):
    """A sum over the training cases that have this encoder's inputs and this target's label."""

    encoder: Encoder
    scaler: Scaler
    target: str

    def inputs(self) -> Collection[str]:
        return self.encoder.inputs()

    def once(self) -> str:
        return f"{self.kind} of {self.encoder!r} for {self.target}"

    def rows(self, site: SiteContext) -> tuple[Ints, Ints, Floats]:
        """Each case's patient and class, `(cases,)`, and its standardised `(cases, features)`."""
        cases, standardised = standardised_features(site, self.encoder, self.scaler)
        known = site.labelled(self.target)[cases]
        return (
            site.patients[cases[known]],
            site.classes(self.target)[cases[known]],
            standardised[known],
        )


@dataclass(frozen=True)
class ClassDistributions:
    """How each standardised feature z is distributed within each class."""

    squares: Floats  # (classes, features): Σ z²
    histograms: Floats  # (classes, features, bins)


class SumClassDistributions(OfLabelled[ClassDistributions]):
    """Sums each feature's squares and a coarse histogram, by class."""

    kind = "class_spreads"

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        patients, classes, standardised = self.rows(site)
        size, width = len(site.targets[self.target].classes), standardised.shape[1]
        cases, features = np.indices(standardised.shape).reshape(2, -1)
        cells = (classes[cases], features, np.digitize(standardised, _EDGES).ravel())
        return [
            Products(patients, np.eye(size)[classes], standardised**2),
            Tally(patients[cases], cells, (size, width, BINS)),
        ]

    def read(self, totals: Sequence[Floats]) -> ClassDistributions:
        return ClassDistributions(*totals)


def class_means(moments: Moments, target: str) -> tuple[Floats, Floats]:
    """The number of cases in each class, `(classes,)`, and the means, `(classes, features)`."""
    sizes = moments.sizes[target][:-1]
    return sizes, moments.cross[target].T[:-1] / sizes[:, None]
