import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.kernel_approximation import PolynomialCountSketch
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from corneafed.common.errors import InputError
from corneafed.common.spec import join, split
from corneafed.data.folds import TEST
from corneafed.learners.selection.choices import FeatureSelection
from corneafed.learners.svm.kernels import draw
from corneafed.learners.svm.lbfgs import Lbfgs
from corneafed.learners.svm.learner import Svm, SvmSettings
from corneafed.learners.svm.machine import Design, SvmMember, sides
from corneafed.learners.svm.solver import HingeLoss, hinge
from corneafed.studies.registry import registry
from tests.support import CLASSES, TARGET, Federation, blobs, columns, deal, make_cases


def federation(shares, kernel="gaussian", scheme="pairs", **settings):
    classifiers = {TARGET.name: SvmSettings(kernel=kernel, scheme=scheme)}
    return Federation(shares, Svm(members={"m": columns(6)}, classifiers=classifiers, **settings))


def outputs(trained, cases):
    return trained.train()[0].votes(cases, trained.resources)[TARGET.name]["m"]


def test_the_random_features_are_those_of_the_kernels():
    rows = np.random.default_rng(0).normal(size=(20, 9)) / 3
    sketch = PolynomialCountSketch(degree=3, coef0=1, n_components=64, random_state=5)
    assert draw("cubic", width=9, size=64, seed=5)(rows) == pytest.approx(
        sketch.fit_transform(rows)
    )
    mapped = draw("gaussian", width=9, size=8192, seed=5)(rows)
    assert mapped @ mapped.T == pytest.approx(rbf_kernel(rows, gamma=1), abs=0.05)


def test_an_outlier_cannot_swamp_the_cubic_sums():
    cubic, row = draw("cubic", width=4, size=64, seed=0), np.ones((1, 4))
    assert cubic(1e6 * row) == pytest.approx(cubic(row))


@given(st.floats(-100, 100))
def test_every_patient_has_a_gradient_at_any_margin(margin):
    (below, loss, above), (_, slope, _) = hinge(margin + np.array([-1e-3, 0, 1e-3]))
    assert -1 < slope < 0
    assert slope == pytest.approx((above - below) / 2e-3, abs=1e-5)
    assert 0 < loss - max(0, 1 - margin) <= 0.125 + 1e-12


def test_problems_solved_side_by_side_each_reach_their_own_minimum():
    rows, costs = np.random.default_rng(0).normal(0.3, 1, (40, 15)), np.array([0.01, 1, 100])

    def objective(weights, cost):
        loss, slope = hinge(weights @ rows.T)
        value = (weights**2).sum(axis=-1) / 2 + cost * loss.sum(axis=-1)
        return value, weights + cost[..., None] * (slope @ rows)

    search = Lbfgs((3, 15))
    for _ in range(80):
        search.advance(*objective(search.trial, costs))
    least = [minimize(objective, np.zeros(15), (np.array(c),), jac=True).fun for c in costs]
    assert objective(search.best, costs)[0] == pytest.approx(least, rel=1e-4)


@given(st.floats(-9, 9).filter(bool), st.floats(-9, 9).filter(bool))
def test_a_cascade_asks_its_second_svm_only_when_the_first_passes_the_case_on(first, second):
    design = Design(
        selection=FeatureSelection(columns=np.arange(1), length=1),
        kernel=draw("cubic", width=1, size=1, seed=0),
        sides=sides("cascade", 3),
    )
    margins = design.margins(np.array([[first, second]]), np.eye(2))
    assert margins.argmax() == (0 if first < 0 else 1 if second < 0 else 2)


@pytest.mark.parametrize(("kernel", "theirs"), [("gaussian", "rbf"), ("cubic", "poly")])
def test_it_agrees_with_an_exact_svc_on_classes_that_no_plane_separates(kernel, theirs):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 6)) @ np.diag([1, 1, 0, 0, 0, 0])
    labels = np.array(CLASSES)[np.digitize(np.hypot(x[:, 0], x[:, 1]), [0.9, 1.5])]
    cases = make_cases(x, labels)
    trained = federation(deal(cases, 3, rng), kernel, selection=(), costs=(1,))
    ours = np.array(CLASSES)[outputs(trained, cases).argmax(axis=1)]
    training_ids = {
        c.id for s in trained.sites() for c, t in zip(s.cases, s.training, strict=True) if t
    }
    seen = np.array([case.id in training_ids for case in cases])
    z = (x[:, :2] - x[seen, :2].mean(axis=0)) / x[seen, :2].std(axis=0)
    exact = SVC(kernel=theirs, coef0=1, class_weight="balanced").fit(z[seen], labels[seen])
    assert (ours == labels)[~seen].mean() > 0.9
    assert (ours == exact.predict(z))[~seen].mean() > 0.95


