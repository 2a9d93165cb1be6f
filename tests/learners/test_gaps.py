"""A case with a gap is answered as a model fitted to its other features would answer it."""

from dataclasses import replace

import numpy as np
import pytest

from corneafed.common.spec import pack
from corneafed.data.cases import Target
from corneafed.features.encoders import Columns
from corneafed.features.joined import Joined
from corneafed.learners.closed_form.learner import ClosedForm, ScoreLeftOut
from corneafed.learners.closed_form.moments import responses, standardised_features
from corneafed.learners.closed_form.solver import Solver
from corneafed.learners.dp_linear.standardiser import Standardiser
from corneafed.learners.gradient.classifiers import Perceptron
from corneafed.learners.gradient.learner import Gradient
from corneafed.tasks.keratoconus.shapes import Shape
from tests.support import CLASSES, TARGET, Federation, columns, make_cases

NUMBER = Target(name="size", classes={"low": "", "high": ""}, edges=(300, 500, 700))


def eyes(count, seed=0):
    """Five indices, of which the first two and the last two are near-collinear; and the classes."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(0, 3, count)

    def drawn(means, spread):
        return rng.normal(np.array(means)[kind], spread)

    flat, thinnest = drawn([43, 44, 46.5], 1.4), drawn([545, 505, 455], 22)
    steep = flat + drawn([1, 1.8, 3.5], 0.6)
    rows = [flat, steep, drawn([0, 1, 4], 1), thinnest, thinnest + drawn([4, 9, 18], 2)]
    return np.column_stack(rows), np.array(CLASSES)[kind]


def blanked(features, positions, rows=slice(None)):
    features = features.copy()
    features[np.ix_(np.arange(len(features))[rows], positions)] = np.nan
    return features


def federation(features, labels, learner=None, **options):
    cases = make_cases(features, labels)
    if NUMBER in options.get("targets", ()):
        cases = [
            replace(case, labels={"size": "high" if v > 500 else "low"}, values={"size": v})
            for case, v in zip(cases, eyes(len(cases))[0][:, 3].tolist(), strict=True)
        ]
    learner = learner or ClosedForm(members={"all": columns(5)})
    return Federation([cases[n::3] for n in range(3)], learner, **options)


def member(*args, **options):
    return federation(*args, **options).train()[0].members["all"]


def said(trained, features):
    cases = make_cases(features, ["a"] * len(features))
    (outputs,) = trained.predict(cases, Federation([[]]).resources).values()
    return outputs


def accuracy(trained, features, labels):
    outputs = said(trained, features)
    assert np.isfinite(outputs).all()
    return np.mean(np.array(CLASSES)[outputs.argmax(axis=1)] == labels)


@pytest.fixture(scope="module")
def full():
    return member(*eyes(300))


@pytest.mark.parametrize("dropped", [[0], [1], [2], [3], [4], [0, 2, 3]])
def test_dropping_columns_costs_what_training_without_them_would(full, dropped):
    (features, labels), (new, truth) = eyes(300), eyes(1000, seed=1)
    refitted, new = member(blanked(features, dropped), labels), blanked(new, dropped)
    assert accuracy(full, new, truth) == pytest.approx(accuracy(refitted, new, truth), abs=0.02)


def test_a_number_is_estimated_from_the_columns_present():
    (features, labels), (new, _) = eyes(300), eyes(500, seed=1)
    trained = member(blanked(features, [4], slice(100)), labels, targets=(NUMBER,))
    assert np.abs(said(trained, blanked(new, [3]))[:, 0] - new[:, 3]).mean() < 5


def test_gaps_that_go_with_a_class_teach_nothing_false():
    (features, labels), (new, truth) = eyes(300), eyes(1000, seed=1)
    lacking = np.random.default_rng(2).random(300) < np.where(labels == "c", 0.1, 0.7)
    model, result = federation(blanked(features, [2, 3], lacking), labels).train()
    without = member(blanked(features, [2, 3]), labels)
    assert accuracy(model.members["all"], new, truth) > accuracy(without, new, truth) + 0.02
    assert result.targets["kind"].ensemble.cases == 300


def test_a_column_that_a_class_never_has_is_ignored():
    features, labels = eyes(300)
    model, result = federation(blanked(features, [3], labels == "a"), labels).train()
    trained = model.members["all"]
    assert said(trained, features) == pytest.approx(said(trained, blanked(features, [3])))
    assert "ignores x3" in " ".join(result.notes)


@pytest.mark.parametrize("target", [TARGET, NUMBER])
def test_without_gaps_the_pairwise_heads_are_the_solvers(target):
    run = federation(*eyes(90), targets=(target,))
    sent = []
    notify = run.aggregator.notify
    run.aggregator.notify = lambda notice: (sent.append(notice), notify(notice))
    run.train()
    (totals,) = (each for each in sent if isinstance(each, ScoreLeftOut))
    site = run.sites()[0]
    cases, scores = standardised_features(site, totals.encoder, totals.scaler)
    shared = {"responses": responses(site, target.name)[cases], "patients": cases // 2}
    penalties, every = np.array([0.1, 20]), np.ones_like(scores, dtype=bool)
    found = totals.pairwise(target).left_out(penalties, scores=scores, used=every, **shared)
    expected = Solver(totals.moments).left_out(
        target.name, penalties, standardised=scores, numeric=target.numeric, **shared
    )
    if not target.numeric:
        found, expected = (each[..., 1:3] - each[..., :1] for each in (found, expected))
    assert found == pytest.approx(expected, abs=1e-4)


def test_too_few_patients_save_no_covariance_and_sit_out_other_gaps():
    features, labels = eyes(45)
    model, result = federation(blanked(features, [2], slice(15)), labels).train()
    trained = model.members["all"]
    assert not trained.covariances
    assert np.isfinite(said(trained, blanked(features, [2]))).all()
    assert np.isnan(said(trained, blanked(features, [3]))).all()
    assert "only a case that has x0, x1, x3, x4" in " ".join(result.notes)


def test_an_older_model_keeps_its_answers_and_sits_out_a_gap(full):
    older, (new, _) = full.model_copy(update={"covariances": {}}), eyes(20, seed=1)
    outputs = said(older, blanked(new, [3], slice(5)))
    assert np.isnan(outputs[:5]).all()
    assert outputs[5:] == pytest.approx(said(full, new)[5:])


def test_a_wide_member_that_lacks_a_part_answers_from_the_others():
    def padded(features, seed):
        return np.hstack([features, np.random.default_rng(seed).normal(size=(len(features), 40))])

    (features, labels), (new, truth) = eyes(300), eyes(500, seed=1)
    features, new = padded(features, 2), blanked(padded(new, 3), [2, 3])
    rest = Columns(columns=("x0", "x1", "x4")), columns(40, start=5)
    wide = member(
        features, labels, ClosedForm(members={"all": Joined(parts=(columns(2, start=2), *rest))})
    )
    refitted = member(features, labels, ClosedForm(members={"all": Joined(parts=rest)}))
    assert not wide.covariances
    assert accuracy(wide, new, truth) == pytest.approx(accuracy(refitted, new, truth), abs=0.02)


def test_two_models_do_not_give_away_the_patient_whom_one_lacks(full):
    features, labels = eyes(300)

    def sums(trained, rows):
        """What the saved means say of all the patients' sum, and of the sum of class a."""
        head, scaler = trained.covariances["kind"], trained.scaler
        of_class = np.linalg.solve(head.whitening, head.effects)[:, 0] * scaler.spread + scaler.mean
        return np.array([scaler.mean * len(rows), of_class * np.sum(labels[rows] == "a")])

    errors, everyone = [], np.arange(300)
    for patient in np.flatnonzero(labels == "a")[:5]:
        rest = np.delete(everyone, patient)
        found = sums(full, everyone) - sums(member(features[rest], labels[rest]), rest)
        errors.append(np.abs(found - features[patient]) / features[labels == "a"].std(axis=0))
    # Guessing the class's mean gives 0.67, and exact means give 0.
    assert np.median(errors, axis=(0, 2)).min() > 0.5


