"""Differences between two scorers on the same cases, with the patient as the unit.

The variance of a difference is the sum of each patient's squared influence on it. For an AUC, and
one case to a patient, that is DeLong's.

That takes patients to be independent, which they are not when each trains the others' models. The
variance can then be up to twice as large, and in simulations was 1.3 to 1.5 times.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from pydantic import field_validator

from corneafed.common.arrays import Floats
from corneafed.data.cases import Target
from corneafed.evaluation.classification import EvalSlice, Tabulate
from corneafed.evaluation.ensemble import DerivedOutputs, outputs_of
from corneafed.evaluation.metrics import Metric, MetricTables, Z, compute_metrics
from corneafed.evaluation.predictions import eval_mask
from corneafed.evaluation.results import Estimate
from corneafed.federation.contributions import Contributions, Rows, Tally, by_patient
from corneafed.federation.query import Aggregator, Query, Statistic
from corneafed.federation.site_context import SiteContext

K = TypeVar("K")

_CROSS_VALIDATED = 1.5  # the factor on the variance

Differences = tuple[Estimate | None, ...]
"""Of the two figures of a `Scorecard`."""


class Alongside(DerivedOutputs):
    """The ensemble's predictions, for the cases that `other` answers too."""

    kind = "alongside"

    other: DerivedOutputs

    @field_validator("other")
    @classmethod
    def _has_no_limit(cls, other: DerivedOutputs) -> DerivedOutputs:
        if other.most_bins:  # or this would give a subgroup's scores in finer bins than it may have
            raise ValueError("those scores cannot be paired")
        return other

    def outputs(self, site: SiteContext, target: str) -> Floats:
        answered = ~np.isnan(self.other.outputs(site, target))
        return np.where(answered, outputs_of(self.by_fold, site, target), np.nan)


class PairedInfluence(Statistic[Differences]):
    """Sums what the differences in balanced accuracy and AUC need: the first less the second."""

    kind = "paired_influence"
    wide = True

    views: tuple[EvalSlice, EvalSlice]  # of the same cases
    tables: tuple[MetricTables, MetricTables]

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        influences = []
        for view, tables in zip(self.views, self.tables, strict=True):
            patients, truth, predicted, bins = view.cells(site)
            scored_class = np.arange(len(view.classes))
            by_case = [
                metric.by_confusion[0, truth, predicted]
                + metric.by_histograms[0, scored_class, truth[:, None], bins].sum(axis=-1)
                for metric in _figures(tables)
            ]
            influences.append(np.nan_to_num(np.column_stack(by_case)))
        distinct, influence = by_patient(patients, influences[0] - influences[1])
        by_class = Tally(patients, (truth,), (len(scored_class),)).once_per_patient()
        return [by_class, Rows(distinct, _inflation(site) * influence**2)]

    def read(self, totals: Sequence[Floats]) -> Differences:
        patients, variances = totals[0][totals[0] > 0.5], totals[1]
        if len(patients) < 2:
            return None, None
        # Where the two agree on a small class, its cases show no variance, yet some exists.
        one_more = ((patients * len(patients)) ** -2.0).sum()
        first, second = map(_figures, self.tables)
        return tuple(
            _estimate(a.value[0] - b.value[0], variance)
            for a, b, variance in zip(first, second, np.add(variances, [one_more, 0]), strict=True)
        )


class PairedErrors(Statistic[Differences]):
    """Sums what the differences in MAE and RMSE need: `scorer`'s less the ensemble's."""

    kind = "paired_errors"
    wide = True

    target: str
    scorer: DerivedOutputs

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        estimates = np.hstack([outputs_of(each, site, self.target) for each in _pair(self.scorer)])
        cases = eval_mask(site, self.target, estimates, site.folding.scored)
        errors = np.abs(estimates - site.values(self.target)[:, None])[cases]
        by_case = np.column_stack([np.ones(len(errors)), errors, errors**2])
        patients, sums = by_patient(site.patients[cases], by_case)
        products = _inflation(site) * sums[:, :, None] * sums[:, None, :]
        return [Rows(patients, sums), Rows(patients, products)]

    def read(self, totals: Sequence[Floats]) -> Differences:
        (cases, *sums), products = totals
        if cases < 2:
            return None, None
        mae, rmse = np.divide(sums[:2], cases), np.divide(sums[2:], cases) ** 0.5
        per_square = 0.5 / np.maximum(rmse, 1e-9)
        gradients = np.array(
            [
                [mae[1] - mae[0], 1, -1, 0, 0],
                [(rmse[1] - rmse[0]) / 2, 0, 0, per_square[0], -per_square[1]],
            ]
        )
        variances = (gradients @ products @ gradients.T).diagonal() / cases**2
        return _estimate(mae[0] - mae[1], variances[0]), _estimate(rmse[0] - rmse[1], variances[1])


def paired_differences(
    aggregator: Aggregator, scorers: Mapping[K, tuple[Target, DerivedOutputs]]
) -> dict[K, Differences]:
    """Each scorer's figures less those of the ensemble that it is derived from.

    A scorer may answer only cases that the ensemble does.
    """
    views = {
        key: [
            EvalSlice(target=t.name, scorer=each, classes=(*t.classes,)) for each in _pair(scorer)
        ]
        for key, (t, scorer) in scorers.items()
        if not t.numeric
    }
    tables = aggregator.sum_many(
        {(key, n): Tabulate(view=view) for key in views for n, view in enumerate(views[key])}
    )
    queries: dict[K, Query[Any]] = {
        key: PairedErrors(target=target.name, scorer=scorer)
        if target.numeric
        else PairedInfluence(views=views[key], tables=(tables[key, 0], tables[key, 1]))
        for key, (target, scorer) in scorers.items()
    }
    return aggregator.sum_many(queries)


def _pair(scorer: DerivedOutputs) -> tuple[DerivedOutputs, Alongside]:
    return scorer, Alongside(by_fold=scorer.by_fold, other=scorer)


def _inflation(site: SiteContext) -> float:
    return 1 if site.folding.holds_out else _CROSS_VALIDATED


def _figures(tables: MetricTables) -> tuple[Metric, Metric]:
    metrics = compute_metrics(tables)
    return metrics["macro_sensitivity"], metrics["macro_auc"]


def _estimate(value: float, variance: float) -> Estimate:
    half = Z * max(variance, 0) ** 0.5
    return Estimate(value=value, low=value - half, high=value + half)
