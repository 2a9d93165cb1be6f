"""The candidate feature sets of a member, by selection method and number of features."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.common.spec import Spec
from corneafed.features.encoders import Encoder
from corneafed.features.scaler import Scaler
from corneafed.federation.query import Aggregator, Query
from corneafed.learners.closed_form.moments import Moments
from corneafed.learners.selection.ecfs import ecfs
from corneafed.learners.selection.fisher import fisher
from corneafed.learners.selection.ilfs import Ilfs
from corneafed.learners.selection.pca import covariance, principal_axes
from corneafed.learners.selection.profile import SumClassDistributions, class_means
from corneafed.learners.selection.relief import Relief

Method = Literal["pca", "ecfs", "ilfs", "fisher", "relief"]
ALL = "all"


class FeatureSelection(Spec):
    """Keeps some standardised features, or projects them, to a mean squared norm of 1."""

    columns: Ints  # (kept,)
    axes: Floats | None = None  # (kept, width), for PCA
    length: float  # the root mean squared norm before scaling

    def __call__(self, standardised: Floats) -> Floats:
        """Map `(cases, features)` to `(cases, width)`."""
        kept = standardised[:, self.columns]
        return (kept if self.axes is None else kept @ self.axes) / self.length

    @property
    def width(self) -> int:
        return len(self.columns) if self.axes is None else self.axes.shape[1]


Choices = dict[tuple[str, int], FeatureSelection]
"""Candidate feature sets, by method and number of features."""


@dataclass(frozen=True)
class Features:
    """The pooled statistics of one member's features, as the coordinator holds them."""

    encoder: Encoder
    scaler: Scaler
    moments: Moments

    @cached_property
    def variances(self) -> Floats:
        return np.maximum(np.diag(covariance(self.moments)), 0)

    @cached_property
    def components(self) -> tuple[Floats, Floats]:
        return principal_axes(self.moments)

    def best(self, merits: Floats, count: int) -> FeatureSelection:
        """The `count` features with the highest `merits`, `(features,)`."""
        # Rounding keeps ties from being broken by how the patients are split among sites.
        columns = np.sort(np.argsort(-merits.round(7), kind="stable")[:count])
        return FeatureSelection(columns=columns, length=_length(self.variances[columns]))

    def leading(self, count: int) -> FeatureSelection:
        """The first `count` principal components."""
        variances, axes = self.components
        return FeatureSelection(
            columns=np.arange(len(axes)), axes=axes[:, :count], length=_length(variances[:count])
        )


def select(
    aggregator: Aggregator,
    members: Mapping[str, Features],
    methods: Collection[Method],
    counts: Sequence[int],
) -> dict[tuple[str, str], Choices]:
    """The candidate feature sets, by member and target. One of them is always all features."""
    pairs = [(name, target) for name, each in members.items() for target in each.moments.cross]
    merits = _merits(aggregator, members, pairs, methods)
    choices = {}
    for name, target in pairs:
        features, width = members[name], len(members[name].variances)
        candidates: Choices = {(ALL, width): features.best(np.zeros(width), width)}
        for count in (count for count in counts if count < width):
            for method in methods:
                # With hardly more cases than axes, the axes would span the cases themselves.
                if method == "pca" and 2 * count <= features.moments.count:
                    candidates[method, count] = features.leading(count)
                elif (merit := merits.get((name, target, method))) is not None:
                    candidates[method, count] = features.best(merit, count)
        choices[name, target] = candidates
    return choices


def _merits(
    aggregator: Aggregator,
    members: Mapping[str, Features],
    pairs: Sequence[tuple[str, str]],
    methods: Collection[Method],
) -> dict[tuple[str, str, str], Floats | None]:
    """Each feature's merit, by member, target and method. It takes one exchange."""
    queries: dict[tuple[str, str, str], Query[Any]] = {}
    for name, target in pairs:
        features = members[name]
        fields = {"encoder": features.encoder, "scaler": features.scaler, "target": target}
        if "fisher" in methods or "ecfs" in methods:
            queries[name, target, "distributions"] = SumClassDistributions(**fields)
        if "ilfs" in methods:
            means = class_means(features.moments, target)[1]
            queries[name, target, "ilfs"] = Ilfs(**fields, means=means)
        if "relief" in methods:
            queries[name, target, "relief"] = Relief(**fields)
    merits = aggregator.sum_many(queries)
    for name, target in pairs:
        if distributions := merits.pop((name, target, "distributions"), None):
            features = members[name]
            ratios = fisher(*class_means(features.moments, target), distributions.squares)
            stds = features.scaler.spread * np.sqrt(features.variances)
            merits[name, target, "fisher"] = ratios
            merits[name, target, "ecfs"] = ecfs(ratios, distributions.histograms, stds)
    return merits


def _length(variances: Floats) -> float:
    return float(np.sqrt(max(variances.sum(), 1)))
