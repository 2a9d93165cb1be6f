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
from corneafed.federation.query_plan import ANY, QueryPlan
from corneafed.federation.site_context import SiteContext


class Moments(Spec):
    """Sums over cases of the standardised features z and each target's `responses` u."""

    triangle: Floats  # (features * (features + 1) / 2,): the upper triangle of Σ z zᵀ
    count: float  # of cases
    total: Floats  # (features,): Σ z
    cross: dict[str, Floats]  # by target, (features, responses): Σ z uᵀ
    sizes: dict[str, Floats]  # by target, (responses,): Σ u
    widths: tuple[int, ...] = ()  # the number of features of each part, from `pool_moments`

    def select(self, columns: Ints, factors: Floats | float = 1.0) -> "Moments":
        """The moments of the features at `columns`, each multiplied by its factor.

        They are derived from these sums, so nothing more leaves a site.
        """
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
    """The regression responses of every case at the site, `(cases, responses)`.

    A numeric target has one column, its value. Classes are one-hot, with a last column for
    "unlabelled".
    """
    if site.targets[target].numeric:
        return site.values(target)[:, None]
    return np.eye(len(site.targets[target].classes) + 1)[site.classes(target)]


def standardised_features(
    site: SiteContext, encoder: Encoder, scaler: Scaler
) -> tuple[Ints, Floats]:
    """The training cases that have the encoder's inputs.

    Returns their positions at the site, `(cases,)`, and their standardised features,
    `(cases, features)`.
    """
    present, standardised = scaler(encoder.at(site)[site.training])
    return np.flatnonzero(site.training)[present], standardised


class SumForScaler(Statistic[Scaler]):
    """Sums each feature's count, value and square, to give the pooled mean and std, rounded."""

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
        return Scaler.from_sums(*totals, coarse=True)


class SumMoments(Statistic[Moments]):
    """Sums an encoder's `Moments` over the training cases.

    No field selects patients, so the sums cannot be requested by fold, site or subgroup.
    """

    kind = "moments"

    encoder: Encoder
    scaler: Scaler
    targets: tuple[str, ...]

    def inputs(self) -> Collection[str]:
        return self.encoder.counted()

    def once_keys(self) -> Collection[str]:
        return [f"moments of {part!r}" for part in parts_of(self.encoder)]

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        return self.contributions(site, *standardised_features(site, self.encoder, self.scaler))

    def contributions(
        self, site: SiteContext, cases: Ints, standardised: Floats
    ) -> Sequence[Contributions]:
        """The contributions of the cases at these positions, from `(cases, features)`."""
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
    """Sums `Moments.count` and `Moments.sizes` for a member that shares a larger Gram matrix.

    A case that lacks the member's inputs adds zeros to its other moments, so only these two differ
    from those of the larger matrix.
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


def moments_plan(encoders: Collection[Encoder]) -> QueryPlan:
    """What `pool_moments` may send for these members."""
    limits: dict[type[Spec], float] = {
        ExtractFeatures: ANY,
        SumForScaler: len(parts_of(*encoders)),
        SumMoments: len(encoders),
        CountCases: len(encoders),
    }
    return QueryPlan(limits, members=tuple(encoders))


def pool_moments(
    aggregator: Aggregator, encoders: Mapping[str, Encoder], targets: Mapping[str, tuple[str, ...]]
) -> dict[str, tuple[Scaler, Moments]]:
    """Each member's scaler and moments. No feature enters more than one Gram matrix."""
    parts = parts_of(*encoders.values())
    aggregator.notify(ExtractFeatures(encoders=tuple(parts)))
    scalers = aggregator.sum_many(
        {number: SumForScaler(encoder=part) for number, part in enumerate(parts)}
    )

    def part_indices(encoder: Encoder) -> list[int]:
        return [parts.index(part) for part in parts_of(encoder)]

    def scaler_of(encoder: Encoder) -> Scaler:
        return Scaler.side_by_side([scalers[number] for number in part_indices(encoder)])

    sums, counts = {}, {}
    query_of: dict[str, int] = {}  # by member: its key in `sums`
    for position, merged in enumerate(merge_overlapping(encoders.values())):
        indices = part_indices(merged)
        names = [name for name, e in encoders.items() if part_indices(e)[0] in indices]
        wanted = tuple(dict.fromkeys(target for name in names for target in targets[name]))
        sums[position] = SumMoments(encoder=merged, scaler=scaler_of(merged), targets=wanted)
        query_of |= dict.fromkeys(names, position)
    for name, encoder in encoders.items():
        if encoder != sums[query_of[name]].encoder or targets[name] != sums[query_of[name]].targets:
            counts[name] = CountCases(
                encoder=encoder, scaler=scaler_of(encoder), targets=targets[name]
            )
    summed, counted = aggregator.sum_many(sums), aggregator.sum_many(counts)

    pooled = {}
    for name, encoder in encoders.items():
        query, scaler, moments = sums[query_of[name]], scaler_of(encoder), summed[query_of[name]]
        if name in counted:
            owners = np.concatenate(
                [[n] * len(scalers[n].mean) for n in part_indices(query.encoder)]
            )
            columns = np.concatenate([np.flatnonzero(owners == n) for n in part_indices(encoder)])
            moments = moments.select(columns, query.scaler.spread[columns] / scaler.spread)
            count, sizes = counted[name]
            cross = {target: moments.cross[target] for target in sizes}
            moments = moments.model_copy(update={"count": count, "cross": cross, "sizes": sizes})
        widths = tuple(len(scalers[n].mean) for n in part_indices(encoder))
        pooled[name] = scaler, moments.model_copy(update={"widths": widths})
    return pooled
