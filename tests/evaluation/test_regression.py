from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from corneafed.data.cases import Target
from corneafed.data.folds import FOLDS, TEST, VALIDATION, FoldScheme
from corneafed.evaluation.bands import Threshold, youden
from corneafed.evaluation.ensemble import Ensemble
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.predictions import PREDICTIONS
from corneafed.evaluation.regression import ErrorInfluence, SumErrors, evaluate_numbers
from corneafed.evaluation.results import TaskResult
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.report.page import render
from tests.support import Federation, deal, make_cases

SCALE = Target(name="size", classes={"low": "", "middle": "", "high": ""}, edges=(0, 5, 30, 95))
ALONE = Fusion(members=("only",))
ENSEMBLE = Ensemble(("only",), (ALONE,), ALONE, (ALONE,) * FOLDS)


def cases_of(features, values, patients=None):
    cases = make_cases(features, [{"size": SCALE.band(value)} for value in values], patients)
    return [replace(c, values={"size": float(v)}) for c, v in zip(cases, values, strict=True)]


def estimated(values, estimates, patients=None, *, sites=3, holds_out=False):
    """A federation whose one member has given these estimates."""
    cases = cases_of(np.reshape(estimates, (-1, 1)), values, patients)
    federation = Federation(deal(cases, sites, np.random.default_rng(0)), targets=(SCALE,))
    suppress_small_cells(federation.aggregator, [SCALE], [], minimum=1)
    for site in federation.sites():
        site.folding = FoldScheme(holds_out=holds_out)
        outputs = [case.numbers["x0"] for case in site.cases]
        site.state[PREDICTIONS].add("size", "only", np.reshape(outputs, (-1, 1)))
    return federation


def evaluate(federation):
    return evaluate_numbers(federation.aggregator, [SCALE], {"size": ENSEMBLE})["size"].ensemble


def folds_of(federation):
    folds = {
        int(case.id.split()[1]): fold
        for site in federation.sites()
        for case, fold in zip(site.cases, site.folds, strict=True)
    }
    return np.array([folds[index] for index in range(len(folds))])


