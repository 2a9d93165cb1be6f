"""Building timm's and torchvision's networks. Importing this loads torch, which takes seconds."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torchvision
from torch import nn

from corneafed.common.errors import CorneafedError, InputError
from corneafed.features.hardware import seeded

_TORCHVISION = "torchvision."
_OLD_DENSE = re.compile(r"(denselayer\d+\.(?:norm|conv))\.(\d)")  # published as `norm.1`


def build(name: str, content: bytes) -> nn.Module:
    """The named architecture, with `content` (safetensors) as its weights."""
    network = _create(name)
    network.load_state_dict(safetensors.torch.load(content))
    return network


def fetch_weights(name: str, *, pretrained: bool) -> bytes:
    """Safetensors bytes of the published weights, or of a seeded random initialisation."""
    if not pretrained:
        return _serialise(_create(name))
    source = "download.pytorch.org" if _torchvision_name(name) else "huggingface.co"
    try:
        return _serialise(_create(name, pretrained=True))
    except InputError:
        raise
    except Exception as error:  # timm and the hub clients raise many unrelated kinds
        raise CorneafedError(
            f"The weights of {name} could not be fetched from {source}: {error}. "
            "A recipe can name a weights file instead."
        ) from error


def weights_from_file(name: str, file: Path) -> bytes:
    """Check a user's weights file against the architecture, and return it as safetensors bytes.

    The last layer may be missing or of another size; it then gets random weights.
    """
    network = _create(name)
    if not file.is_file():
        raise InputError(
            f"The weights of {name} must be pretrained, random or a file, and there is no {file}."
        )
    try:
        state = timm.models.load_state_dict(str(file), weights_only=True)
        shapes = {key: tensor.shape for key, tensor in state.items()}
    except Exception as error:  # its message is not passed on: it advises an unsafe load
        raise InputError(
            f"{file} is neither safetensors nor a PyTorch file that holds only a network's tensors."
        ) from error
    initial = network.state_dict()
    matching = {
        key: state[key] for key, tensor in initial.items() if shapes.get(key) == tensor.shape
    }
    needed = (k for k, t in without_last_layer(_create(name)).state_dict().items() if t.ndim)
    if missing := [key for key in needed if key not in matching]:
        raise InputError(
            f"{file} does not hold the weights of {name}: {len(missing)} tensors are missing or "
            f"of another shape, such as {missing[0]}."
        )
    if not all(tensor.isfinite().all() for tensor in matching.values()):
        raise InputError(f"{file} holds weights that are not finite numbers.")
    network.load_state_dict(initial | matching)
    return _serialise(network)


def without_last_layer(network: Any) -> nn.Module:
    """Remove the classifier layer in place, so that the network returns that layer's input."""
    if hasattr(network, "reset_classifier"):
        network.reset_classifier(0)
    else:
        layers = [n for n, m in network.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)]
        network.set_submodule(layers[-1], nn.Identity())
    return network


def _create(name: str, *, pretrained: bool = False) -> nn.Module:
    with seeded(0):
        if plain := _torchvision_name(name):
            return _from_torchvision(plain, pretrained=pretrained)
        try:
            timm.models.get_pretrained_cfg(name)
        except RuntimeError as error:
            raise InputError(f"No backbone is called {name}: {error}") from error
        return timm.create_model(name, pretrained=pretrained)


def _torchvision_name(name: str) -> str | None:
    """The name in torchvision, or None if timm has it. The prefix `torchvision.` skips timm."""
    available = torchvision.models.list_models(torchvision.models)
    if timm.is_model(name):
        return None
    if (plain := name.removeprefix(_TORCHVISION)) in available:
        return plain
    near = difflib.get_close_matches(plain, [*timm.list_models(), *available], n=1)
    raise InputError(
        f"No backbone is called {name}." + (f" Did you mean {near[0]}?" if near else "")
    )


def _from_torchvision(name: str, *, pretrained: bool) -> nn.Module:
    # The options that the published weights expect. The auxiliary classifiers are removed below.
    inception: Mapping[str, bool] = {"transform_input": True, "init_weights": False}
    options = inception if name in ("googlenet", "inception_v3") else {}
    network = torchvision.models.get_model(name, **options)
    if pretrained:  # torchvision's own loader would unpickle whatever it was sent
        published = torchvision.models.get_model_weights(name).DEFAULT
        state = published.get_state_dict(check_hash=True, weights_only=True)
        network.load_state_dict({_OLD_DENSE.sub(r"\1\2", key): t for key, t in state.items()})
    for auxiliary in ("aux_logits", "AuxLogits", "aux1", "aux2"):
        if hasattr(network, auxiliary):
            setattr(network, auxiliary, None)
    return network


def _serialise(network: nn.Module) -> bytes:
    # Cloned, because safetensors refuses tensors that share memory.
    state = network.state_dict().items()
    return safetensors.torch.save({key: tensor.contiguous().clone() for key, tensor in state})
