"""A private run's figures: their values, intervals that include the noise, and which to withhold.

Whether a figure is withheld depends on the numbers of patients and the size of the noise, never on
its value. Otherwise the figures that were shown would be the lucky ones.
"""

from dataclasses import replace

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.evaluation.classification import summarise
from corneafed.evaluation.dp_tables import NoisyTables
from corneafed.evaluation.metrics import (
    Metric,
    MetricTables,
    Z,
    compute_metrics,
    tied_pairs,
    wilson,
)
from corneafed.evaluation.regression import ErrorMeans, estimate_of
from corneafed.evaluation.results import Errors, Performance

# A figure is withheld if noise alone would widen its interval by more than this on each side. An
# error is a share of its scale, on which guessing the middle is wrong by about 0.25.
_WIDEST_RATE, _WIDEST_ERROR = 0.25, 0.1
_TYPICAL_ERROR = 0.1  # at which the noise in a mean square is turned into that in its root
# That is judged by the run's first counts, whose noise is independent of the figure's. The counts
# that come with the figure may make it this much wider, before they overrule those.
_LEEWAY = 2.0

_WHY = (
    "Figures are withheld where the privacy noise swamps them, or where they rest on fewer than "
    "{minimum} patients. More patients or a larger ε would show more."
)


def private_performance(
    noisy: NoisyTables,
    confusion: Floats,
    classes: tuple[str, ...],
    *,
    expected: Floats,
    minimum: int,
) -> Performance:
    """The figures of a release, all from `confusion` and the histograms that agree with it.

    `expected` is each class's size by an earlier release, `(classes,)`.
    """
    tables = noisy.consistent(confusion)
    # Bins in which a share t of the pairs tie keep about 1 − t² of an AUC's distance from 0.5. They
    # keep less where the scores crowd into a few, which the interval allows for.
    ties = tied_pairs(tables)
    metrics = _unbinned(compute_metrics(tables), 1 - ties**2)
    farthest = _unbinned(compute_metrics(noisy.unbiased()), 1 - ties**1.25)
    shown = _shown(noisy, expected, confusion.sum(axis=1), minimum)
    estimates = {}
    for name, metric in metrics.items():
        # A mean is over every class, or it is not given.
        finite = np.isfinite(metrics[name.removeprefix("macro_")].value)
        defined = finite.all() if name.startswith("macro_") else finite
        intervals = _intervals(metric, farthest[name].value, noisy, tables)
        estimates[name] = [
            estimate_of(interval) if show else None
            for interval, show in zip(intervals, shown[name] & defined, strict=True)
        ]
    summary = summarise(tables, classes, estimates, patients=confusion.sum())
    ranked = [name for name, rates in summary.by_class.items() if rates.auc]
    complete = all(all(each) for each in estimates.values())
    return summary.model_copy(
        update={
            "floor": summary.floor if summary.accuracy else None,
            "roc": {name: summary.roc[name] for name in ranked},
            "precision_recall": {name: summary.precision_recall[name] for name in ranked},
            "noise": noisy.deviation,
            "withheld": "" if complete else _WHY.format(minimum=minimum),
        }
    )


def private_errors(
    means: ErrorMeans, deviation: float, span: float, *, expected: float, minimum: int
) -> Errors:
    """MAE and RMSE, from means of errors within ±1 whose sums had noise of this deviation."""
    cases = max(means.cases, 1)
    widest = Z * deviation / min(expected, _LEEWAY * cases) if cases >= minimum else np.inf
    # Such errors have MAE² ≤ MSE ≤ MAE.
    absolute = max(means.absolute, (means.absolute + means.squared) / 2)
    squared = np.clip(means.squared, absolute**2, absolute)
    # The most that the mean square may be bounds the variance of |error| and of error².
    noise = deviation / cases * np.hypot(1, absolute)
    half = Z * np.sqrt(noise**2 + min(squared + noise, 1) / cases)
    around = np.array([-half, 0, half])
    mae, rmse = (absolute + around).clip(0, 1), (squared + around).clip(0, 1) ** 0.5
    rmse[0] = max(rmse[0], mae[0])
    complete = widest / (2 * _TYPICAL_ERROR) <= _WIDEST_ERROR
    return Errors(
        cases=round(means.cases),
        patients=round(means.cases),
        mae=estimate_of(span * mae) if widest <= _WIDEST_ERROR else None,
        rmse=estimate_of(span * rmse) if complete else None,
        r2=None,
        floor_mae=None,
        floor_rmse=None,
        noise=deviation,
        withheld="A private run gives no R²." if complete else _WHY.format(minimum=minimum),
    )


def _shown(noisy: NoisyTables, expected: Floats, sizes: Floats, minimum: int) -> dict[str, Bools]:
    """By metric, which of its values to show. The noise is that of a model that guesses."""
    before, found = (compute_metrics(noisy.at_chance(each)) for each in (expected, sizes))
    return {
        name: (Z * noisy.noise_of(before[name]) <= _WIDEST_RATE)
        & (Z * noisy.noise_of(metric) <= _LEEWAY * _WIDEST_RATE)
        & (metric.cases.round() >= minimum)
        for name, metric in found.items()
    }


def _intervals(
    metric: Metric, farthest: Floats, noisy: NoisyTables, tables: MetricTables
) -> Floats:
    """(low, value, high) for each of a metric's values, `(values, 3)`."""
    values = np.nan_to_num(metric.value).clip(0, 1)
    variances = np.nan_to_num(_sampling_error(metric, tables)) ** 2
    sampling = np.array(list(map(wilson, values, variances, metric.cases))) - values[:, None]
    below, above = np.hypot(sampling.T, Z * np.nan_to_num(noisy.noise_of(metric)))
    # Non-negative counts and wide bins both move a figure toward chance, so its interval reaches
    # as far as that of the figure which was not moved.
    unmoved = np.where(np.isfinite(farthest), farthest, values)
    low, high = np.minimum(values, unmoved) - below, np.maximum(values, unmoved) + above
    return np.column_stack([low, values, high]).clip(0, 1)


def _sampling_error(metric: Metric, tables: MetricTables) -> Floats:
    """The standard error, taking one count per patient (as clipping about leaves).

    The parts are added linearly, because the histograms may be fully correlated.
    """
    in_confusion = np.sqrt((metric.by_confusion**2 * tables.confusion).sum(axis=(1, 2)))
    in_histograms = np.sqrt((metric.by_histograms**2 * tables.histograms).sum(axis=(2, 3)))
    return in_confusion + in_histograms.sum(axis=1)


def _unbinned(metrics: dict[str, Metric], kept: Floats) -> dict[str, Metric]:
    """Restore each AUC's distance from 0.5, of which the bins have `kept` a share, `(classes,)`."""
    binned, kept = metrics["auc"], np.maximum(kept, 1e-9)
    auc = replace(
        binned,
        value=0.5 + (binned.value - 0.5) / kept,
        by_histograms=binned.by_histograms / kept[:, None, None, None],
    )
    return metrics | {"auc": auc, "macro_auc": auc.averaged()}
