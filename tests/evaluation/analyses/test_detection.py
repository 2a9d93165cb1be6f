import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from corneafed.data.folds import FOLDS
from corneafed.evaluation.analyses.calibration import risks
from corneafed.evaluation.analyses.operating_point import OperatingThreshold
from tests.evaluation.analyses.scored import Given, cases_with, draw, thirds

MIX = (0.6, 0.3, 0.1)
FLAG = OperatingThreshold(sensitivity=0.9, threshold=0.37), (0.5,) * FOLDS


def analysed(truth, outputs, patients=None, **options):
    given = Given(thirds(cases_with(outputs, truth, patients)), **options)
    return given.analyse(prevalence=MIX, flag=FLAG)


@pytest.fixture(scope="module")
def sample():
    truth, outputs = draw(np.random.default_rng(0), 600, apart=1.0)
    outputs = outputs**1.5 / (outputs**1.5).sum(axis=1, keepdims=True)  # overconfident
    return truth, outputs, analysed(truth, outputs)


def rates(truth, flagged):
    precision, recall, *_ = metrics.precision_recall_fscore_support(truth > 0, flagged)
    return [recall[1], recall[0], precision[1], precision[0]]


def test_the_rates_equal_scikit_learns(sample):
    truth, outputs, analyses = sample
    found = analyses.detection
    assert (found.negative, found.positive) == ("a", "b or c")
    own = [found.sensitivity.value, found.specificity.value]
    assert own == pytest.approx(rates(truth, outputs.argmax(axis=1) > 0)[:2])
    assert len(found.thresholds) == 9
    for row in found.thresholds:
        flagged = 1 - outputs[:, 0] >= row.threshold
        values = [each.value for each in (row.sensitivity, row.specificity, row.ppv, row.npv)]
        assert values == pytest.approx(rates(truth, flagged))
        test = stats.binomtest(int(flagged[truth > 0].sum()), int((truth > 0).sum()))
        interval = row.sensitivity.low, row.sensitivity.high
        assert interval == pytest.approx(tuple(test.proportion_ci(method="wilson")), abs=1e-6)
    saved = rates(truth, 1 - outputs[:, 0] >= 0.37)[1]
    assert analyses.operating_point.specificity.value == pytest.approx(saved)


def test_the_decision_curve_is_the_net_benefit_of_the_risks(sample):
    truth, outputs, analyses = sample
    assert len(analyses.detection.decision_curve) == 19
    for point in analyses.detection.decision_curve:
        flagged = 1 - risks(outputs, MIX)[:, 0] >= point.risk
        _, fp, _, tp = metrics.confusion_matrix(truth > 0, flagged, normalize="all").ravel()
        odds, share = point.risk / (1 - point.risk), (truth > 0).mean()
        assert (point.model, point.flag_all) == pytest.approx(
            (tp - fp * odds, share - (1 - share) * odds)
        )


@pytest.mark.parametrize("position", range(3))
def test_the_calibration_slope_and_intercept_equal_logistic_regressions(sample, position):
    truth, outputs, analyses = sample
    logits, events = special.logit(risks(outputs, MIX)[:, position]).clip(-8, 8), truth == position
    fit = LogisticRegression(C=1e12, tol=1e-10).fit(logits[:, None], events)
    intercept = optimize.brentq(lambda a: (special.expit(logits + a) - events).sum(), -9, 9)
    found, name = analyses.calibration, "abc"[position]
    assert found.slope[name].value == pytest.approx(fit.coef_.item(), abs=1e-4)
    assert found.intercept[name].value == pytest.approx(intercept, abs=1e-4)
    assert found.slope[name].low < 1 / 1.5 < found.slope[name].high < 1


def test_a_second_identical_eye_narrows_no_interval(sample):
    truth, outputs, once = sample
    eyes = np.tile(np.arange(600), 2)
    twice = analysed(truth[eyes], outputs[eyes], eyes)
    assert twice.detection.thresholds[4].ppv.low == pytest.approx(
        once.detection.thresholds[4].ppv.low
    )
    assert twice.calibration.slope["a"].low == pytest.approx(
        once.calibration.slope["a"].low, abs=0.02
    )


def test_risks_that_separate_the_classes_have_no_slope():
    truth = np.arange(60) % 3
    found = analysed(truth, np.eye(3)[truth] * 0.97 + 0.01).calibration
    assert found.slope == dict.fromkeys("abc")
    assert all(each.low < 0 < each.high for each in found.intercept.values())


def test_too_few_scored_patients_on_one_side_give_no_table_or_curve():
    truth, outputs = draw(np.random.default_rng(0), 180, shares=(1 / 3,) * 3)
    given = Given(thirds(cases_with(outputs, truth)), minimum=10)
    for site in given.sites():
        site.folding = site.folding.model_copy(update={"holds_out": True})
    given.minimum = 25
    found = given.analyse(prevalence=MIX).detection
    assert (found.thresholds, found.decision_curve) == ((), ())
    assert "Fewer than 25" in found.withheld
