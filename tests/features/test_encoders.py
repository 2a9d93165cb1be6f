import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from corneafed.common.cache import Cache
from corneafed.common.errors import CorneafedError, InputError
from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.data.exports.images import ImageFile
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import NetworkEncoder

TINY = Backbone(name="test_efficientnet", weights="random")


@pytest.fixture
def resources(tmp_path):
    return Resources(tmp_path / "weights", Cache(tmp_path / "features.sqlite"))


@pytest.fixture
def extracted(monkeypatch):
    """The number of images that each call has put through a network."""
    counts, extract = [], NetworkEncoder.extract

    def counting(self, images, resources):
        counts.append(len(images))
        return extract(self, images, resources)

    monkeypatch.setattr(NetworkEncoder, "extract", counting)
    return counts


def case(path, seed=None):
    if seed is not None:
        pixels = np.random.default_rng(seed).integers(0, 255, (40, 40, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(path)
    return Case(path.name, "p", "row 1", images={"map": ImageFile(path, "row 1")})


def test_features_are_cached_by_content_backbone_and_preprocessing(tmp_path, resources, extracted):
    encoder = NetworkEncoder(picture="map", backbone=TINY.pinned(resources.weights), size=32)
    first = encoder.encode([case(tmp_path / "a.png", seed=0)], resources)
    renamed = case(shutil.copy(tmp_path / "a.png", tmp_path / "b.png"))
    assert np.array_equal(encoder.encode([renamed], resources), first)
    assert extracted == [1]

    other = Backbone(name="test_resnet", weights="random").pinned(resources.weights)
    for change in ({"size": 40}, {"crop": 0.5}, {"spread": True}, {"backbone": other}):
        encoder.model_copy(update=change).encode([renamed], resources)
    assert not np.array_equal(encoder.encode([case(tmp_path / "a.png", seed=1)], resources), first)
    assert extracted == [1] * 6


def test_a_site_without_the_image_gives_rows_of_the_same_length(tmp_path, resources):
    encoder = NetworkEncoder(picture="map", backbone=TINY.pinned(resources.weights), size=32)
    lacking = Case("c", "p", "row 2")
    mixed = encoder.encode([lacking, case(tmp_path / "a.png", seed=0)], resources)
    assert np.isnan(mixed).all(axis=1).tolist() == [True, False]
    assert encoder.encode([lacking], resources).shape == (1, mixed.shape[1])
    assert encoder.encode([], resources).shape == (0, mixed.shape[1])


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "efficientnet_b0.ra_in1k"])
def test_features_agree_with_plain_float32_timm(resources, name):
    backbone = Backbone(name=name).pinned(resources.weights)
    coarse = np.random.default_rng(0).integers(0, 255, (2, 8, 8, 3), dtype=np.uint8)
    pixels = coarse.repeat(8, axis=1).repeat(8, axis=2)
    images = [Mock(pixels=Mock(return_value=each)) for each in pixels]
    features = NetworkEncoder(picture="map", backbone=backbone, size=64).extract(images, resources)
    plain = timm.create_model(backbone.name, pretrained=True, features_only=True).eval()
    batch = (pixels / 255 - timm.data.IMAGENET_DEFAULT_MEAN) / timm.data.IMAGENET_DEFAULT_STD
    with torch.no_grad():
        maps = plain(torch.tensor(batch).float().permute(0, 3, 1, 2))[-3:]
    expected = np.hstack([each.mean((2, 3)) for each in maps])
    assert np.linalg.norm(features - expected) < 1e-4 * np.linalg.norm(expected)


def test_weights_that_cannot_be_fetched_are_an_error(resources, monkeypatch):
    def unreachable(*args, **kwargs):
        raise ConnectionError("no route")

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", unreachable)
    with pytest.raises(CorneafedError, match=r"could not be fetched.*no route"):
        Backbone(name="resnet18.a1_in1k").pinned(resources.weights)
    assert not resources.weights.exists()


def test_an_unknown_backbone_gets_the_near_match(resources):
    with pytest.raises(InputError, match="Did you mean resnet18"):
        Backbone(name="resnet_18").pinned(resources.weights)


@pytest.mark.parametrize("name", ["hf-hub:timm/resnet18", "local-dir:/models", "../resnet18"])
def test_a_backbone_is_a_plain_name(name):
    with pytest.raises(ValueError, match="name"):
        Backbone(name=name)


def test_altered_weights_are_refused(resources):
    backbone = TINY.pinned(resources.weights)
    (file,) = resources.weights.glob("*.safetensors")
    file.write_bytes(file.read_bytes()[:-1] + b"x")
    with pytest.raises(CorneafedError, match="damaged"):
        backbone.read(resources.weights)
