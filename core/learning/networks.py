"""Building networks and running them frozen. Importing this loads torch, which takes seconds."""

import difflib
from functools import cache, lru_cache
from pathlib import Path

import safetensors.torch
import timm
import torch

from core.arrays import Floats, Pixels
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


class Frozen:
    def __init__(self, backbone: Backbone, store: Path) -> None:
        self._device, self._dtype = hardware()
        network = build(backbone, store).eval().requires_grad_(False)
        if not hasattr(network, "forward_intermediates"):
            raise InputError(f"{backbone.name} does not give the outputs of its stages.")
        self._network = network.to(self._device, self._dtype).to(memory_format=torch.channels_last)
        config = timm.data.resolve_model_data_config(network)
        self._mean, self._std = (
            255 * torch.tensor(config[key], device=self._device).view(3, 1, 1)
            for key in ("mean", "std")
        )

    def stages(self, pixels: Pixels, depths: int) -> list[torch.Tensor]:
        """The outputs of the last `depths` stages, for a batch of pictures."""
        batch = torch.tensor(pixels, device=self._device).permute(0, 3, 1, 2)
        batch = ((batch - self._mean) / self._std).to(self._dtype)
        maps = self._network.forward_intermediates(batch, indices=depths, intermediates_only=True)
        return [each.float() for each in maps]

    @torch.inference_mode()
    def pooled(self, pixels: Pixels, *, depths: int, spread: bool) -> Floats:
        return pool(self.stages(pixels, depths), spread=spread).cpu().numpy()


def pool(maps: list[torch.Tensor], *, spread: bool) -> torch.Tensor:
    means = [each.mean((2, 3)) for each in maps]
    spreads = [each.std((2, 3), correction=0) for each in maps] if spread else []
    return torch.cat(means + spreads, dim=1)


@lru_cache(maxsize=2)
def frozen(backbone: Backbone, store: Path) -> Frozen:
    return Frozen(backbone, store)
