import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision

from corneafed.common.errors import CorneafedError, InputError
from corneafed.features import model_zoo
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import NetworkEncoder
from corneafed.features.feature_extractor import FeatureExtractor, load_network
from corneafed.features.frozen_forward import frozen_extractor
from corneafed.learners.closed_form.learner import ClosedForm
from tests.support import Federation, blobs, make_cases

PIXELS = np.random.default_rng(0).integers(0, 255, (2, 64, 64, 3), dtype=np.uint8)


def pinned(name, store, weights="random"):
    return Backbone(name=name, weights=str(weights)).pinned(store)


class Trap:
    """Creates the file `marker` if it is ever unpickled."""

    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


@pytest.mark.parametrize("form", ["safetensors", "plain", "checkpoint"])
def test_a_weights_file_is_read_as_people_save_it(tmp_path, form):
    state = timm.create_model("test_resnet", num_classes=7).state_dict()
    file = tmp_path / ("own.safetensors" if form == "safetensors" else "own.pth")
    if form == "safetensors":
        safetensors.torch.save_file(state, file)
    elif form == "plain":
        torch.save({key: t for key, t in state.items() if not key.startswith("fc.")}, file)
    else:
        torch.save({"epoch": 3, "state_dict": {f"module.{k}": t for k, t in state.items()}}, file)
    backbone = pinned("test_resnet", tmp_path / "store", file)
    assert backbone.is_pinned
    built = load_network(backbone, tmp_path / "store").state_dict()
    assert all(torch.equal(built[k], t) for k, t in state.items() if not k.startswith("fc."))


def test_a_weights_file_cannot_run_code(tmp_path):
    torch.save({"weight": Trap(tmp_path / "ran")}, tmp_path / "own.pth")
    with pytest.raises(InputError, match="only a network's tensors"):
        pinned("test_resnet", tmp_path, tmp_path / "own.pth")
    assert not (tmp_path / "ran").exists()


def test_a_wrong_weights_file_is_named(tmp_path):
    file, state = tmp_path / "own.pth", timm.create_model("test_resnet").state_dict()
    with pytest.raises(InputError, match=r"there is no .*own\.pth"):
        pinned("test_resnet", tmp_path, file)
    torch.save(state, file)
    with pytest.raises(InputError, match="does not hold the weights of test_efficientnet"):
        pinned("test_efficientnet", tmp_path, file)
    torch.save(state | {"bn1.bias": state["bn1.bias"] * torch.nan}, file)
    with pytest.raises(InputError, match="not finite"):
        pinned("test_resnet", tmp_path, file)


@pytest.mark.parametrize("weights", ["pretrained", "random", "../own.safetensors", "A" * 64])
def test_a_site_takes_weights_by_their_hash_and_no_other_way(monkeypatch, weights):
    monkeypatch.setattr(model_zoo, "_create", lambda *_: pytest.fail("a network was built"))
    encoder = NetworkEncoder(picture="map", backbone=Backbone(name="test_resnet", weights=weights))
    cases = make_cases(*blobs(np.random.default_rng(0)))
    with pytest.raises(CorneafedError, match="not named by their SHA-256"):
        encoder.at(Federation([cases], ClosedForm(members={"map": encoder})).sites()[0])


def test_torchvisions_weights_are_fetched_without_unpickling(monkeypatch, tmp_path):
    published, asked = torchvision.models.squeezenet1_1().state_dict(), []

    def download(url, **options):
        asked.append(options)
        return published

    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", download)
    built = load_network(pinned("squeezenet1_1", tmp_path, "pretrained"), tmp_path).state_dict()
    assert asked == [{"check_hash": True, "weights_only": True}]
    assert all(torch.equal(built[key], tensor) for key, tensor in published.items())


def test_an_unknown_tag_is_bad_input(tmp_path):
    with pytest.raises(InputError, match=r"No backbone is called resnet18\.a9"):
        pinned("resnet18.a9", tmp_path, "pretrained")


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("squeezenet1_1", [128, 256, 512]),
        ("shufflenet_v2_x0_5", [48, 96, 1024]),
        ("test_vit", [64] * 3),
    ],
)
def test_frozen_features_come_from_the_last_stages_of_any_network(tmp_path, name, channels):
    encoder = NetworkEncoder(picture="map", backbone=pinned(name, tmp_path), size=64)
    extractor, batch = frozen_extractor(encoder.backbone, tmp_path, 64), torch.tensor(PIXELS)
    assert [each.shape[1] for each in extractor.stages(batch, 3)] == channels
    before_last = zip(extractor.before_last(batch, 2), extractor.stages(batch, 3), strict=False)
    assert [torch.equal(*pair) for pair in before_last] == [True, True]
    rows = encoder.features(extractor, batch).numpy()
    assert rows.shape == (2, sum(channels))
    assert not np.array_equal(*rows)


def test_a_size_that_a_network_cannot_take_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot take images of 64 pixels; it was made for 224"):
        FeatureExtractor(pinned("mixer_s32_224", tmp_path), tmp_path, size=64)


def test_a_feature_extractor_takes_any_number_of_channels(tmp_path):
    extractor = FeatureExtractor(pinned("test_resnet", tmp_path), tmp_path, size=32, channels=16)
    assert extractor(torch.zeros(2, 32, 32, 16, dtype=torch.uint8)).shape == (2, extractor.width)
