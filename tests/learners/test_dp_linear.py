import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from sklearn.metrics import roc_auc_score

from corneafed.common.resources import Resources
from corneafed.common.spec import join
from corneafed.data.cases import Case, Target
from corneafed.federation.dp.accounting import Budget
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.dp_linear.heads import ProjectedMember
from corneafed.learners.dp_linear.projection import fit_projection
from corneafed.learners.gradient.finetune import Finetune
from corneafed.studies.registry import registry
from tests.support import TARGET, Federation, columns, deal, make_cases

WIDTH = 30
NUMBER = Target(name="number", classes={"low": "", "high": ""}, edges=(0, 50, 100))


def patients(rng, count, separation):
    kind = rng.integers(3, size=count)
    features = 3 + rng.normal(size=(count, WIDTH)) + separation * np.eye(3, WIDTH)[kind]
    return make_cases(features, np.array(list(TARGET.classes))[kind])


def trained(cases, epsilon, *, kind=ClosedForm, **settings):
    learner = kind(members={"all": columns(WIDTH)}).with_dp(Budget(epsilon=epsilon))
    shares = deal(cases, 3, np.random.default_rng(0))
    federation = Federation(shares, learner, epsilon=epsilon, **settings)
    model, result = federation.train()
    return lambda unseen: model.fuse(model.votes(unseen, federation.resources)), result


@pytest.mark.parametrize("kind", [ClosedForm, Finetune])
def test_a_private_model_learns_and_its_report_is_about_right(kind):
    rng = np.random.default_rng(0)
    predict, result = trained(patients(rng, 900, 2), 30, kind=kind)
    unseen = patients(rng, 900, 2)
    auc = roc_auc_score(
        [c.labels["kind"] for c in unseen], predict(unseen)["kind"], multi_class="ovr"
    )
    assert auc > 0.85
    assert result.targets["kind"].ensemble.auc.value == pytest.approx(auc, abs=0.07)


def test_labels_that_mean_nothing_are_not_reported_above_chance():
    _, result = trained(patients(np.random.default_rng(0), 300, 0), 200)
    assert 0.35 < result.targets["kind"].ensemble.auc.value < 0.56


def test_a_number_is_learnt_and_its_error_reported():
    def numbered(count):
        cases = patients(rng, count, 0)
        values = [float(np.clip(50 + 20 * (case.numbers["x0"] - 3), 0, 100)) for case in cases]
        return [
            replace(case, labels={"number": NUMBER.band(value)}, values={"number": value})
            for case, value in zip(cases, values, strict=True)
        ]

    rng = np.random.default_rng(0)
    predict, result = trained(numbered(600), 30, targets=(NUMBER,))
    unseen = numbered(600)
    truth = np.array([case.values["number"] for case in unseen])
    error = np.abs(predict(unseen)["number"][:, 0] - truth).mean()
    assert error < 0.75 * np.abs(truth - 50).mean()
    assert result.targets["number"].ensemble.errors.mae.value == pytest.approx(error, abs=3)


def test_a_stored_private_member_still_predicts():
    """As released. If this fails, write a migration; never change the stored form below."""
    part = {name: {"$array": name} for name in ("mean", "axes", "centre")}
    stored = {
        "kind": "projected",
        "parts": [part | {"encoder": {"kind": "columns", "columns": ["kmax"]}}],
        "targets": [{"name": "diagnosis", "classes": {"normal": "", "keratoconus": ""}}],
        "weights": {"diagnosis": {"$array": "weights"}},
    }
    arrays = {
        "mean": [47.0],
        "axes": [[0.5]],
        "centre": [0.5],
        "weights": [[0, np.log(3)], [0, 10]],
    }
    tensors = safetensors.numpy.save({name: np.array(each) for name, each in arrays.items()})
    member = join(ProjectedMember, json.dumps(stored), tensors, registry())
    cases = [Case("", "", "", numbers=each) for each in ({"kmax": 49}, {"kmax": 47.5}, {})]
    steep, flat, absent = member.predict(cases, Resources.default())["diagnosis"]
    assert [steep[1] / steep[0], flat[1] / flat[0]] == pytest.approx([3 * np.e**3, np.e**3 / 3])
    assert np.isnan(absent).all()


@pytest.mark.slow
def test_the_public_exams_reach_their_targets(public_data):
    from benchmarks.privacy import curve

    _, at_one, at_three = curve(public_data, epsilons=(1, 3))[..., 0].mean(axis=0)
    assert at_one >= 0.82
    assert at_three >= 0.85


def test_one_feature_far_outside_the_reference_does_not_decide_a_case():
    reference = np.random.default_rng(0).normal(size=(200, 1)) + np.zeros(40)
    reference += np.random.default_rng(1).normal(0, 0.1, reference.shape)
    steep = np.full((1, 40), 1.0)
    odd = np.column_stack([[-1000.0], steep[:, 1:]])
    part = fit_projection(columns(40), reference, np.random.default_rng(0))
    assert part(odd)[0, 0] / part(steep)[0, 0] == pytest.approx(0.9, abs=0.05)
