"""Pooled metrics of a numeric target, from summed errors.

Sites rescale the target to the range 0 to 1, so that no value that a case adds is beyond ±1.
"""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.common.spec import Spec
from corneafed.data.cases import Target
from corneafed.data.folds import FOLDS
from corneafed.evaluation.bands import BandSlice, CountSides, Threshold
from corneafed.evaluation.classification import METRICS, evaluate_slices, widened
from corneafed.evaluation.ensemble import Ensemble, Scorer, on_every_fold, outputs_of
from corneafed.evaluation.metrics import Z
from corneafed.evaluation.predictions import eval_mask
from corneafed.evaluation.results import (
    Errors,
    Estimate,
    NumberCandidate,
    NumberPerformance,
    NumberResult,
)
from corneafed.federation.contributions import Contributions, Rows, by_patient
from corneafed.federation.query import Aggregator, Bound, Statistic
from corneafed.federation.site_context import SiteContext

K = TypeVar("K")

_ROUNDING = 1e-9  # a mean square below this is zero
_MAX_LOG_HALF = 10.0  # a cap on an interval's half-width in logs; wider would say no more


class ErrorMeans(Spec):
    """Means over the scored cases, with the target rescaled to the range 0 to 1."""

    cases: float
    absolute: float  # the mean absolute error
    squared: float  # the mean squared error
    value: float  # the mean of the true values
    variance: float  # of the true values

    @property
    def unexplained(self) -> float:
        """1 − R²."""
        return self.squared / max(self.variance, _ROUNDING)


def _scored(site: SiteContext, target: str, scorer: Scorer) -> tuple[Ints, Floats, Floats]:
    """The patient, rescaled true value and error of each scored case, each `(cases,)`."""
    outputs, edges = outputs_of(scorer, site, target), site.targets[target].edges
    cases = eval_mask(site, target, outputs, site.folding.scored)
    values, estimates = (
        np.interp(each[cases], (edges[0], edges[-1]), (0, 1))
        for each in (site.values(target), outputs[:, 0])
    )
    return site.patients[cases], values, estimates - values


class SumErrors(Statistic[ErrorMeans]):
    """Sums the errors and true values of the scored cases."""

    kind = "sum_errors"

    target: str
    scorer: Scorer
    purpose: str = METRICS

    def bound(self) -> Bound:
        return Bound(self.purpose, 3**0.5)  # reached by a perfect estimate of the top value

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        patients, values, errors = _scored(site, self.target, self.scorer)
        columns = np.ones(len(values)), np.abs(errors), errors**2, values, values**2
        return [Rows(patients, np.column_stack(columns))]

    def read(self, totals: Sequence[Floats]) -> ErrorMeans:
        cases, *sums = totals[0].clip(min=0)
        absolute, squared, value, square = np.minimum(np.divide(sums, max(cases, 1)), 1)
        variance = max(square - value**2, 0)
        return ErrorMeans(
            cases=cases, absolute=absolute, squared=squared, value=value, variance=variance
        )


class ErrorInfluence(Statistic[Floats]):
    """Sums what the intervals of MAE, RMSE and R² need.

    The total is `(5,)`: the number of patients, the absolute error of always predicting the mean,
    and the patients' squared influences on the MAE, the MSE and 1 − R².
    """

    kind = "error_influence"
    wide = True

    target: str
    scorer: Scorer
    means: ErrorMeans

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        patients, values, errors = _scored(site, self.target, self.scorer)
        means, deviations = self.means, values - self.means.value
        by_case = (
            np.abs(errors) - means.absolute,
            errors**2 - means.squared,
            (errors**2 - means.unexplained * deviations**2) / max(means.unexplained, 1),
        )
        distinct, influence = by_patient(patients, np.column_stack(by_case))
        return [
            Rows(distinct, np.ones((len(distinct), 1))),
            Rows(patients, np.abs(deviations)[:, None]),
            Rows(distinct, influence**2),
        ]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return np.concatenate(totals).clip(min=0)


def evaluate_numbers(
    aggregator: Aggregator,
    targets: Sequence[Target],
    ensembles: Mapping[str, Ensemble],
    fixed: Mapping[str, float] = {},
) -> dict[str, NumberResult]:
    """Evaluate each numeric target. Its decision threshold is chosen unless it is in `fixed`."""
    return {t.name: _evaluate(aggregator, t, ensembles[t.name], fixed.get(t.name)) for t in targets}


