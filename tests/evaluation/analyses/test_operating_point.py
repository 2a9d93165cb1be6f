import numpy as np
import pytest
from sklearn import metrics

from corneafed.evaluation.analyses.operating_point import OperatingThreshold, choose_thresholds
from tests.evaluation.analyses.scored import ENSEMBLE, Given, cases_with, draw, thirds
from tests.evaluation.test_regression import SCALE, cases_of


def flags(given, sensitivity):
    name = given.target.name
    return choose_thresholds(given.aggregator, [given.target], {name: ENSEMBLE}, sensitivity)[name]


def test_the_operating_point_is_scored_with_thresholds_from_other_folds():
    truth, outputs = draw(np.random.default_rng(0), 600)
    given = Given(thirds(cases_with(outputs, truth)))
    flag, by_fold = flags(given, 0.9)
    performance = given.analyse(flag=(flag, by_fold)).operating_point.found
    flagged = 1 - outputs[:, 0] >= np.array(by_fold)[given.folds()]
    assert np.array_equal(performance.confusion, metrics.confusion_matrix(truth > 0, flagged))
    assert list(performance.by_class) == ["a", "b or c"]
    assert performance.sensitivity.value == pytest.approx(0.9, abs=0.02)

    outputs[given.folds() == 3] = [0.98, 0.01, 0.01]
    changed, after = flags(Given(thirds(cases_with(outputs, truth))), 0.9)
    assert after[3] == by_fold[3]
    assert changed.threshold < flag.threshold


def test_new_patients_get_the_wanted_sensitivity_on_average():
    rng = np.random.default_rng(0)
    truth, outputs = draw(rng, 50_000)
    scores, reached = 1 - outputs[truth > 0, 0], []
    for _ in range(40):
        flag, _ = flags(Given([cases_with(*draw(rng, 120)[::-1])]), 0.9)
        reached.append(np.mean(scores >= flag.threshold))
    assert 0.895 < np.mean(reached) < 0.93


def test_a_numeric_target_is_flagged_on_its_own_scale_and_gridded_coarsely():
    rng = np.random.default_rng(0)
    values = rng.uniform(0, 95, 600)
    estimates = np.clip(values + rng.normal(0, 8, 600), 0, 95)
    given = Given([cases_of(estimates[:, None], values)], target=SCALE, minimum=10)
    flag = flags(given, 0.95)
    analyses = given.analyse(flag=flag)
    assert np.mean(estimates[values >= 30] >= flag[0].threshold) == pytest.approx(0.955, abs=0.01)
    assert analyses.operating_point.found.sensitivity.value == pytest.approx(0.95, abs=0.015)
    exact, *_ = np.histogram2d(values, estimates, [analyses.grid.edges] * 2)
    assert analyses.grid.edges == (*range(0, 95, 10), 95)
    assert ((exact > 0) & (exact < 10)).any()
    assert analyses.grid.patients == tuple(
        tuple(None if 0 < n < 10 else n for n in r) for r in exact
    )


def test_a_threshold_claims_only_what_its_cases_can_show():
    truth, outputs = draw(np.random.default_rng(0), 30)
    flag, _ = flags(Given(thirds(cases_with(outputs, truth))), 0.99)
    assert flag.cases == np.count_nonzero(truth)
    claim = flag.model_copy(update={"cases": 12}).claim()
    assert "12 positive cases" in claim
    assert "expect 0.923 (95% interval 0.735 to 0.997)" in claim
    assert "at least 99" in claim
    assert "does not record" in flag.model_copy(update={"cases": None}).claim()


def test_the_interval_of_a_threshold_is_that_of_simulated_thresholds():
    expected = OperatingThreshold(sensitivity=0.9, threshold=0, cases=40).expected()
    reached = 1 - np.sort(np.random.default_rng(0).random((5000, 40)))[:, 3]
    found = [reached.mean(), *np.quantile(reached, [0.025, 0.975])]
    assert [expected.value, expected.low, expected.high] == pytest.approx(found, abs=0.01)
