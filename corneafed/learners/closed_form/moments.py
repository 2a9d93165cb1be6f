"""The sums from which a linear head is solved: one Gram matrix and one set of class sums."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.common.spec import Spec
from corneafed.features.encoders import Encoder, ExtractFeatures
from corneafed.features.joined import merge_overlapping, parts_of
from corneafed.features.scaler import Scaler
from corneafed.federation.contributions import Contributions, Gram, Products, Rows
from corneafed.federation.query import Aggregator, Statistic
from corneafed.federation.site_context import SiteContext


class Moments(Spec):
    """Of standard scores z. For each target, u is a case's row from `responses`."""

    triangle: Floats  # the upper triangle of Σ z zᵀ
    count: float
    total: Floats  # Σ z
    cross: dict[str, Floats]  # Σ z uᵀ
    sizes: dict[str, Floats]  # Σ u

    def select(self, columns: Ints, factors: Floats | float = 1.0) -> "Moments":
        """The moments of some of the features, times `factors`. Nothing more leaves a site."""
        times = np.broadcast_to(factors, len(columns))
        square = Gram.square(self.triangle)[np.ix_(columns, columns)] * np.outer(times, times)
        return Moments(
            triangle=Gram.triangle(square),
            count=self.count,
            total=self.total[columns] * times,
            cross={t: cross[columns] * times[:, None] for t, cross in self.cross.items()},
            sizes=self.sizes,
        )


def responses(site: SiteContext, target: str) -> Floats:
    """A numeric target's value; otherwise 1 under the case's class, "unlabelled" being the last."""
    if site.targets[target].numeric:
        return site.values(target)[:, None]
    return np.eye(len(site.targets[target].classes) + 1)[site.classes(target)]


def standardised_features(
    site: SiteContext, encoder: Encoder, scaler: Scaler
) -> tuple[Ints, Floats]:
    """The training cases that have this encoder's inputs, and their standard scores."""
    present, standardised = scaler(encoder.at(site)[site.training])
    return np.flatnonzero(site.training)[present], standardised


class SumForScaler(Statistic[Scaler]):
    kind = "scale"
    wide = True

    encoder: Encoder

    def inputs(self) -> Collection[str]:
        return self.encoder.inputs()

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        features = self.encoder.at(site)[site.training]
        patients, filled = site.patients[site.training], np.nan_to_num(features)
        known = (~np.isnan(features)).astype(float)
        return [Rows(patients, known), Rows(patients, filled), Rows(patients, filled**2)]

    def read(self, totals: Sequence[Floats]) -> Scaler:
        return Scaler.from_sums(*totals)


class SumMoments(Statistic[Moments]):
    """It has no setting that picks patients, so it cannot be asked by fold, site or subgroup."""

    kind = "moments"

    encoder: Encoder
    scaler: Scaler
    targets: tuple[str, ...]

    def inputs(self) -> Collection[str]:
        return self.encoder.counted()

    def once(self) -> str:
        return f"moments of {self.encoder!r}"

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        return self.contributions(site, *standardised_features(site, self.encoder, self.scaler))

    def contributions(
        self, site: SiteContext, cases: Ints, standardised: Floats
    ) -> Sequence[Contributions]:
        patients = site.patients[cases]
        contributions = [
            Gram(patients, standardised),
            Rows(patients, np.ones(len(cases))),
            Rows(patients, standardised),
        ]
        for target in self.targets:
            rows = responses(site, target)[cases]
            contributions += [Products(patients, standardised, rows), Rows(patients, rows)]
        return contributions

    def read(self, totals: Sequence[Floats]) -> Moments:
        triangle, count, total, *by_target = totals
        return Moments(
            triangle=triangle,
            count=float(count),
            total=total,
            cross=dict(zip(self.targets, by_target[0::2], strict=True)),
            sizes=dict(zip(self.targets, by_target[1::2], strict=True)),
        )


class CountCases(Statistic[tuple[float, dict[str, Floats]]]):
    """The `count` and `sizes` of one part of a whole.

    A case that lacks the part adds zeros to its other moments, so only these two differ.
    """

    kind = "count_cases"

    encoder: Encoder
    scaler: Scaler
    targets: tuple[str, ...]

    def inputs(self) -> Collection[str]:
        return self.encoder.inputs()

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        cases, _ = standardised_features(site, self.encoder, self.scaler)
        rows = [np.ones(len(cases)), *(responses(site, target)[cases] for target in self.targets)]
        return [Rows(site.patients[cases], each) for each in rows]

    def read(self, totals: Sequence[Floats]) -> tuple[float, dict[str, Floats]]:
        return float(totals[0]), dict(zip(self.targets, totals[1:], strict=True))


def pool_moments(
    aggregator: Aggregator, encoders: Mapping[str, Encoder], targets: Mapping[str, tuple[str, ...]]
) -> dict[str, tuple[Scaler, Moments]]:
    """Each member's scaler and moments. No feature enters more than one Gram matrix."""
    parts = parts_of(*encoders.values())
    aggregator.notify(ExtractFeatures(encoders=tuple(parts)))
    scalers = aggregator.sum_many(
        {number: SumForScaler(encoder=part) for number, part in enumerate(parts)}
    )

    def numbers(encoder: Encoder) -> list[int]:
        return [parts.index(part) for part in parts_of(encoder)]

    def scaler_of(encoder: Encoder) -> Scaler:
        return Scaler.side_by_side([scalers[number] for number in numbers(encoder)])

    sums, counts = {}, {}
    home: dict[str, int] = {}  # for each member, which of `sums` holds it
    for position, whole in enumerate(merge_overlapping(encoders.values())):
        inside = [name for name, e in encoders.items() if numbers(e)[0] in numbers(whole)]
        wanted = tuple(dict.fromkeys(target for name in inside for target in targets[name]))
        sums[position] = SumMoments(encoder=whole, scaler=scaler_of(whole), targets=wanted)
        home |= dict.fromkeys(inside, position)
    for name, encoder in encoders.items():
        if encoder != sums[home[name]].encoder or targets[name] != sums[home[name]].targets:
            counts[name] = CountCases(
                encoder=encoder, scaler=scaler_of(encoder), targets=targets[name]
            )
    summed, counted = aggregator.sum_many(sums), aggregator.sum_many(counts)

    pooled = {}
    for name, encoder in encoders.items():
        query, scaler, moments = sums[home[name]], scaler_of(encoder), summed[home[name]]
        if name in counted:
            owners = np.concatenate([[n] * len(scalers[n].mean) for n in numbers(query.encoder)])
            columns = np.concatenate([np.flatnonzero(owners == n) for n in numbers(encoder)])
            moments = moments.select(columns, query.scaler.spread[columns] / scaler.spread)
            count, sizes = counted[name]
            cross = {target: moments.cross[target] for target in sizes}
            moments = moments.model_copy(update={"count": count, "cross": cross, "sizes": sizes})
        pooled[name] = scaler, moments
    return pooled