def _evaluate(
    aggregator: Aggregator, target: Target, ensemble: Ensemble, fixed: float | None
) -> NumberResult:
    name, scorers = target.name, ensemble.scorers()
    if fixed is None:
        sides = aggregator.sum_many(
            {key: CountSides(target=name, scorer=s) for key, s in scorers.items()}
        )
        thresholds = {key: Threshold.of(target, counts) for key, counts in sides.items()}
    else:
        thresholds = dict.fromkeys(scorers, Threshold(fixed, (fixed,) * FOLDS))
    decisions = evaluate_slices(
        aggregator,
        {key: BandSlice.decision(target, s, thresholds[key].by_fold) for key, s in scorers.items()},
    )
    # The saved threshold may differ from the folds', and the intervals are about the saved model.
    saved = evaluate_slices(
        aggregator,
        {
            key: BandSlice.decision(target, scorers[key], (each.best,) * FOLDS)
            for key, each in thresholds.items()
            if set(each.by_fold) != {each.best}
        },
    )
    decisions |= {key: widened(decisions[key], each) for key, each in saved.items()}
    bands = evaluate_slices(
        aggregator, {key: BandSlice.bands(target, s) for key, s in scorers.items()}
    )
    errors = measure_errors(aggregator, target, scorers)
    performances = {
        key: NumberPerformance(
            errors=errors[key],
            bands=bands[key],
            threshold=thresholds[key].best,
            decision=decisions[key],
        )
        for key in scorers
    }
    candidate_errors = aggregator.sum_many(
        {each: SumErrors(target=name, scorer=on_every_fold(each)) for each in ensemble.candidates}
    )
    span = np.ptp(target.edges)
    return NumberResult(
        target=target,
        fusion=ensemble.best,
        ensemble=performances[None],
        members={member: performances[member] for member in ensemble.members},
        candidates=tuple(
            NumberCandidate(
                fusion=fusion, mae=span * means.absolute, rmse=span * means.squared**0.5
            )
            for fusion, means in candidate_errors.items()
            if means.cases >= 1
        ),
    )


def measure_errors(
    aggregator: Aggregator, target: Target, scorers: Mapping[K, Scorer]
) -> dict[K, Errors]:
    """MAE, RMSE and R² with intervals for each scorer, in two round trips."""
    means = aggregator.sum_many(
        {key: SumErrors(target=target.name, scorer=s) for key, s in scorers.items()}
    )
    influences = aggregator.sum_many(
        {
            key: ErrorInfluence(target=target.name, scorer=scorer, means=means[key])
            for key, scorer in scorers.items()
        }
    )
    span = float(np.ptp(target.edges))
    return {key: _errors(means[key], influences[key], span) for key in scorers}


def _errors(means: ErrorMeans, influences: Floats, span: float) -> Errors:
    patients, baseline_error, *squares = influences
    counts = {"cases": round(means.cases), "patients": round(patients)}
    if min(counts.values()) < 2:
        return Errors(**counts, mae=None, rmse=None, r2=None, floor_mae=None, floor_rmse=None)
    se_mae, se_mse, se_ratio = np.sqrt(np.array(squares) * patients / (patients - 1)) / means.cases
    mae = _on_log_scale(means.absolute, se_mae)
    rmse = np.sqrt(_on_log_scale(means.squared, se_mse))
    r2 = None
    if means.variance > _ROUNDING:
        ratio = means.unexplained
        r2 = estimate_of(1 - _on_log_scale(ratio, se_ratio * max(ratio, 1) / means.variance)[::-1])
    return Errors(
        **counts,
        mae=estimate_of(span * mae),
        rmse=estimate_of(span * rmse),
        r2=r2,
        floor_mae=span * baseline_error / means.cases,
        floor_rmse=span * means.variance**0.5,
    )


def _on_log_scale(value: float, standard_error: float) -> Floats:
    """The interval (low, value, high), symmetric in logs since errors are positive and skewed."""
    half = min(Z * standard_error / max(value, _ROUNDING), _MAX_LOG_HALF)
    return value * np.exp([-half, 0, half])


def estimate_of(interval: Floats) -> Estimate:
    """An `Estimate` from an array of (low, value, high)."""
    low, value, high = interval
    return Estimate(value=value, low=low, high=high)
