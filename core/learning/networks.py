"""Building networks. Importing this loads torch, which takes seconds."""

import difflib
from functools import cache
from pathlib import Path

import safetensors.torch
import timm
import torch

from core.errors import CorneafedError, InputError
from core.learning.backbone import Backbone


@cache
def hardware() -> tuple[torch.device, torch.dtype]:
    """Where to compute, and in the fastest number type that it has natively."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.device("cuda"), torch.bfloat16 if native else torch.float32
    # oneDNN accepts bf16 on any AVX-512 processor, but emulates it slowly on the older ones.
    native = torch.cpu._is_avx512_bf16_supported()
    return torch.device("cpu"), torch.bfloat16 if native else torch.float32


def fetch_weights(name: str, *, pretrained: bool) -> bytes:
    if not timm.is_model(name):
        near = difflib.get_close_matches(name, timm.list_models(), n=1)
        raise InputError(
            f"No backbone is called {name}." + (f" Did you mean {near[0]}?" if near else "")
        )
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            network = timm.create_model(name, pretrained=pretrained)
    except Exception as error:  # timm and the hub client raise many unrelated kinds
        raise CorneafedError(
            f"The weights of {name} could not be fetched from huggingface.co: {error}"
        ) from error
    return safetensors.torch.save({k: v.contiguous() for k, v in network.state_dict().items()})


def build(backbone: Backbone, store: Path) -> torch.nn.Module:
    network: torch.nn.Module = timm.create_model(backbone.name)
    network.load_state_dict(safetensors.torch.load(backbone.read(store)))
    return network
