from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corneafed.common.resources import Resources
from corneafed.data.cases import Target
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.classification import METRICS, PRIOR_ONLY
from corneafed.evaluation.dp_figures import private_performance
from corneafed.evaluation.dp_metrics import evaluate_with_dp, noisy_flow
from corneafed.evaluation.dp_tables import NoisyTables
from corneafed.evaluation.ensemble import Ensemble
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.interfaces import FitContext
from corneafed.evaluation.metrics import MetricTables, coarse_bin_of, compute_metrics
from corneafed.evaluation.predictions import softmax
from corneafed.evaluation.regression import SumErrors
from corneafed.evaluation.results import Rates
from corneafed.federation.minimum.coordinator import CellCounts
from corneafed.federation.minimum.site import COUNTS
from corneafed.federation.site_context import PATIENTS

SHARES = (0.4, 0.25, 0.35)


def tables(rng, sizes, *, signal=1.3, bins=5):
    size, truth = len(sizes), np.repeat(np.arange(len(sizes)), sizes)
    logits = rng.normal(size=(len(truth), size)) + signal * np.eye(size)[truth]
    probabilities = softmax(0.6 * logits)
    confusion, histograms = np.zeros((size, size)), np.zeros((size, size, bins))
    np.add.at(confusion, (truth, probabilities.argmax(axis=1)), 1)
    np.add.at(histograms, (np.arange(size), truth[:, None], coarse_bin_of(probabilities, bins)), 1)
    return MetricTables(confusion=confusion, histograms=histograms)


def noisy(rng, exact, deviation):
    cells = MetricTables(**{name: rng.normal(each, deviation) for name, each in exact})
    sizes = exact.confusion.sum(axis=1)
    release = NoisyTables(cells, deviation, mirrored=len(sizes) == 2)
    classes, expected = tuple("abc"[: len(sizes)]), rng.normal(sizes, deviation)
    return private_performance(release, release.confusion(), classes, expected=expected, minimum=10)


@pytest.mark.parametrize(("deviation", "widest"), [(0.1, 0.13), (15, 0.33)])
def test_intervals_cover_the_truth_through_the_noise(deviation, widest):
    rng = np.random.default_rng(0)
    many = rng.multinomial(100_000, SHARES)
    truth, binned = (compute_metrics(tables(rng, many, bins=bins)) for bins in (200, 5))
    results = [noisy(rng, tables(rng, rng.multinomial(400, SHARES)), deviation) for _ in range(50)]
    for field, name in (("auc", "macro_auc"), ("balanced_accuracy", "macro_sensitivity")):
        estimates, value = [getattr(each, field) for each in results], truth[name].value[0]
        assert np.mean([each.low <= value <= each.high for each in estimates]) >= 0.9
        mean = np.mean([each.value for each in estimates])
        assert mean == pytest.approx(binned[name].value[0], abs=0.035)
        assert np.mean([each.high - each.low for each in estimates]) < widest


def test_withholding_does_not_favour_high_or_low_figures():
    rng = np.random.default_rng(0)
    exact = tables(rng, [130, 130, 130])
    results = [noisy(rng, exact, 33) for _ in range(150)]
    shown = [each.balanced_accuracy.value for each in results if each.balanced_accuracy]
    assert 40 < len(shown) < 110
    every = [np.mean(np.diag(it.confusion) / np.sum(it.confusion, 1).clip(1)) for it in results]
    assert np.mean(shown) == pytest.approx(np.mean(every), abs=0.02)


def test_no_mean_is_given_without_one_of_its_classes():
    rng = np.random.default_rng(0)
    result = noisy(rng, tables(rng, [200, 4, 196]), 0.5)
    assert (result.by_class["b"].sensitivity, result.by_class["b"].auc) == (None, None)
    assert (result.balanced_accuracy, result.auc) == (None, None)
    assert list(result.roc) == ["a", "c"]
    assert "fewer than 10 patients" in result.withheld
    assert sum(result.confusion[1]) > 0
    assert result.accuracy.value > 0.6


def test_nothing_is_shown_where_noise_could_explain_every_count():
    rng = np.random.default_rng(0)
    result = noisy(rng, tables(rng, [12, 8, 10]), 100)
    assert (result.auc, result.accuracy, result.floor) == (None, None, None)


