import numpy as np
import pytest

from corneafed.evaluation import dp_metrics
from corneafed.evaluation.metrics import MetricTables, coarse_bin_of, compute_metrics
from corneafed.evaluation.predictions import softmax

CLASSES = ("a", "b", "c")


def tables(rng, patients, shares=(0.4, 0.25, 0.35)):
    truth = rng.choice(3, patients, p=shares)
    probabilities = softmax(0.6 * (rng.normal(size=(patients, 3)) + 1.3 * np.eye(3)[truth]))
    confusion, histograms = np.zeros((3, 3)), np.zeros((3, 3, 5))
    np.add.at(confusion, (truth, probabilities.argmax(axis=1)), 1)
    np.add.at(histograms, (np.arange(3), truth[:, None], coarse_bin_of(probabilities, 5)), 1)
    return MetricTables(confusion=confusion, histograms=histograms)


def noisy(rng, exact, deviation):
    cells = {name: rng.normal(each, deviation) for name, each in exact}
    return dp_metrics.performance(MetricTables(**cells), CLASSES, deviation=deviation, minimum=10)


@pytest.mark.parametrize(("deviation", "widest"), [(0.1, 0.13), (15, 0.33)])
def test_intervals_cover_the_truth_through_the_noise(monkeypatch, deviation, widest):
    monkeypatch.setattr(dp_metrics, "_REDRAWS", 40)
    rng = np.random.default_rng(0)
    truth = compute_metrics(tables(rng, 200_000))
    results = [noisy(rng, tables(rng, 400), deviation) for _ in range(50)]
    for field, name in (("auc", "macro_auc"), ("balanced_accuracy", "macro_sensitivity")):
        estimates, value = [getattr(each, field) for each in results], truth[name].value[0]
        assert np.mean([each.low <= value <= each.high for each in estimates]) >= 0.88
        assert np.mean([each.value for each in estimates]) == pytest.approx(value, abs=0.035)
        assert np.mean([each.high - each.low for each in estimates]) < widest


def test_a_class_with_too_few_by_its_noisy_count_is_withheld():
    rng = np.random.default_rng(0)
    result = noisy(rng, tables(rng, 400, shares=(0.5, 0.01, 0.49)), 0.5)
    assert (result.by_class["b"].sensitivity, result.by_class["b"].auc) == (None, None)
    assert result.confusion[1] == (0, 0, 0)
    assert result.auc.value > 0.7


def test_nothing_is_shown_where_noise_could_explain_every_count():
    rng = np.random.default_rng(0)
    result = noisy(rng, tables(rng, 30), 100)
    assert (result.auc, result.accuracy) == (None, None)
