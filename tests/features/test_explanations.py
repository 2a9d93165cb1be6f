"""Members that respond to a known patch must point at it."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import Columns, ImageEncoder, NetworkEncoder
from corneafed.features.explanation.grad_cam import explain_trained
from corneafed.features.joined import Joined
from corneafed.features.logits import Logits
from corneafed.features.scaler import Scaler
from corneafed.learners.closed_form.learner import Head, LinearMember
from corneafed.learners.gradient.architecture import ModelSpec
from corneafed.learners.gradient.finetune_network import FinetuneNetwork
from corneafed.learners.gradient.member import NetworkMember
from corneafed.learners.gradient.model_runner import ModelRunner, runner_for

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


class MeanColour(ImageEncoder):
    kind = "mean_colour"

    def extract(self, images, resources):
        return np.array([each.pixels(64).mean(axis=(0, 1)) for each in images])


CASE = Case("", "", "", images={"image": Spots()}, numbers={"x": 1.0})


def peak(explanation):
    heat = explanation.heat["kind"]
    return np.array(np.unravel_index(heat.argmax(), heat.shape)) / len(heat)


def linear(encoder, weights):
    scaler = Scaler(mean=np.zeros(len(weights)), spread=np.ones(len(weights)))
    heads = {"kind": Head(weights=np.array(weights, float), bias=np.zeros(2))}
    return LinearMember(encoder=encoder, scaler=scaler, heads=heads)


def at_random(encoder, resources):
    width = encoder.encode([CASE], resources).shape[1]
    return linear(encoder, np.random.default_rng(0).normal(size=(width, 2)))


@pytest.fixture
def resources():
    return Resources.default()


def backbone(resources, name="test_efficientnet"):
    return Backbone(name=name, weights="random").pinned(resources.weights)


@pytest.mark.parametrize(("outcome", "place"), [(0, RED_AT), (1, BLUE_AT)])
def test_occlusion_points_at_the_evidence_for_each_class(resources, outcome, place):
    encoder = Joined(parts=(Columns(columns=("x",)), MeanColour(picture="image")))
    member = linear(encoder, [[5, -5], [1, 0], [0, 0], [0, 1]])
    (explanation,) = member.explain(CASE, resources, {"kind": outcome})
    assert explanation.method == "occlusion"
    assert peak(explanation) == pytest.approx(place, abs=0.07)


@pytest.mark.parametrize(("outcome", "place"), [(0, RED_AT), (1, BLUE_AT)])
def test_grad_cam_points_at_the_evidence_for_each_class(outcome, place):
    class RedOrBlue(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Conv2d(3, 2, 8, stride=8)
            self.layer.weight.data = torch.eye(3)[[0, 2], :, None, None].repeat(1, 1, 8, 8)

        def forward(self, inputs):
            return {"kind": self.layer(inputs["pixels"].permute(0, 3, 1, 2)).mean((2, 3))}

    module = RedOrBlue()
    (explanation,) = explain_trained(
        ["image"], module, {"pixels": Spots().pixels(64)}, {"kind": outcome}
    )
    assert peak(explanation) == pytest.approx(place, abs=0.07)
    assert explanation.first_layer.std() > 0
    assert not module.layer._forward_hooks


def test_a_frozen_member_and_the_network_that_starts_at_it_give_one_heat_map(resources):
    """One finds the head's gradient by finite differences, and the other by backpropagation."""
    absent, image = (
        NetworkEncoder(picture=name, backbone=backbone(resources), size=128, spread=True)
        for name in ("absent", "image")
    )
    sitting_out = at_random(Joined(parts=(absent, image)), resources)
    assert sitting_out.explain(CASE, resources, {"kind": 1}) == []
    start = at_random(Joined(parts=(Columns(columns=("x",)), image)), resources)
    architecture = FinetuneNetwork(start=start, stages=1, mirror=False)
    spec = ModelSpec(architecture=architecture, targets=(TARGET,), seed=0)
    runner = ModelRunner(spec, resources.weights)
    trained = NetworkMember(spec=spec, tensors=runner.named(runner.initial))
    (one,), (other,) = (member.explain(CASE, resources, {"kind": 1}) for member in (start, trained))
    assert (one.image, other.image) == ("image", "image")
    np.testing.assert_allclose(one.heat["kind"], other.heat["kind"], atol=0.05)


def test_predicting_keeps_every_network_built_and_training_keeps_one(resources):
    start = linear(Columns(columns=("x",)), [[1, 0]])
    architecture = FinetuneNetwork(start=start, stages=0, mirror=False)
    a, b, c = (ModelSpec(architecture=architecture, targets=(TARGET,), seed=n) for n in range(3))
    first = runner_for(a, resources.weights, cache_size=2)
    runner_for(b, resources.weights, cache_size=2)
    assert runner_for(a, resources.weights, cache_size=2) is first
    runner_for(c, resources.weights)
    assert runner_for(a, resources.weights) is not first


@pytest.mark.parametrize("kind", [NetworkEncoder, Logits])
@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "squeezenet1_1"])
def test_any_family_of_backbone_has_a_heat_map_and_a_first_layer(resources, name, kind):
    encoder = kind(picture="image", backbone=backbone(resources, name), size=96)
    (explanation,) = at_random(encoder, resources).explain(CASE, resources, {"kind": 0})
    assert explanation.heat["kind"].max() == 1
    assert explanation.first_layer.std() > 0
