import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn import metrics

from corneafed.data.cases import Target
from corneafed.evaluation.classification import EvalSlice, evaluate_slices
from corneafed.evaluation.predictions import PREDICTIONS, softmax
from corneafed.federation.minimum.coordinator import suppress_small_cells
from tests.support import CLASSES, TARGET, Federation, deal, make_cases

BINARY = Target(name="kind", classes={"a": "", "b": ""})


def performance(shares, target=TARGET, classes=None):
    """Evaluate a member whose probabilities are each case's numbers."""
    federation = Federation(shares, targets=(target,))
    suppress_small_cells(federation.aggregator, [target], [], minimum=1)
    for site in federation.sites():
        rows = [list(case.numbers.values()) for case in site.cases]
        site.state[PREDICTIONS].add("kind", "m", np.reshape(rows, (len(rows), len(target.classes))))
    view = EvalSlice(target="kind", scorer="m", classes=classes or tuple(target.classes))
    return evaluate_slices(federation.aggregator, {0: view})[0]


def scored(rng, count=150):
    truth = rng.permutation(np.arange(count) % 3)
    return softmax(rng.normal(size=(count, 3)) * 2 + 2 * np.eye(3)[truth]), truth


def test_the_global_auc_is_not_the_mean_of_the_sites():
    shares = [
        make_cases([[0.9, 0.1], [0.8, 0.2]], "ab"),
        make_cases([[0.2, 0.8], [0.1, 0.9]], "ab"),
    ]
    assert performance(shares, BINARY).auc.value == pytest.approx(0.75)


@given(st.integers(0, 2**32), st.integers(1, 5))
def test_metrics_equal_scikit_learn_on_the_pooled_scores(seed, sites):
    rng = np.random.default_rng(seed)
    probabilities, truth = scored(rng)
    result = performance(deal(make_cases(probabilities, np.array(CLASSES)[truth]), sites, rng))
    predicted = probabilities.argmax(axis=1)
    assert np.array_equal(result.confusion, metrics.confusion_matrix(truth, predicted))
    assert result.accuracy.value == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert result.balanced_accuracy.value == pytest.approx(
        metrics.balanced_accuracy_score(truth, predicted)
    )
    expected = metrics.precision_recall_fscore_support(truth, predicted, average="macro")[:3]
    assert (result.precision.value, result.sensitivity.value, result.f1.value) == pytest.approx(
        expected
    )
    specificity = metrics.recall_score(truth != 1, predicted != 1)
    assert result.by_class["b"].specificity.value == pytest.approx(specificity)
    exact = metrics.roc_auc_score(truth, probabilities, multi_class="ovr")
    assert abs(result.auc.value - exact) <= result.auc_bound < 0.005


def test_a_contrast_decides_between_its_two_classes_among_their_cases():
    probabilities, truth = scored(np.random.default_rng(0))
    result = performance([make_cases(probabilities, np.array(CLASSES)[truth])], classes=("a", "b"))
    odds = (probabilities[:, 1] / probabilities[:, 0])[truth < 2]
    assert result.cases == 100
    assert result.sensitivity.value == pytest.approx(np.mean(odds[truth[truth < 2] == 1] > 1))
    assert abs(result.auc.value - metrics.roc_auc_score(truth[truth < 2], odds)) <= result.auc_bound


def test_a_copied_eye_does_not_narrow_an_interval():
    probabilities, truth = scored(np.random.default_rng(0))
    cases = make_cases(probabilities, np.array(CLASSES)[truth])
    once, twice = performance([cases]), performance([cases * 2])
    assert (twice.cases, twice.patients) == (300, 150)
    for name in ("auc", "accuracy", "balanced_accuracy", "f1"):
        assert dict(getattr(twice, name)) == pytest.approx(dict(getattr(once, name)))


def test_a_perfect_score_still_has_an_interval():
    result = performance([make_cases([[0.9, 0.1], [0.1, 0.9]] * 10, "ab" * 10)], BINARY)
    assert (result.sensitivity.value, result.sensitivity.high) == pytest.approx((1, 1))
    assert result.sensitivity.low == pytest.approx(0.722, abs=0.001)  # Wilson's, for 10 of 10


def test_intervals_cover_the_truth_when_fellow_eyes_are_correlated():
    truths = {"auc": norm.cdf(1.5 / np.sqrt(2)), "balanced_accuracy": norm.cdf(0.75)}
    rng, covered = np.random.default_rng(0), []
    patients = np.arange(160) // 2
    for _ in range(300):
        ill = (rng.random(80) < 0.4)[patients]
        noise = 0.9 * rng.normal(size=80)[patients] + np.sqrt(0.19) * rng.normal(size=160)
        logits = np.column_stack([np.zeros(160), noise + np.where(ill, 0.75, -0.75)])
        result = performance(
            [make_cases(softmax(logits), np.where(ill, "b", "a"), patients)], BINARY
        )
        covered.append(
            [getattr(result, k).low <= v <= getattr(result, k).high for k, v in truths.items()]
        )
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)
