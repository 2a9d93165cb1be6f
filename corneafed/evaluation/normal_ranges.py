"""The range of each measurement among the training cases of a target's first class."""

from collections.abc import Collection, Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.data.cases import Case, Target
from corneafed.evaluation.interfaces import FitContext
from corneafed.features.encoders import Encoder
from corneafed.federation.contributions import Contributions, Rows, powers
from corneafed.federation.query import Aggregator, Statistic
from corneafed.federation.site_context import SiteContext

Ranges = dict[str, tuple[float, float]]
"""By measurement: its mean, less and plus two standard deviations."""


class SumFirstClass(Statistic[Ranges]):
    """Counts, sums and squares of an encoder's measurements. It has no minimum or maximum."""

    kind = "sum_first_class"
    wide = True
    encoder: Encoder
    target: str

    def inputs(self) -> Collection[str]:
        return self.encoder.inputs()

    def once(self) -> str:
        return f"{self.kind} of {self.encoder!r}"

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        positions = np.flatnonzero(site.training & (site.classes(self.target) == 0))
        values = self.encoder.measured([site.cases[each] for each in positions], site.resources)
        return [Rows(site.patients[positions], each) for each in powers(values)]

    def read(self, totals: Sequence[Floats]) -> Ranges:
        ranges = {}
        for it, count, total, squares in zip(self.encoder.measurements(), *totals, strict=True):
            if count > 1.5:
                mean = total / count
                reach = 2 * np.sqrt(max(squares - total * mean, 0) / (count - 1))
                low = mean - reach if it.signed else max(mean - reach, 0)
                ranges[it.name] = float(f"{low:.3g}"), float(f"{mean + reach:.3g}")
        return ranges


def normal_ranges(
    aggregator: Aggregator, context: FitContext, encoders: Sequence[Encoder]
) -> Ranges:
    """For the first target. A private run pays nothing: it uses the task's synthetic cases."""
    target = context.targets[0]
    queries = [
        SumFirstClass(encoder=each, target=target.name)
        for each in encoders
        if each.measurements() and not target.numeric
    ]
    if context.noise:
        cases = _first_class(context.reference, target)
        found = [
            query.read(
                [p.sum(axis=0) for p in powers(query.encoder.measured(cases, context.resources))]
            )
            for query in queries
        ]
    else:
        found = list(aggregator.sum_many(dict(enumerate(queries))).values())
    return {name: limits for ranges in found for name, limits in ranges.items()}


def _first_class(cases: Sequence[Case], target: Target) -> list[Case]:
    return [case for case in cases if case.labels.get(target.name) == next(iter(target.classes))]
