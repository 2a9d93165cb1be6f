"""Risks at a given prevalence, and how well they match the observed outcomes.

A model's probabilities treat the classes as equally common, which makes its decision balanced.
Bayes' rule turns them into risks for any other class mix.
"""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.evaluation.ensemble import DerivedOutputs, outputs_of
from corneafed.evaluation.metrics import MetricTables, bin_edges, one_against_rest, wilson
from corneafed.evaluation.results import Calibration, Estimate, Performance, Reliability
from corneafed.federation.contributions import Contributions, Tally
from corneafed.federation.query import Statistic
from corneafed.federation.site_context import SiteContext

_DECILES = 10


def risks(probabilities: Floats, prevalence: Sequence[float]) -> Floats:
    """Reweight balanced probabilities `(..., classes)` to risks at the given prevalence."""
    weights = probabilities * prevalence + np.finfo(float).tiny
    return weights / weights.sum(axis=-1, keepdims=True)


class CountPrevalence(Statistic[tuple[float, ...]]):
    """The share of each class among the training cases."""

    kind = "count_mix"

    target: str

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        cases = site.training & site.labelled(self.target)
        size = len(site.targets[self.target].classes)
        return [Tally(site.patients[cases], (site.classes(self.target)[cases],), (size,))]

    def read(self, totals: Sequence[Floats]) -> tuple[float, ...]:
        return tuple((totals[0] / totals[0].sum()).tolist())


class Risks(DerivedOutputs):
    """An ensemble's probabilities, converted to risks at `prevalence`."""

    kind = "risks"

    prevalence: tuple[float, ...]

    def outputs(self, site: SiteContext, target: str) -> Floats:
        return risks(outputs_of(self.by_fold, site, target), self.prevalence)


def bin_risks(tables: MetricTables) -> Floats:
    """The risk at the middle of each bin of the histograms: `(bins,)`."""
    edges = np.array([0, *bin_edges(tables.histograms.shape[-1]), 1])
    return (edges[:-1] + edges[1:]) / 2


def calibration(
    tables: MetricTables, scored: Performance, prevalence: Sequence[float], *, minimum: int
) -> Calibration:
    """Reliability curves and the Brier score, from the histograms of `Risks`.

    Each case is given the risk at the middle of its bin. Deciles of risk are merged until each
    point of a curve stands for about `minimum` patients or more.
    """
    risk = bin_risks(tables)
    positives, negatives = one_against_rest(tables)
    all_cases, patients_per_case = positives + negatives, scored.patients / scored.cases

    def point(size: float, expected: float, events: float) -> Reliability:
        low, high = wilson(events / size, 0, size * patients_per_case)
        observed = Estimate(value=events / size, low=low, high=high)
        return Reliability(cases=round(size), risk=expected / size, observed=observed)

    decile = np.eye(_DECILES)[(risk * _DECILES).astype(int)]
    by_decile = np.stack(
        [all_cases @ decile, all_cases * risk @ decile, positives @ decile], axis=-1
    )
    observed = positives.sum(axis=1) / scored.cases
    return Calibration(
        prevalence=dict(zip(scored.by_class, prevalence, strict=True)),
        overall={n: point(*r.sum(axis=0)) for n, r in zip(scored.by_class, by_decile, strict=True)},
        curves={
            name: tuple(point(*row) for row in _merged(rows, minimum / patients_per_case))
            for name, rows in zip(scored.by_class, by_decile, strict=True)
        },
        brier=(positives @ (1 - risk) ** 2 + negatives @ risk**2).sum() / scored.cases,
        brier_floor=1 - observed @ observed,
    )


def _merged(rows: Floats, fewest: float) -> list[Floats]:
    """Merge neighbouring rows until each has at least `fewest` cases (its first column)."""
    groups = list(rows)
    while len(groups) > 1 and (sizes := np.array(groups)[:, 0]).min() < fewest:
        small = int(sizes.argmin())
        neighbours = [each for each in (small - 1, small + 1) if 0 <= each < len(groups)]
        left = min(small, min(neighbours, key=sizes.__getitem__))
        groups[left : left + 2] = [groups[left] + groups[left + 1]]
    return groups
