"""Classification metrics as functions of counts that add across sites.

Every metric comes with its gradient with respect to those counts. A patient's influence on a metric
is the sum of that gradient over their cases. The sum of squared influences is the metric's
variance, whatever the correlation between one patient's eyes.
"""

from dataclasses import dataclass

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.common.spec import Spec

_LOGIT_RANGE = 8.0
Z = 1.959964  # 95% of a normal distribution


class MetricTables(Spec):
    """The counts of cases from which every classification metric is computed."""

    confusion: Floats  # `(true class, predicted class)`
    histograms: Floats  # `(scored class, true class, bin of the scored class's probability)`


@dataclass(frozen=True)
class Metric:
    """A metric and its gradients, with one value for each class or a single overall value."""

    value: Floats  # `(values,)`
    by_confusion: Floats  # the gradient, `(values, true class, predicted class)`
    by_histograms: Floats  # the gradient, `(values, scored class, true class, bins)`
    cases: Floats  # `(values,)`: the sample size, for an interval where the variance is zero

    def averaged(self) -> "Metric":
        """The macro average over the classes for which the metric is defined."""
        known = ~np.isnan(self.value)
        share = (known / known.sum() if known.any() else np.full(len(known), np.nan))[None]
        parts = self.value, self.by_confusion, self.by_histograms
        value, by_confusion, by_histograms = (
            np.tensordot(share, np.nan_to_num(p), 1) for p in parts
        )
        return Metric(value, by_confusion, by_histograms, self.cases.min(keepdims=True))


def bin_edges(bins: int) -> Floats:
    """The inner edges, `(bins - 1,)`. They are even in the logit: scores crowd near 0 and 1."""
    return 1 / (1 + np.exp(-np.linspace(-_LOGIT_RANGE, _LOGIT_RANGE, bins - 1)))


def bin_of(probabilities: Floats, bins: int) -> Ints:
    return np.searchsorted(bin_edges(bins), probabilities)


def coarse_bin_of(probabilities: Floats, bins: int) -> Ints:
    """Bin probabilities `(cases, classes)` into a few bins, with chance in the middle.

    With two classes the bins are even in the probability.
    """
    odds = np.arange(1, bins) / np.arange(bins - 1, 0, -1) / (probabilities.shape[1] - 1)
    return np.searchsorted(odds / (1 + odds), probabilities)


def compute_metrics(tables: MetricTables) -> dict[str, Metric]:
    """The one-against-rest metrics of each class, their `macro_*` averages, and accuracy."""
    size = len(tables.confusion)
    is_class = np.eye(size)
    actual = np.broadcast_to(is_class[:, :, None], (size,) * 3)
    predicted = np.broadcast_to(is_class[:, None, :], (size,) * 3)
    with np.errstate(invalid="ignore", divide="ignore"):
        by_class = {
            "sensitivity": _ratio(tables, actual * predicted, actual),
            "specificity": _ratio(tables, (1 - actual) * (1 - predicted), 1 - actual),
            "precision": _ratio(tables, actual * predicted, predicted),
            "f1": _ratio(tables, actual * predicted, (actual + predicted) / 2),
            "auc": _auc(tables),
        }
        accuracy = _ratio(tables, is_class[None], np.ones((1, size, size)))
    macro = {f"macro_{name}": metric.averaged() for name, metric in by_class.items()}
    return by_class | macro | {"accuracy": accuracy}


def one_against_rest(tables: MetricTables) -> tuple[Floats, Floats]:
    """Histograms `(classes, bins)` of each class's probability: in its own cases, in the rest."""
    positives = np.einsum("kkb->kb", tables.histograms)
    return positives, tables.histograms.sum(axis=1) - positives


def tied_pairs(tables: MetricTables) -> Floats:
    """For each class's AUC, the share of its pairs of cases that share a bin, `(classes,)`."""
    positives, negatives = one_against_rest(tables)
    pairs = positives.sum(axis=1) * negatives.sum(axis=1)
    return (positives * negatives).sum(axis=1) / np.maximum(pairs, 1)


def binning_bound(tables: MetricTables) -> float:
    """The most that binning can change any AUC: half the share of pairs that tie in a bin."""
    return float(tied_pairs(tables).max() / 2)


def wilson(value: float, variance: float, cases: float) -> tuple[float, float]:
    """Wilson's 95% interval for a proportion, at the sample size that `variance` implies.

    Where the variance implies none (it is zero, or the value is 0 or 1), `cases` is the size.
    """
    size = value * (1 - value) / variance if variance > 1e-12 and 0 < value < 1 else max(cases, 1)
    middle = (value + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * np.sqrt(value * (1 - value) / size + (Z / (2 * size)) ** 2) / (1 + Z**2 / size)
    return max(0.0, float(middle - half)), min(1.0, float(middle + half))


def _ratio(tables: MetricTables, numerator: Floats, denominator: Floats) -> Metric:
    """The ratio of two weighted sums of the confusion matrix."""
    cases = np.tensordot(denominator, tables.confusion)
    value = np.tensordot(numerator, tables.confusion) / cases
    gradient = (numerator - value[:, None, None] * denominator) / cases[:, None, None]
    return Metric(value, gradient, np.zeros((len(value), *tables.histograms.shape)), cases)


def _auc(tables: MetricTables) -> Metric:
    positives, negatives = one_against_rest(tables)
    n_positive, n_negative = (h.sum(axis=1, keepdims=True) for h in (positives, negatives))
    negatives_below = (negatives.cumsum(axis=1) - negatives / 2) / n_negative
    positives_above = 1 - (positives.cumsum(axis=1) - positives / 2) / n_positive
    value = (positives * negatives_below).sum(axis=1, keepdims=True) / n_positive
    size = len(value)
    gradient = np.zeros((size, *tables.histograms.shape))
    for k in range(size):
        gradient[k, k] = (positives_above[k] - value[k]) / n_negative[k]
        gradient[k, k, k] = (negatives_below[k] - value[k]) / n_positive[k]
    cases = np.minimum(n_positive, n_negative)[:, 0]
    return Metric(value[:, 0].round(14), np.zeros((size,) * 3), gradient, cases)
