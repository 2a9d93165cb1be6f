import numpy as np
import pytest
from sklearn import metrics

from corneafed.common.resources import Resources
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.ensemble import ENSEMBLE_PREDICTIONS
from corneafed.federation.site_context import SiteContext
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.local_baseline import federation_gain, fit_local_baseline
from tests.evaluation.test_regression import SCALE, cases_of
from tests.support import CLASSES, TARGET, Federation, blobs, columns, make_cases


def site_with(cases, target=TARGET):
    return SiteContext(
        cases, [target], Resources.default(), folding=FoldScheme(), fold_key=b"", minimum=1
    )


def test_the_local_baseline_is_the_fast_method_on_one_site():
    cases = make_cases(*blobs(np.random.default_rng(0), patients=40, width=90, separation=0.3))
    cases = list({case.patient: case for case in cases}.values())
    federation = Federation([cases], ClosedForm(members={"all": columns(90)}))
    federation.train()
    (site,) = federation.sites()
    trained = site.state[ENSEMBLE_PREDICTIONS]["kind"]
    assert fit_local_baseline(site, [columns(90)])["kind"] == pytest.approx(trained, abs=1e-4)


@pytest.mark.parametrize("classes", ["ab", "aaaaaaaaaaab"])
def test_a_site_that_lacks_a_class_never_names_it(classes):
    labels = (classes * 12)[:12]
    cases = make_cases(np.random.default_rng(0).normal(size=(12, 6)), labels)
    site = Federation([cases]).sites()[0]
    outputs = fit_local_baseline(site, [columns(6)])["kind"]
    assert outputs.sum(axis=1) == pytest.approx(1)
    assert {CLASSES[each] for each in outputs.argmax(axis=1)} <= set(classes)


def test_a_site_with_one_class_has_no_model():
    cases = make_cases(np.random.default_rng(0).normal(size=(12, 6)), "a" * 12)
    assert fit_local_baseline(Federation([cases]).sites()[0], [columns(6)]) == {}


def test_too_few_patients_get_no_comparison():
    site = Federation([make_cases(np.eye(6), "abcabc")]).sites()[0]
    assert fit_local_baseline(site, [columns(6)]) == {}
    comparison = federation_gain(
        site, "kind", np.ones(6, bool), np.eye(3)[[0, 1, 2, 0, 1, 1]], None
    )
    assert (comparison.federated.value, comparison.gain) == (pytest.approx(5 / 6), None)


def test_the_gain_in_a_numeric_target_is_the_fall_in_error():
    values = np.linspace(10, 80, 20)
    site, everyone = site_with(cases_of(values[:, None], values), SCALE), np.ones(20, bool)
    comparison = federation_gain(site, "size", everyone, values[:, None] + 1, values[:, None] - 4)
    assert (
        comparison.federated.value,
        comparison.alone.value,
        comparison.gain.value,
    ) == pytest.approx((1, 4, 3))


def test_the_gains_interval_covers_the_truth_with_correlated_fellow_eyes():
    rng, covered = np.random.default_rng(0), []
    patients = np.arange(160) // 2
    truth = (np.arange(80) % 5 // 2)[patients]
    site = site_with(make_cases(np.zeros((160, 1)), np.array(CLASSES)[truth], patients))

    def answers(accuracy):
        luck = np.where(rng.random(160) < 0.9, rng.random(80)[patients], rng.random(160))
        return np.eye(3)[np.where(luck < accuracy, truth, (truth + 1) % 3)]

    for _ in range(600):
        federated, alone = answers(0.8), answers(0.7)
        comparison = federation_gain(site, "kind", np.ones(160, bool), federated, alone)
        covered.append(comparison.gain.low <= 0.1 <= comparison.gain.high)
    assert comparison.alone.value == pytest.approx(
        metrics.balanced_accuracy_score(truth, alone.argmax(1))
    )
    assert np.mean(covered) == pytest.approx(0.955, abs=0.02)
