from dataclasses import replace

import numpy as np
import pytest

from corneafed.evaluation.predictions import PREDICTIONS
from corneafed.features.encoders import NetworkEncoder
from corneafed.features.joined import Joined
from corneafed.learners.closed_form.learner import LinearMember
from corneafed.learners.gradient import rounds
from corneafed.learners.gradient.architecture import ModelSpec
from corneafed.learners.gradient.finetune import Finetune
from corneafed.learners.gradient.finetune_network import FinetuneNetwork
from corneafed.learners.gradient.member import NetworkMember
from corneafed.learners.gradient.model_runner import ModelRunner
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


def test_the_start_is_kept_when_validation_prefers_it(monkeypatch):
    _, model, result = finetuned(
        monkeypatch, cases_with_images(), {"map": encoder()}, [1, 1.2, 1.1]
    )
    assert isinstance(model.members["map"], LinearMember)
    assert "the start was kept" in result.notes[-1]
    curves, table = result.exhibits
    assert curves.lines == {"map": ((0, 1), (1, 1.2), (2, 1.1))}
    assert all(start == finish for *_, start, finish in table.rows)


def test_a_better_round_is_what_is_saved_scored_and_compared(monkeypatch, tmp_path):
    members = {"map": encoder(), "table": columns(6)}
    federation, model, result = finetuned(
        monkeypatch, cases_with_images(contrast=15), members, [1, 0.5, 2]
    )
    assert [type(each) for each in model.members.values()] == [NetworkMember, LinearMember]
    auc = {row[1]: row[3:] for row in result.exhibits[1].rows if row[2] == "AUC"}
    assert auc["table"][0] == auc["table"][1]
    assert auc["map"][0] != auc["map"][1] == result.targets["kind"].members["map"].auc

    white = replace(
        cases_with_images(1)[0], images={"map": ArrayImage(np.full((8, 8, 3), 255, np.uint8))}
    )
    assert model.members["map"].unfamiliar([white], federation.resources).tolist() == [True]

    model.save(tmp_path, weights=federation.resources.weights)
    elsewhere = replace(federation.resources, weights=tmp_path / "backbones")
    for site in federation.sites():
        votes = load_model(tmp_path).votes(site.cases, elsewhere)["kind"]
        for name, scored in site.state[PREDICTIONS]["kind"].items():
            assert np.isnan(scored[site.training]).all()
            held_out = ~site.training
            np.testing.assert_allclose(scored[held_out], votes[name][held_out], atol=1e-3)


def test_the_start_is_fitted_without_the_held_out_patients(monkeypatch):
    cases = cases_with_images()
    federation, model, _ = finetuned(monkeypatch, cases, {"table": columns(6)}, [1, 1])
    held_out = {s.cases[i].id for s in federation.sites() for i in np.flatnonzero(~s.training)}
    changed = [replace(c, labels={"kind": "c"}) if c.id in held_out else c for c in cases]
    _, other, _ = finetuned(monkeypatch, changed, {"table": columns(6)}, [1, 1])
    assert np.array_equal(*(m.members["table"].heads["kind"].weights for m in (model, other)))


def test_naming_one_setting_keeps_the_low_default_rate():
    members = {"table": columns(6)}
    training = Finetune(members=members, training={"rounds": 9}).training
    assert (training.rounds, training.learning_rate) == (9, 5e-6)
