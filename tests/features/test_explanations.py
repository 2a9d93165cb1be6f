"""Members that respond to a known patch must point at it."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from corneafed.common.resources import Workbench
from corneafed.data.cases import Case, Target
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import Columns, Network, PictureEncoder
from corneafed.features.explanation.grad_cam import of_trained
from corneafed.features.joined import Joined
from corneafed.features.logits import Logits
from corneafed.learners.closed_form.learner import Head, LinearMember
from corneafed.learners.closed_form.moments import Scaler
from corneafed.learners.gradient.architecture import Blueprint
from corneafed.learners.gradient.member import NetworkMember
from corneafed.learners.gradient.model_runner import Engine, engine_for
from corneafed.learners.gradient.refined import Refined

TARGET = Target(name="kind", classes={"a": "", "b": ""})
RED_AT, BLUE_AT = (0.25, 0.75), (0.75, 0.25)


@dataclass(frozen=True)
class Spots:
    def digest(self):
        return "spots"

    def pixels(self, size, crop=None):
        pixels = np.full((size, size, 3), 100, np.uint8)
        for channel, place in ((0, RED_AT), (2, BLUE_AT)):
            (top, left), side = (np.array(place) * size - size / 16).astype(int), size // 8
            pixels[top : top + side, left : left + side, channel] = 255
        return pixels


class MeanColour(PictureEncoder):
    kind = "mean_colour"

    def measure(self, pictures, bench):
        return np.array([each.pixels(64).mean(axis=(0, 1)) for each in pictures])


CASE = Case("", "", "", pictures={"image": Spots()}, numbers={"x": 1.0})


def peak(explanation):
    heat = explanation.heat["kind"]
    return np.array(np.unravel_index(heat.argmax(), heat.shape)) / len(heat)


def linear(encoder, weights):
    scaler = Scaler(mean=np.zeros(len(weights)), spread=np.ones(len(weights)))
    heads = {"kind": Head(weights=np.array(weights, float), bias=np.zeros(2))}
    return LinearMember(encoder=encoder, scaler=scaler, heads=heads)


def at_random(encoder, bench):
    width = encoder.encode([CASE], bench).shape[1]
    return linear(encoder, np.random.default_rng(0).normal(size=(width, 2)))


@pytest.fixture
def bench():
    return Workbench.default()


def backbone(bench, name="test_efficientnet"):
    return Backbone(name=name, weights="random").pinned(bench.weights)


@pytest.mark.parametrize(("outcome", "place"), [(0, RED_AT), (1, BLUE_AT)])
def test_occlusion_points_at_what_speaks_for_each_class(bench, outcome, place):
    encoder = Joined(parts=(Columns(columns=("x",)), MeanColour(picture="image")))
    member = linear(encoder, [[5, -5], [1, 0], [0, 0], [0, 1]])
    (found,) = member.explain(CASE, bench, {"kind": outcome})
    assert found.method == "occlusion"
    assert peak(found) == pytest.approx(place, abs=0.07)


@pytest.mark.parametrize(("outcome", "place"), [(0, RED_AT), (1, BLUE_AT)])
def test_grad_cam_points_at_what_speaks_for_each_class(outcome, place):
    class RedOrBlue(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Conv2d(3, 2, 8, stride=8)
            self.layer.weight.data = torch.eye(3)[[0, 2], :, None, None].repeat(1, 1, 8, 8)

        def forward(self, inputs):
            return {"kind": self.layer(inputs["pixels"].permute(0, 3, 1, 2)).mean((2, 3))}

    module = RedOrBlue()
    (found,) = of_trained(["image"], module, {"pixels": Spots().pixels(64)}, {"kind": outcome})
    assert peak(found) == pytest.approx(place, abs=0.07)
    assert found.first_layer.std() > 0
    assert not module.layer._forward_hooks


def test_a_frozen_member_and_the_network_that_starts_at_it_give_one_heat_map(bench):
    """One finds the head's slope by differences, and the other by backpropagation."""
    absent, image = (
        Network(picture=name, backbone=backbone(bench), size=128, spread=True)
        for name in ("absent", "image")
    )
    encoder = Joined(parts=(Columns(columns=("x",)), absent, image))
    start = at_random(encoder, bench)
    refined = Refined(start=start, stages=1, mirror=False)
    blueprint = Blueprint(architecture=refined, targets=(TARGET,), seed=0)
    engine = Engine(blueprint, bench.weights)
    trained = NetworkMember(blueprint=blueprint, tensors=engine.named(engine.initial))
    (one,), (other,) = (member.explain(CASE, bench, {"kind": 1}) for member in (start, trained))
    assert (one.picture, other.picture) == ("image", "image")
    np.testing.assert_allclose(one.heat["kind"], other.heat["kind"], atol=0.05)


def test_predicting_keeps_every_network_built_and_training_keeps_one(bench):
    start = linear(Columns(columns=("x",)), [[1, 0]])
    refined = Refined(start=start, stages=0, mirror=False)
    a, b, c = (Blueprint(architecture=refined, targets=(TARGET,), seed=n) for n in range(3))
    first = engine_for(a, bench.weights, held=2)
    engine_for(b, bench.weights, held=2)
    assert engine_for(a, bench.weights, held=2) is first
    engine_for(c, bench.weights)
    assert engine_for(a, bench.weights) is not first


@pytest.mark.parametrize("kind", [Network, Logits])
@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "squeezenet1_1"])
def test_any_family_of_backbone_has_a_heat_map_and_a_first_layer(bench, name, kind):
    encoder = kind(picture="image", backbone=backbone(bench, name), size=96)
    (found,) = at_random(encoder, bench).explain(CASE, bench, {"kind": 0})
    assert found.heat["kind"].max() == 1
    assert found.first_layer.std() > 0
