import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

from corneafed.data.cases import Target
from corneafed.evaluation.predictions import softmax
from corneafed.features.scaler import Scaler
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.closed_form.moments import SumForScaler, SumMoments
from corneafed.learners.closed_form.penalties import GAINS, PENALTIES
from corneafed.learners.closed_form.solver import Solver
from tests.support import CLASSES, TARGET, Federation, blobs, columns, deal, make_cases


class PenalisedCovariance:
    def __init__(self, ridge):
        self.ridge = ridge

    def fit(self, rows):
        self.covariance_ = np.cov(rows.T, bias=True) + self.ridge * np.eye(rows.shape[1])
        return self


def discriminant(standardised, labels, penalty):
    """scikit-learn's logits, with its class priors taken out."""
    estimator = PenalisedCovariance(penalty / len(labels))
    fit = LinearDiscriminantAnalysis(solver="lsqr", covariance_estimator=estimator)
    fit.fit(standardised, labels)
    return fit.coef_.T, fit.intercept_ - np.log(fit.priors_)


def standardise(features):
    """By the rounded mean and standard deviation, as a run does."""
    sums = ((features**power).sum(axis=0) for power in range(3))
    return Scaler.from_sums(*sums, coarse=True).scores(features)


def one_hot(labels):
    return (labels[:, None] == [*CLASSES, "unlabelled"]).astype(float)


def pooled_moments(federation, width):
    encoder = columns(width)
    suppress_small_cells(federation.aggregator, [TARGET], encoder.inputs(), minimum=1)
    scaler = federation.aggregator.sum(SumForScaler(encoder=encoder))
    return federation.aggregator.sum(
        SumMoments(encoder=encoder, scaler=scaler, targets=(TARGET.name,))
    )


@pytest.mark.parametrize("sites", [1, 3, 12])
@pytest.mark.parametrize("seed", range(3))
def test_any_split_and_reply_order_gives_the_head_of_scikit_learn(sites, seed, monkeypatch):
    # A head that is saved with its covariance is rounded; test_gaps.py bounds what that costs.
    monkeypatch.setattr("corneafed.learners.closed_form.learner.rounding_step", lambda *_: 1e-12)
    features, labels, patients = blobs(np.random.default_rng(0))
    shares = deal(make_cases(features, labels, patients), sites, np.random.default_rng(seed))
    standardised = standardise(features)

    weights, bias = Solver(pooled_moments(Federation(shares, seed=seed), 6)).regression("kind", 2.0)
    ridge = Ridge(alpha=2.0).fit(standardised, one_hot(labels))
    np.testing.assert_allclose(weights, ridge.coef_.T, atol=1e-6, rtol=0)
    np.testing.assert_allclose(bias, ridge.intercept_, atol=1e-6, rtol=0)

    head = Federation(shares, seed=seed).train()[0].members["all"].heads["kind"]
    fits = [discriminant(standardised, labels, penalty * 6) for penalty in PENALTIES]
    errors = [
        max(np.abs(head.weights - gain * w).max(), np.ptp(head.bias - gain * b))
        for w, b in fits
        for gain in GAINS
    ]
    assert min(errors) < 1e-6


def test_the_split_does_not_change_the_choices_or_the_metrics():
    cases = make_cases(*blobs(np.random.default_rng(0)))
    alone, split = (Federation(deal(cases, n, np.random.default_rng(1))).train() for n in (1, 12))
    assert (
        alone[1].targets["kind"].ensemble.confusion == split[1].targets["kind"].ensemble.confusion
    )
    np.testing.assert_allclose(
        *(model.members["all"].heads["kind"].weights for model, _ in (alone, split)), atol=1e-6
    )


