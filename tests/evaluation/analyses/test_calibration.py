import numpy as np
import pytest
from sklearn import metrics

from corneafed.evaluation.analyses.calibration import CountPrevalence, risks
from corneafed.evaluation.ensemble import calibrate_ensembles
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.results import Withheld
from tests.evaluation.analyses.scored import ALONE, ENSEMBLE, Given, cases_with, draw, thirds


def calibrated(outputs, truth):
    given = Given(thirds(cases_with(outputs, truth)))
    return given, calibrate_ensembles(given.aggregator, given.context, {"kind": ENSEMBLE})["kind"]


@pytest.mark.parametrize("distortion", [0.5, 1, 2])
def test_calibration_undoes_too_much_or_too_little_confidence(distortion):
    truth, exact = draw(np.random.default_rng(0), 1500)
    outputs = ALONE.with_sharpness(distortion)({"only": exact})
    _, ensemble = calibrated(outputs, truth)
    assert ensemble.best.sharpness * distortion == pytest.approx(1, rel=0.2)
    assert np.array_equal(ensemble.best({"only": outputs}).argmax(axis=1), outputs.argmax(axis=1))


def test_every_fold_is_scored_on_the_scale_of_the_saved_model():
    truth, outputs = draw(np.random.default_rng(0), 300)
    given, before = calibrated(outputs, truth)
    swapped, inside = truth.copy(), given.folds() == 2
    swapped[inside] = truth[inside][::-1]  # the classes keep their sizes
    _, after = calibrated(outputs, swapped)
    assert set(after.by_fold) == {after.best}
    assert after.best != before.best


def test_a_few_cases_that_are_all_right_do_not_make_the_model_certain():
    truth = np.arange(12) % 3
    _, ensemble = calibrated(0.85 * np.eye(3)[truth] + 0.05, truth)
    assert ensemble.best.sharpness < 1.5


def test_a_case_that_lacks_members_is_sharpened_less():
    fusion, said, nan = Fusion(members=("x", "y", "z"), sharpness=3), [0.75, 0.25], [np.nan] * 2
    outputs = {"x": [said, said, said], "y": [said, said, nan], "z": [said, nan, nan]}
    fused = fusion({name: np.array(rows) for name, rows in outputs.items()})
    assert fused[:, 0] == pytest.approx([27 / 28, 9 / 10, 3 / 4])


@pytest.mark.parametrize("members", [("x", "y"), ("y",)])
def test_a_member_that_is_left_alone_is_made_no_surer(members):
    outputs = {"x": np.array([[0.58, 0.3, 0.12]]), "y": np.full((1, 3), np.nan)}
    assert Fusion(members=members, sharpness=4)(outputs) == pytest.approx(outputs["x"])


def test_risks_match_the_observed_mix_and_scikit_learn():
    truth, outputs = draw(np.random.default_rng(1), 1500)
    given = Given(thirds(cases_with(outputs, truth)), minimum=10)
    prevalence = given.aggregator.sum(CountPrevalence(target="kind"))
    assert prevalence == pytest.approx(np.bincount(truth) / 1500)
    calibration, exact = (
        given.analyse(prevalence=prevalence).calibration,
        risks(outputs, prevalence),
    )
    assert calibration.brier == pytest.approx(metrics.brier_score_loss(truth, exact), abs=0.001)
    assert (
        outputs[:, 2].mean() > calibration.overall["c"].observed.high
    )  # balanced ones overstate it
    assert calibration.overall["c"].risk == pytest.approx(exact[:, 2].mean(), abs=0.001)
    assert calibration.overall["c"].risk == pytest.approx(prevalence[2], abs=0.015)
    top = calibration.curves["a"][-1]
    inside = np.argsort(exact[:, 0])[-top.cases :]
    assert top.observed.value == pytest.approx(np.mean(truth[inside] == 0))
    assert top.risk == pytest.approx(exact[inside, 0].mean(), abs=0.002)


def test_no_point_of_a_curve_stands_for_a_few_patients():
    truth, outputs = draw(np.random.default_rng(0), 180, shares=(1 / 3,) * 3)
    patients = np.arange(180) // 2
    given = Given([cases_with(outputs, truth, patients)], minimum=10)
    curves = given.analyse(prevalence=(1 / 3,) * 3).calibration.curves
    assert all(len(points) > 1 for points in curves.values())
    assert min(point.cases for points in curves.values() for point in points) >= 20
    given = Given([cases_with(outputs[:9], np.arange(9) % 3)])
    given.minimum = 10
    assert isinstance(given.analyse(prevalence=(1 / 3,) * 3).calibration, Withheld)


def test_the_precision_recall_curve_is_scikit_learns():
    truth, outputs = draw(np.random.default_rng(0), 600)
    given = Given(thirds(cases_with(outputs, truth)))
    given.analyse()
    precision, recall, _ = metrics.precision_recall_curve(truth == 1, outputs[:, 1])
    exact = [precision[recall >= step - 1e-9][-1] for step in np.linspace(0.05, 1, 20)]
    assert given.result.ensemble.precision_recall["b"] == pytest.approx(exact, abs=0.03)
