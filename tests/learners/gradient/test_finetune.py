from dataclasses import replace

import numpy as np
import pytest

from corneafed.data.folds import VALIDATION
from corneafed.evaluation.predictions import PREDICTIONS
from corneafed.features.encoders import NetworkEncoder
from corneafed.features.joined import Joined
from corneafed.learners.closed_form.learner import ClosedForm, LinearMember
from corneafed.learners.gradient import rounds
from corneafed.learners.gradient.architecture import ModelSpec
from corneafed.learners.gradient.finetune import Finetune
from corneafed.learners.gradient.finetune_network import FinetuneNetwork
from corneafed.learners.gradient.member import NetworkMember
from corneafed.learners.gradient.model_runner import ModelRunner
from corneafed.learners.gradient.queries import TrainRound
from corneafed.learners.gradient.settings import Training
from corneafed.studies.saved_model import load_model
from tests.learners.gradient.drawn import ArrayImage, backbone, cases_with_images
from tests.support import TARGET, Federation, columns, deal


def encoder(**settings):
    return NetworkEncoder(
        picture="map", backbone=backbone("test_efficientnet"), size=32, **settings
    )


def finetuned(monkeypatch, cases, members, losses):
    """`losses` stand in for validation, to decide which round is kept."""
    scripted = iter(losses)
    monkeypatch.setattr(rounds.ValidationLoss, "read", lambda *_: next(scripted))
    training = Training(rounds=len(losses) - 1, learning_rate=1e-3)
    learner = Finetune(members=members, training=training)
    federation = Federation(deal(cases, 2, np.random.default_rng(0)), learner)
    return federation, *federation.train()


@pytest.mark.parametrize("joined", [False, True])
def test_the_network_begins_at_the_closed_form_solution(monkeypatch, joined):
    cases = cases_with_images(contrast=15)
    cases[:9] = [replace(case, images={}) for case in cases[:9]]
    cases[6:12] = [replace(case, numbers={}) for case in cases[6:12]]
    member = Joined(parts=(columns(6), encoder())) if joined else encoder(spread=True, depths=5)
    federation, model, _ = finetuned(monkeypatch, cases, {"one": member}, [1, 2])
    start, resources = model.members["one"], federation.resources
    network = FinetuneNetwork(start=start, stages=1, mirror=False)
    runner = ModelRunner(
        ModelSpec(architecture=network, targets=(TARGET,), seed=0), resources.weights
    )
    expected = start.predict(cases, resources)["kind"]
    if joined:
        assert np.isfinite(expected[[0, 11]]).all()
        expected[:12] = np.nan  # only the start has heads for a missing part
    assert np.nanstd(expected) > 0.05
    np.testing.assert_allclose(runner.outputs(cases, resources)["kind"], expected, atol=1e-3)


@pytest.mark.parametrize("losses", [[1, 1.2, 1.1], [1, 0.9, 0.95]])
def test_without_a_clear_gain_the_run_is_the_closed_form_on_all_patients(monkeypatch, losses):
    cases, members = cases_with_images(contrast=15), {"map": encoder(), "table": columns(6)}
    federation, model, result = finetuned(monkeypatch, cases, members, losses)
    shares = deal(cases, 2, np.random.default_rng(0))
    solved, expected = Federation(shares, ClosedForm(members=members)).train()
    assert "the network stays frozen" in result.notes[-1]
    assert result.exhibits[0].lines == {"map": tuple(enumerate(losses))}
    assert (result.holds_out, result.trained) == (False, expected.trained)
    assert result.targets["kind"].ensemble == expected.targets["kind"].ensemble
    first, second = (m.fuse(m.votes(cases, federation.resources))["kind"] for m in (model, solved))
    np.testing.assert_allclose(first, second)


def test_a_clear_gain_is_scored_on_held_out_patients_then_repeated_on_all(monkeypatch, tmp_path):
    cases, members = cases_with_images(contrast=15), {"map": encoder(), "table": columns(6)}
    federation, model, result = finetuned(monkeypatch, cases, members, [1, 0.5, 2])
    assert [type(each) for each in model.members.values()] == [NetworkMember, LinearMember]
    auc = {row[1]: row[3:] for row in result.exhibits[1].rows if row[2] == "AUC"}
    assert auc["map"][0] != auc["map"][1] == result.targets["kind"].members["map"].auc
    assert result.holds_out

    sites = federation.sites()
    steps = [each for each in federation.queries() if isinstance(each, TrainRound)]
    assert [each.round for each in steps] == [1, 2, 1]
    assert steps[0].patients < steps[-1].patients == 60
    for site in sites:
        scored = site.state[PREDICTIONS]["kind"]["map"]
        assert np.isnan(scored[:, 0]).tolist() == (site.folds > VALIDATION).tolist()

    white = replace(cases[0], images={"map": ArrayImage(np.full((8, 8, 3), 255, np.uint8))})
    assert model.members["map"].unfamiliar([white], federation.resources).tolist() == [True]
    model.save(tmp_path, weights=federation.resources.weights)
    elsewhere = replace(federation.resources, weights=tmp_path / "backbones")
    np.testing.assert_allclose(
        load_model(tmp_path).votes(cases, elsewhere)["kind"]["map"],
        model.votes(cases, federation.resources)["kind"]["map"],
    )


def test_a_tuned_network_is_scored_as_it_was_before_it_saw_the_held_out_patients(monkeypatch):
    def scores(cases):
        federation, *_ = finetuned(monkeypatch, cases, {"map": encoder()}, [1, 0.5])
        sites = federation.sites()
        held_out = {s.cases[i].id for s in sites for i in np.flatnonzero(s.folds <= VALIDATION)}
        return np.vstack([s.state[PREDICTIONS]["kind"]["map"] for s in sites]), held_out

    cases = cases_with_images()
    before, held_out = scores(cases)
    after, _ = scores([replace(c, labels={"kind": "c"}) if c.id in held_out else c for c in cases])
    assert np.isfinite(before).any()
    np.testing.assert_array_equal(before, after)


def test_naming_one_setting_keeps_the_low_default_rate():
    members = {"table": columns(6)}
    training = Finetune(members=members, training={"rounds": 9}).training
    assert (training.rounds, training.learning_rate) == (9, 5e-6)