def test_the_model_hardly_depends_on_how_the_patients_are_split():
    rng = np.random.default_rng(1)
    cases = make_cases(*blobs(rng))
    pooled, federated = (
        outputs(federation(shares, "cubic", "cascade", selection=("fisher",), counts=(3,)), cases)
        for shares in ([cases], deal(cases, 4, rng))
    )
    assert federated == pytest.approx(pooled, abs=0.02)


def test_the_test_fold_has_no_effect_on_the_model():
    cases = make_cases(*blobs(np.random.default_rng(2)))
    first = federation([cases], counts=(2, 4))
    (site,) = first.sites()
    relabelled = [
        replace(case, labels={TARGET.name: "a"}) if fold == TEST else case
        for case, fold in zip(cases, site.folds, strict=True)
    ]
    second = federation([relabelled], counts=(2, 4))
    assert np.array_equal(outputs(first, cases), outputs(second, cases))


def test_all_the_svms_of_a_comparison_share_their_exchanges():
    rng = np.random.default_rng(3)
    trained = federation(deal(make_cases(*blobs(rng)), 3, rng), counts=(2, 4))
    _, result = trained.train()
    assert len(result.exhibits[0].rows) == 1 + 5 * 2
    assert [row[-1] for row in result.exhibits[0].rows].count(TARGET.name) == 1
    steps = sum(isinstance(query, HingeLoss) for query in trained.queries())
    assert len(trained.payloads) < min(100, steps / 3)


def test_no_array_in_the_model_grows_with_the_patients():
    def stored(patients):
        cases = make_cases(*blobs(np.random.default_rng(0), patients))
        return len(split(federation([cases], selection=()).train()[0])[1])

    assert stored(60) == stored(120)


def test_a_target_without_a_classifier_is_named():
    cases = make_cases(*blobs(np.random.default_rng(0)))
    with pytest.raises(InputError, match="kind"):
        Federation([cases], Svm(members={"m": columns(6)}, classifiers={})).train()


def test_the_stored_form_predicts_without_drawing_anything():
    """As released. If this fails, write a migration; never change the stored form below."""

    arrays = {}

    def array(values):
        arrays[str(len(arrays))] = np.array(values)
        return {"$array": str(len(arrays) - 1)}

    def machine(kernel, weights):
        selection = {"columns": array([1]), "axes": array([[4.0]]), "length": 2}
        design = {"selection": selection, "kernel": kernel, "sides": array([[-1, 1]])}
        return {"design": design, "weights": array([weights])}

    gaussian = {"frequencies": array([[np.pi, 0]]), "phases": array([0, np.pi / 2])}
    cubic = {"buckets": array([[0, 1]] * 3), "signs": array([[1, 1], [1, 1], [1, -1]]), "size": 4}
    stored = {
        "kind": "svm_member",
        "encoder": {"kind": "columns", "columns": ["x0", "x1"]},
        "scaler": {"mean": array([0.0, 1]), "spread": array([1.0, 2])},
        "machines": {
            "gaussian": machine(gaussian, [0.25, 9, 0.5]),  # on cos 2π and cos π/2
            "cubic": machine(cubic, [0.25, 0.125, 0.5, 1, 0]),  # on 8, 4, −2 and −1
        },
    }
    member = join(SvmMember, json.dumps(stored), safetensors.numpy.save(arrays), registry())
    predictions = member.predict(make_cases([[5, 3], [np.nan, np.nan]], "aa"), None)
    assert predictions["gaussian"][0, 1] == pytest.approx(1 / (1 + np.exp(-1.5)), abs=1e-5)
    assert predictions["cubic"][0, 1] == pytest.approx(1 / (1 + np.exp(-1.0)), abs=1e-5)
    assert np.isnan(predictions["cubic"][1]).all()
