"""Only training steps may depend on whether the machine has bfloat16."""

import hashlib

import numpy as np
import pytest
import torch
from PIL import Image

from corneafed.common.cache import Cache
from corneafed.common.resources import Resources
from corneafed.common.spec import pack
from corneafed.data.cases import Case, Target
from corneafed.data.exports.images import ImageFile
from corneafed.features import frozen_forward, hardware
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import NetworkEncoder
from corneafed.features.logits import Logits
from corneafed.learners.gradient.architecture import ModelSpec
from corneafed.learners.gradient.batch import Sample
from corneafed.learners.gradient.classifiers import ImageClassifier
from corneafed.learners.gradient.local import train_locally
from corneafed.learners.gradient.model_runner import ModelRunner
from corneafed.learners.gradient.settings import Training


@pytest.fixture
def resources(tmp_path):
    return Resources(tmp_path / "weights", Cache(tmp_path / "features.sqlite"))


@pytest.fixture
def settings(resources):
    backbone = Backbone(name="test_resnet", weights="random").pinned(resources.weights)
    return {"picture": "map", "backbone": backbone, "size": 32}


@pytest.fixture
def case(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (32, 32, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    return Case("a", "p", "row 1", images={"map": ImageFile(tmp_path / "a.png", "row 1")})


@pytest.fixture
def claim(monkeypatch):
    """Makes this machine claim that a type is its fastest."""
    device, _ = hardware.hardware()

    def claim(dtype):
        for module in (hardware, frozen_forward):
            monkeypatch.setattr(module, "hardware", lambda: (device, dtype))
        frozen_forward.frozen_extractor.cache_clear()

    return claim


@pytest.mark.parametrize("kind", [NetworkEncoder, Logits])
def test_frozen_features_are_the_same_with_bfloat16(kind, settings, case, resources, claim):
    def features(dtype):
        claim(dtype)
        return kind(**settings).extract([case.images["map"]], resources)

    assert np.array_equal(features(torch.bfloat16), features(torch.float32))


def test_bfloat16_is_for_training_steps_and_never_for_scores(settings, case, resources, claim):
    network = ImageClassifier(**settings)
    target = Target(name="t", classes={"a": "A", "b": "B"})
    runner = ModelRunner(
        ModelSpec(architecture=network, targets=(target,), seed=0), resources.weights
    )
    samples, types = [Sample(network.example(case, resources), {"t": 1}, {"t": 1})] * 2, []
    conv = next(m for m in runner.module.modules() if isinstance(m, torch.nn.Conv2d))
    conv.register_forward_hook(lambda module, inputs, output: types.append(output.dtype))

    def scores():
        return np.append(runner.losses(samples), runner.outputs([case], resources)["t"])

    claim(torch.bfloat16)
    train_locally(runner, samples, Training(), round=1, rate=1e-3)
    claimed = scores()
    assert types == [torch.bfloat16, torch.float32, torch.float32]
    claim(torch.float32)
    assert np.array_equal(claimed, scores())


def test_features_cached_under_no_type_are_not_reused(settings, case, resources):
    encoder, image = NetworkEncoder(**settings), case.images["map"]
    fresh = encoder.extract([image], resources)
    digest = hashlib.sha256(pack(encoder.model_copy(update={"picture": ""}))).hexdigest()
    stale = {image.digest(): bytes(np.zeros_like(fresh, "<f4"))}
    resources.cache.put(f"{encoder.revision}-{digest}", stale)
    assert np.array_equal(encoder.encode([case], resources), fresh)


def test_a_gpu_does_not_round_to_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    with hardware.seeded(0):
        assert not torch.backends.cudnn.allow_tf32
    monkeypatch.setattr(hardware, "_uses_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: True)
    assert hardware.hardware.__wrapped__()[0].type == "cuda"
    assert not torch.backends.cudnn.allow_tf32
