import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from sklearn.metrics import roc_auc_score

from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.common.spec import join
from corneafed.cornea.reference import reference_exams
from corneafed.data.cases import Case, Target
from corneafed.data.folds import FoldScheme
from corneafed.features.encoders import Columns
from corneafed.features.joined import Joined
from corneafed.federation.dp.accounting import Budget
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.dp_linear.heads import ProjectedMember, StandardisedMember
from corneafed.learners.dp_linear.learner import MEMBER
from corneafed.learners.dp_linear.projection import fit_projection
from corneafed.learners.dp_linear.standardiser import Standardiser
from corneafed.learners.gradient.finetune import Finetune
from corneafed.studies.recipes import load_recipe
from corneafed.studies.registry import registry, task_named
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

    aucs = curve("keratoconus", public_data, [1, 3])["diagnosis, AUC"]
    floor, at_one, at_three = aucs.mean(axis=0)
    assert at_one >= 0.89
    assert at_three > floor


@pytest.mark.slow
def test_private_ulcer_models_are_well_above_chance(public_data):
    from benchmarks.privacy import curve

    assert curve("ulcer", public_data, [3])["pattern, AUC"][:, 1].mean() >= 0.65


def test_one_feature_far_outside_the_reference_does_not_decide_a_case():
    reference = np.random.default_rng(0).normal(size=(200, 1)) + np.zeros(40)
    reference += np.random.default_rng(1).normal(0, 0.1, reference.shape)
    steep = np.full((1, 40), 1.0)
    odd = np.column_stack([[-1000.0], steep[:, 1:]])
    part = fit_projection(columns(40), reference, np.random.default_rng(0))
    assert part(odd)[0, 0] / part(steep)[0, 0] == pytest.approx(0.9, abs=0.05)


POWER, THICKNESS = Columns(columns=("kmax",)), Columns(columns=("thinnest",))


def measured(rng, sizes, *, only=None):
    """Classes that differ only in how far they lie along one direction, away from the reference."""
    kind = np.repeat(np.arange(3), sizes)
    kmax, thinnest = 50 + 5 * kind + rng.normal(0, 2, (2, len(kind)))
    numbers = [{"kmax": k, "thinnest": 1000 - 10 * t} for k, t in zip(kmax, thinnest, strict=True)]
    cases = make_cases(np.empty((len(kind), 0)), np.array(list(TARGET.classes))[kind])
    return [
        replace(case, numbers={only: each[only]} if only else each)
        for case, each in zip(cases, numbers, strict=True)
    ]


def trained_on_measurements(shares, epsilon, kind=ClosedForm):
    recipe = kind(members={"all": columns(3)}, private_members={"a": POWER, "b": THICKNESS})
    federation = Federation(shares, recipe.with_dp(Budget(epsilon=epsilon)), epsilon=epsilon)
    model, _ = federation.train()
    assert isinstance(model.members[MEMBER], StandardisedMember)

    def accuracy(unseen):
        predicted = model.fuse(model.votes(unseen, federation.resources))["kind"].argmax(axis=1)
        return np.mean(
            np.array(list(TARGET.classes))[predicted] == [c.labels["kind"] for c in unseen]
        )

    return accuracy


@pytest.mark.parametrize("kind", [ClosedForm, pytest.param(Finetune, marks=pytest.mark.slow)])
def test_sites_that_each_have_one_private_member_both_teach_it(kind):
    rng, inputs = np.random.default_rng(0), ("kmax", "thinnest")
    shares = [measured(rng, [150] * 3, only=name) for name in inputs]
    accuracy = trained_on_measurements(shares, 100, kind)
    # Two classes of three is the most that the sign of one measurement can tell apart.
    for name in (*inputs, None):
        assert accuracy(measured(rng, [200] * 3, only=name)) > 0.7


def test_an_empty_class_does_not_silence_the_others():
    rng = np.random.default_rng(0)
    accuracy = trained_on_measurements([measured(rng, [0, 600, 300])], 30)
    assert accuracy(measured(rng, [0, 200, 200])) > 0.8


def test_a_measurement_keeps_its_size_up_to_a_limit():
    part = Standardiser(encoder=POWER, centre=np.array([44.0]), scale=np.array([2.0]))
    member = StandardisedMember(parts=(part,), targets=(TARGET,), weights={})
    rows = member.design([part(np.array([[44.2], [44.4], [1e308], [np.nan]]))])
    assert rows[:, 0] == pytest.approx([0.1, 0.2, 2, 0], abs=1e-3)
    assert rows.any(axis=1).tolist() == [True, True, True, False]


def test_a_private_member_with_no_public_scale_is_refused_before_any_budget_is_spent():
    recipe = ClosedForm(members={"all": POWER}, private_members={"other": columns(1)})
    with pytest.raises(InputError, match="columns of x0: it has no public scale"):
        recipe.with_dp(Budget(epsilon=1)).budget_requests([TARGET], FoldScheme(), reference_exams())


def test_an_exact_run_neither_reads_nor_counts_the_private_members():
    both = Joined(parts=(POWER, THICKNESS))
    recipe = ClosedForm(members={"all": columns(1)}, private_members={"both": both})
    assert list(recipe.inputs()) == list(recipe.counted()) == ["x0"]
    assert recipe.with_dp(Budget(epsilon=1)).inputs() == ["kmax", "thinnest"]


@pytest.mark.parametrize("recipe", ["fast", "finetune"])
@pytest.mark.parametrize("name", ["keratoconus", "progression", "ulcer"])
def test_these_recipes_learn_privately_from_measurements_of_their_task(name, recipe):
    task = task_named(name)
    learner = load_recipe(task, recipe).learner.with_dp(Budget(epsilon=1))
    assert set(learner.inputs()) <= set(task.inputs)
    prior = learner.prior_only(task.targets, task.reference()[:9], Resources.default())
    assert isinstance(prior, StandardisedMember)
    assert sum(len(part.scale) for part in prior.parts) <= 21