@pytest.mark.parametrize("width", [6, 80])
@pytest.mark.parametrize("numeric", [False, True])
def test_leaving_a_patient_out_equals_refitting(width, numeric):
    rng = np.random.default_rng(1)
    features, labels, patients = blobs(rng, patients=40, width=width, separation=0.3)
    patients[:5], labels[:2] = 0, ["a", "c"]  # one patient with many cases of several classes
    federation = Federation(deal(make_cases(features, labels, patients), 3, rng))
    standardised, penalty = standardise(features), 30.0
    (outputs,) = Solver(pooled_moments(federation, width)).left_out(
        "kind",
        np.array([penalty]),
        standardised=standardised,
        responses=one_hot(labels),
        patients=patients,
        numeric=numeric,
    )
    for patient in np.unique(patients):
        left_out = patients == patient
        if numeric:
            refit = Ridge(alpha=penalty).fit(standardised[~left_out], one_hot(labels)[~left_out])
            np.testing.assert_allclose(
                outputs[left_out], refit.predict(standardised[left_out]), atol=1e-6
            )
        else:
            weights, bias = discriminant(standardised[~left_out], labels[~left_out], penalty)
            expected = softmax(standardised[left_out] @ weights + bias)
            np.testing.assert_allclose(softmax(outputs[left_out, :3]), expected, atol=1e-6)


def test_no_feature_sum_is_split_by_fold_or_site():
    rng = np.random.default_rng(0)
    width = 37  # no other axis of any answer has this length
    learner = ClosedForm(members={"one": columns(width), "two": columns(width, start=width)})
    federation = Federation(deal(make_cases(*blobs(rng, width=2 * width)), 3, rng), learner)
    federation.train()
    asked = [query for query in federation.queries() if query.inputs()]
    assert [query.kind for query in asked] == ["scale"] * 2 + ["moments"] * 2
    site = federation.sites()[0]
    shapes = [array.shape for array in asked[2].answer(site)]
    assert shapes == [(width * (width + 1) // 2,), (), (width,), (width, 4), (4,)]
    others = [query for query in federation.queries() if not query.inputs()]
    assert not any(width in array.shape for query in others for array in query.answer(site))


def test_a_site_with_one_class_trains_and_counts():
    features, labels, patients = blobs(np.random.default_rng(2), patients=150)
    cases = make_cases(features, labels, patients)
    shares = [[case for case in cases if case.labels["kind"] == name] for name in CLASSES]
    ensemble = Federation(shares, minimum=10).train()[1].targets["kind"].ensemble
    assert [sum(row) for row in ensemble.confusion] == [len(share) for share in shares]
    assert ensemble.auc.value > 0.85


def test_shuffled_labels_score_at_chance():
    metrics = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        features, labels, patients = blobs(rng, patients=200, width=40)
        shuffled = rng.permutation(labels[np.unique(patients, return_index=True)[1]])[patients]
        shares = deal(make_cases(features, shuffled, patients), 3, rng)
        result = Federation(shares, ClosedForm(members={"all": columns(40)})).train()[1]
        ensemble = result.targets["kind"].ensemble
        metrics.append((ensemble.auc.value, ensemble.balanced_accuracy.value))
    assert np.mean(metrics, axis=0) == pytest.approx([1 / 2, 1 / 3], abs=0.035)


def test_a_case_that_lacks_a_member_or_a_label_still_counts_where_it_can():
    rng = np.random.default_rng(3)
    features, labels, patients = blobs(rng, patients=150)
    features[:40, 3:] = np.nan
    other = Target(name="other", classes={"no": "", "yes": ""})
    both = [
        {"kind": kind} | ({"other": "yes" if kind == "a" else "no"} if row % 3 else {})
        for row, kind in enumerate(labels)
    ]
    learner = ClosedForm(members={"first": columns(3), "second": columns(3, start=3)})
    shares = deal(make_cases(features, both, patients), 3, rng)
    results = Federation(shares, learner, targets=(TARGET, other)).train()[1].targets
    assert results["kind"].ensemble.cases == len(labels)
    assert results["kind"].members["second"].cases == len(labels) - 40
    assert results["other"].ensemble.cases == sum("other" in each for each in both)
    assert results["other"].ensemble.auc.value > 0.75