def test_rounding_costs_no_accuracy(full, monkeypatch):
    monkeypatch.setattr("corneafed.learners.closed_form.learner.rounding_step", lambda *_: 1e-12)
    new, exact = eyes(2000, seed=1), member(*eyes(300))
    assert pack(exact) != pack(full)
    assert accuracy(full, *new) == pytest.approx(accuracy(exact, *new), abs=0.005)


def test_a_perceptron_fills_a_gap_from_the_other_columns():
    table = Perceptron(columns=columns(5).columns)
    learner = Gradient(members={"all": table, "same": table}, training={"rounds": 1})
    trained, (new, truth) = member(*eyes(300), learner), eyes(50, seed=1)
    network = trained.spec.architecture
    whole, partial = (
        np.array([network.example(case, None)["numbers"] for case in make_cases(rows, truth)])
        for rows in (new, blanked(new, [3]))
    )
    assert np.std(whole[:, 3] - partial[:, 3]) < 0.2 * whole[:, 3].std()
    older = trained.spec.model_copy(
        update={"architecture": network.model_copy(update={"whitening": None})}
    )
    outputs = said(trained.model_copy(update={"spec": older}), blanked(new, [3], slice(5)))
    assert np.isnan(outputs[:, 0]).tolist() == [True] * 5 + [False] * 45


def test_a_private_member_fills_a_gap_from_reference_cases():
    part, (new, _) = Standardiser.public(columns(5), make_cases(*eyes(200)), None), eyes(50, seed=1)
    assert np.std((part(blanked(new, [3])) - part(new))[:, 3]) < 0.2 * part(new)[:, 3].std()
    assert not part(np.full((1, 5), np.nan)).any()


def test_a_learner_names_the_columns_that_share_a_gram_matrix_with_an_image():
    image, first, second = Shape(picture="sagittal"), columns(1), columns(2, start=1)

    def exposed(*members):
        return ClosedForm(members=dict(zip("xyz", members, strict=False))).exposed_columns()

    assert exposed(image, Joined(parts=(first, second))) == ()
    assert exposed(second, Joined(parts=(image, first))) == ("x0",)
    assert len(exposed(Joined(parts=(first, second)), Joined(parts=(image, first)))) == 3