@pytest.mark.parametrize("sizes", [[50, 30], [50, 30, 20]])
@pytest.mark.parametrize("bins", [5, 8])
def test_counts_with_no_noise_are_left_as_they_are(sizes, bins):
    exact = tables(np.random.default_rng(0), sizes, bins=bins)
    release = NoisyTables(exact, 0, mirrored=len(sizes) == 2)
    found = release.consistent(release.confusion())
    np.testing.assert_array_equal(found.confusion, exact.confusion)
    np.testing.assert_array_equal(found.histograms, exact.histograms)


class NoisySums:
    """Answers a private evaluation with the noisy sums of made-up patients."""

    def __init__(self, rng, sizes, context):
        self.rng, self.sizes, self.context = rng, sizes, context

    def sum(self, query):
        if isinstance(query, SumErrors):
            totals = [sum(self.sizes) * np.array([1, 0.1, 0.02, 0.5, 0.3])]
        else:
            whole = len(query.view.classes) == len(self.sizes)
            sizes = self.sizes if whole else [sum(self.sizes[:-1]), self.sizes[-1]]
            exact = tables(self.rng, sizes, signal=self.rng.uniform(0, 6), bins=query.view.bins)
            totals = [exact.confusion, exact.histograms]
        return query.read([self.rng.normal(each, self.context.deviation(query)) for each in totals])


def assert_follows_from_its_counts(found):
    confusion = np.array(found.confusion)
    assert confusion.min() >= 0
    assert found.cases == found.patients == confusion.sum()
    assert found.noise > 0
    with np.errstate(all="ignore"):
        hits, actual, called = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
        recalls, others = hits / actual, found.cases - actual
        pairs = [
            (found.accuracy, hits.sum() / confusion.sum()),
            (found.balanced_accuracy, recalls.mean()),
        ]
        for k, rates in enumerate(found.by_class.values()):
            pairs += [(rates.sensitivity, recalls[k]), (rates.precision, hits[k] / called[k])]
            pairs += [(rates.specificity, 1 - (called[k] - hits[k]) / others[k])]
    for estimate, value in pairs:
        assert estimate.value == pytest.approx(value) if estimate else found.withheld
    for rates in (found, *found.by_class.values()):
        for it in filter(None, (getattr(rates, name) for name in Rates.model_fields)):
            assert 0 <= it.low <= it.value <= it.high <= 1


@settings(max_examples=40, deadline=None)
@given(
    sizes=st.lists(st.integers(0, 400), min_size=2, max_size=5),
    noise=st.sampled_from([0.01, 1, 5, 20, 500]),
    numeric=st.booleans(),
    own_threshold=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_every_private_figure_follows_from_one_table_of_possible_counts(
    sizes, noise, numeric, own_threshold, seed
):
    rng, classes = np.random.default_rng(seed), dict.fromkeys("abcde"[: len(sizes)], "")
    target = Target(name="t", classes=classes, edges=range(len(sizes) + 1) if numeric else ())
    counts = {"t": np.rint(rng.normal([[*sizes, 0]], noise)).clip(1).astype(int)}
    cell_counts = CellCounts((target,), (PATIENTS,), counts, {}, (), 10)
    context = FitContext(cell_counts, FoldScheme(), Resources.default(), 0)
    context = replace(context, noise=dict.fromkeys((COUNTS, METRICS, PRIOR_ONLY), noise))
    ensembles = {"t": Ensemble.fixed(Fusion(members=("m",)), ["m"])}
    thresholds = {"t": 0.7} if own_threshold else {}
    sums = NoisySums(rng, sizes, context)
    result = evaluate_with_dp(sums, context, ensembles, thresholds, ["t"])["t"]
    assert result.overall.patients <= noisy_flow(context).patients
    assert result.without_patients.patients == result.overall.patients
    if numeric:
        bands, decision, errors = result.ensemble.bands, result.ensemble.decision, result.overall
        assert errors.cases == bands.cases == decision.cases
        assert sum(bands.confusion[-1]) == sum(decision.confusion[1])
        assert own_threshold or bands.confusion[-1][-1] == decision.confusion[1][1]
        assert not errors.rmse or errors.mae.value <= errors.rmse.value + 1e-12
        performances = [bands, decision]
    else:
        performances = [result.ensemble, result.without_patients]
        assert len({tuple(map(sum, each.confusion)) for each in performances}) == 1
    for found in performances:
        assert_follows_from_its_counts(found)
    found = performances[1]
    if len(found.by_class) == 2 and found.auc and not (numeric and own_threshold):
        confusion = np.array(found.confusion)
        specificity, sensitivity = confusion.diagonal() / confusion.sum(axis=1)
        # The ROC curve passes through the decision, but for the bin that holds it.
        assert found.auc.value >= sensitivity * specificity - found.auc_bound - 1e-9
