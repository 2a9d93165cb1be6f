import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.feature_selection import f_classif
from sklearn.metrics import mutual_info_score

from corneafed.federation.messages import RefusedError
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.learners.closed_form.moments import pool_moments
from corneafed.learners.selection.choices import Features, select
from corneafed.learners.selection.ecfs import ecfs, mutual_information
from corneafed.learners.selection.fisher import fisher
from corneafed.learners.selection.profile import SumClassDistributions, class_means
from corneafed.learners.selection.relief import Relief
from tests.support import CLASSES, TARGET, Federation, blobs, columns, deal, make_cases

METHODS = ("pca", "ecfs", "ilfs", "fisher", "relief")


def summed(shares, width, *, targets=(TARGET,), minimum=1):
    aggregator, encoder = (
        Federation(shares, targets=targets, minimum=minimum).aggregator,
        columns(width),
    )
    suppress_small_cells(aggregator, targets, encoder.inputs(), minimum=minimum)
    sums = pool_moments(aggregator, {"m": encoder}, {"m": (TARGET.name,)})
    return aggregator, Features(encoder, *sums["m"])


def query(cls, features):
    return cls(encoder=features.encoder, scaler=features.scaler, target=TARGET.name)


def standardised(features):
    return (features - features.mean(axis=0)) / features.std(axis=0)


def test_federated_pca_equals_pooled():
    rng = np.random.default_rng(0)
    x, labels, patients = blobs(rng, width=12)
    _, features = summed(deal(make_cases(x, labels, patients), 4, rng), 12)
    scores = features.scaler.scores(x)
    scores -= scores.mean(axis=0)  # the scaler's mean is rounded
    projected, pooled = features.leading(5)(scores), PCA(5).fit_transform(scores)
    pooled /= np.sqrt(pooled.var(axis=0).sum())
    assert projected == pytest.approx(pooled, abs=1e-6)


def test_federated_fisher_equals_pooled_and_ignores_the_unlabelled():
    rng = np.random.default_rng(1)
    x, labels, patients = blobs(rng, width=12)
    known = patients % 5 != 0
    other = TARGET.model_copy(update={"name": "other"})
    both = [{"other": c} | ({"kind": c} if k else {}) for c, k in zip(labels, known, strict=True)]
    shares = deal(make_cases(x, both, patients), 4, rng)
    aggregator, features = summed(shares, 12, targets=(TARGET, other))
    squares = aggregator.sum(query(SumClassDistributions, features)).squares
    anova, _ = f_classif(x[known], labels[known])  # the same ratio, times degrees of freedom
    ratios = fisher(*class_means(features.moments, TARGET.name), squares)
    assert ratios == pytest.approx(anova * 2 / (known.sum() - 3), rel=1e-6)


def test_mutual_information_equals_scikit_learns():
    histograms = np.random.default_rng(0).integers(0, 9, (3, 5, 4))
    expected = [mutual_info_score(None, None, contingency=histograms[:, k]) for k in range(5)]
    assert mutual_information(histograms.astype(float)) == pytest.approx(expected)


def test_ecfs_is_the_leading_eigenvector():
    uninformed = np.ones((2, 3, 4))
    graph = np.outer([0, 1, 2], [0, 1, 2]) / 4 + np.array([[2, 2, 2], [2, 0, 1], [2, 1, 1]]) / 2
    centrality = ecfs(np.array([0.0, 1, 2]), uninformed, np.array([3.0, 1, 2]))
    assert centrality == pytest.approx(np.abs(np.linalg.eigh(graph)[1][:, -1]))


def with_three_informative_features(rng, count=240):
    kind = rng.integers(3, size=count)
    x = rng.normal(size=(count, 20))
    x[:, [4, 9, 17]] += 4 * np.eye(3)[kind]
    x[:, 0] = 7
    return make_cases(x, np.array(CLASSES)[kind])


def test_every_method_finds_the_features_that_tell_the_classes_apart():
    cases = with_three_informative_features(np.random.default_rng(0))
    aggregator, features = summed([cases[n::3] for n in range(3)], 20)
    choices = select(aggregator, {"m": features}, METHODS, [3, 20, 50])["m", TARGET.name]
    assert set(choices) == {("all", 20), *((method, 3) for method in METHODS)}
    for method in METHODS[1:]:
        assert list(choices[method, 3].columns) == [4, 9, 17], method


def test_all_but_relief_choose_the_same_however_the_patients_are_split():
    rng = np.random.default_rng(2)
    cases = with_three_informative_features(rng)
    (pooled,), (split,) = (
        select(aggregator, {"m": features}, METHODS[:-1], [8]).values()
        for aggregator, features in (summed([cases], 20), summed(deal(cases, 5, rng), 20))
    )
    probe = rng.normal(size=(4, 20))
    for choice in pooled:
        assert split[choice](probe) == pytest.approx(pooled[choice](probe), abs=1e-5)


def test_pca_is_not_offered_where_its_axes_would_span_the_patients():
    aggregator, features = summed(
        [with_three_informative_features(np.random.default_rng(0), 18)], 20
    )
    choices = select(aggregator, {"m": features}, ["pca"], [9, 17])["m", TARGET.name]
    assert set(choices) == {("all", 20), ("pca", 9)}


def test_relief_by_hand_never_takes_a_fellow_eye_as_a_neighbour():
    x = np.array([[0.0], [0], [1], [5], [7]])
    aggregator, features = summed([make_cases(x, "aaabb", [0, 0, 1, 2, 3])], 1)
    misses, hits = 5 + 5 + 4 + 4 + 6, 1 + 1 + 1 + 2 + 2
    two_classes = features.scaler.spread * aggregator.sum(query(Relief, features))
    assert two_classes == pytest.approx([misses - hits])


def test_relief_is_silent_at_a_site_without_the_minimum_of_two_classes():
    labels = "a" * 30 + "b" * 9 + "a" * 9 + "b" * 30 + "a" * 9 + "b" * 9
    cases = make_cases(np.random.default_rng(0).normal(size=(96, 2)), labels)
    aggregator, features = summed([cases[:39], cases[39:78], cases[78:]], 2, minimum=10)
    assert aggregator.sum(query(Relief, features)) is None


def test_a_site_gives_its_class_distributions_once():
    aggregator, features = summed([make_cases(*blobs(np.random.default_rng(0)))], 6)
    aggregator.sum(query(SumClassDistributions, features))
    with pytest.raises(RefusedError):
        aggregator.sum(query(SumClassDistributions, features))