def noisy(count, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.uniform(-15, 80, count).clip(0).round()
    return values, (0.7 * values + rng.normal(4, 7, count)).clip(0, 95)


def test_errors_and_bands_equal_those_of_the_pooled_cases():
    values, estimates = noisy(200)
    performance = evaluate(estimated(values, estimates))
    errors = performance.errors
    assert errors.mae.value == pytest.approx(metrics.mean_absolute_error(values, estimates))
    assert errors.rmse.value == pytest.approx(metrics.root_mean_squared_error(values, estimates))
    assert errors.r2.value == pytest.approx(metrics.r2_score(values, estimates))
    assert errors.floor_mae == pytest.approx(np.abs(values - values.mean()).mean())
    assert errors.floor_rmse == pytest.approx(values.std())
    truth, predicted = (np.digitize(each, [5, 30]) for each in (values, estimates))
    assert np.array_equal(performance.bands.confusion, metrics.confusion_matrix(truth, predicted))
    exact = metrics.roc_auc_score(values >= 30, estimates)
    assert performance.decision.auc.value == pytest.approx(
        exact, abs=performance.decision.auc_bound + 1e-9
    )


def test_intervals_match_a_bootstrap_of_patients():
    values, estimates = noisy(300)
    errors = evaluate(estimated(values, estimates)).errors
    draws = np.random.default_rng(1).integers(300, size=(4000, 300))
    wrong = (estimates - values)[draws]
    for estimate, replicates in [
        (errors.mae, np.abs(wrong).mean(axis=1)),
        (errors.rmse, np.sqrt((wrong**2).mean(axis=1))),
        (errors.r2, 1 - (wrong**2).mean(axis=1) / values[draws].var(axis=1)),
    ]:
        low, high = np.quantile(replicates, [0.025, 0.975])
        assert [estimate.low, estimate.high] == pytest.approx([low, high], abs=0.06 * (high - low))


def test_an_identical_fellow_eye_does_not_narrow_an_interval():
    values, estimates = noisy(80)
    one = evaluate(estimated(values, estimates)).errors
    two = evaluate(estimated(values.repeat(2), estimates.repeat(2), np.arange(160) // 2)).errors
    assert (two.cases, two.patients) == (160, 80)
    for name in ("mae", "rmse", "r2"):
        assert dict(getattr(two, name)) == pytest.approx(dict(getattr(one, name)))


def best_threshold(values, estimates):
    """Youden's threshold, by brute force on the cases themselves."""
    top = values >= 30

    def merit(at):
        index = (estimates[top] >= at).mean() - (estimates[~top] >= at).mean()
        return round(index, 9), -abs(at - 30)

    return max(np.arange(0, 95.5, 0.5), key=merit)


def test_each_fold_is_scored_with_a_threshold_from_the_other_folds():
    values, estimates = noisy(150)
    federation = estimated(values, estimates)
    performance, folds = evaluate(federation), folds_of(federation)
    by_fold = np.array(
        [best_threshold(values[folds != f], estimates[folds != f]) for f in range(5)]
    )
    assert len(set(by_fold)) > 1
    expected = metrics.confusion_matrix(values >= 30, estimates >= by_fold[folds])
    assert np.array_equal(performance.decision.confusion, expected)
    assert performance.threshold == best_threshold(values, estimates) != 30


def test_with_held_out_folds_validation_chooses_and_the_test_fold_is_scored():
    values, estimates = noisy(300)
    federation = estimated(values, estimates, holds_out=True)
    performance, folds = evaluate(federation), folds_of(federation)
    chosen, test = folds == VALIDATION, folds == TEST
    assert performance.threshold == best_threshold(values[chosen], estimates[chosen])
    expected = metrics.confusion_matrix(
        values[test] >= 30, estimates[test] >= performance.threshold
    )
    assert np.array_equal(performance.decision.confusion, expected)
    assert performance.errors.mae.value == pytest.approx(np.abs(values - estimates)[test].mean())


def test_without_cases_on_both_sides_the_threshold_is_the_edge():
    sides = np.zeros((FOLDS, 2, 191))
    sides[:, 0, 80] = 5
    assert Threshold.of(SCALE, sides) == Threshold(30, (30,) * FOLDS)
    sides[:, 1, 120] = 5
    assert youden(SCALE, sides.sum(axis=0)) == 40.5


def test_what_cannot_be_measured_is_left_blank():
    errors = evaluate(estimated(np.zeros(12), np.zeros(12))).errors
    assert (errors.mae.high, errors.r2) == (0, None)
    assert evaluate(estimated([7.0], [9.0], sites=1)).errors.mae is None


@given(st.lists(st.tuples(st.integers(0, 95), st.floats(-1e6, 1e6)), min_size=1, max_size=8))
def test_no_case_adds_more_than_one_to_a_sum(pairs):
    (site,) = estimated(*np.transpose(pairs), sites=1).sites()
    first = SumErrors(target="size", scorer="only")
    second = ErrorInfluence(target="size", scorer="only", means=first.read(first.answer(site)))
    for contributions in (*first.contribute(site), *second.contribute(site)):
        assert np.abs(contributions.values).max() <= 1 + 1e-9


def test_a_numeric_target_trains_and_is_stored_and_reported():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(150, 6))
    values = (30 + 20 * features[:, 0] + rng.normal(0, 3, 150)).clip(0, 95)
    federation = Federation(deal(cases_of(features, values), 3, rng), targets=(SCALE,))
    model, result = federation.train()
    performance = result.targets["size"].ensemble
    assert performance.errors.mae.value < performance.errors.floor_mae / 4
    assert model.thresholds == {"size": performance.threshold}
    assert TaskResult.model_validate_json(result.model_dump_json()) == result
    page = render([result])
    assert f"{performance.errors.mae.value:.2f}" in page
    assert "Deciding on high" in page
