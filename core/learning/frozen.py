"""Running a network that is not being trained, as fast as the machine allows."""

import copy
import itertools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch.nn.utils.fusion import fuse_conv_bn_eval

from core.arrays import Floats, Pixels
from core.errors import InputError
from core.learning.backbone import Backbone
from core.learning.networks import build, hardware

_PIXELS_PER_BATCH = {"cpu": 4 * 224**2, "cuda": 64 * 224**2}  # a CPU slows past its cache


class Frozen:
    def __init__(self, backbone: Backbone, store: Path) -> None:
        self._device, self._dtype = hardware()
        network = build(backbone, store).eval().requires_grad_(False)
        if not hasattr(network, "forward_intermediates"):
            raise InputError(f"{backbone.name} does not give the outputs of its stages.")
        config = timm.data.resolve_model_data_config(network)
        self._mean, self._std = (
            255 * torch.tensor(config[key], device=self._device).view(3, 1, 1)
            for key in ("mean", "std")
        )
        network = _with_norms_folded(network, config["input_size"])
        network.to(self._device, self._dtype).to(memory_format=torch.channels_last)
        self._intermediates = network.forward_intermediates

    def stages(self, pixels: Pixels, depths: int) -> list[torch.Tensor]:
        """The outputs of the last `depths` stages, for a batch of pictures."""
        batch = torch.tensor(pixels, device=self._device).permute(0, 3, 1, 2)
        batch = ((batch - self._mean) / self._std).to(self._dtype)
        maps = self._intermediates(batch, indices=depths, intermediates_only=True)
        return [each.float() for each in maps]

    def pooled(self, pictures: Iterable[Pixels], *, size: int, depths: int, spread: bool) -> Floats:
        """Each core takes batches of its own: twice as fast as all cores sharing each layer."""

        @torch.inference_mode()
        def run(batch: list[Pixels]) -> Floats:
            return pool(self.stages(np.stack(batch), depths), spread=spread).cpu().numpy()

        count, source = max(1, _PIXELS_PER_BATCH[self._device.type] // size**2), iter(pictures)
        batches = iter(lambda: list(itertools.islice(source, count)), [])
        cores = torch.get_num_threads()
        workers = cores if self._device.type == "cpu" else 1
        try:
            with ThreadPoolExecutor(workers, "frozen", torch.set_num_threads, (1,)) as threads:
                return np.concatenate(list(threads.map(run, batches)))
        finally:
            torch.set_num_threads(cores)


def pool(maps: list[torch.Tensor], *, spread: bool) -> torch.Tensor:
    means = [each.mean((2, 3)) for each in maps]
    return torch.cat(means + [_spread(each) for each in maps if spread], dim=1)


def _spread(maps: torch.Tensor) -> torch.Tensor:
    """torch.std is slow on channels-last maps, and has no gradient at zero."""
    return ((maps - maps.mean((2, 3), keepdim=True)).square().mean((2, 3)) + 1e-12).sqrt()


@lru_cache(maxsize=2)
def frozen(backbone: Backbone, store: Path) -> Frozen:
    return Frozen(backbone, store)


def _with_norms_folded(network: torch.nn.Module, shape: tuple[int, ...]) -> Any:
    """Merge each BatchNorm into the convolution declared before it, if no output changes."""
    folded = copy.deepcopy(network)
    for parent in folded.modules():
        for (first, conv), (second, norm) in itertools.pairwise(list(parent.named_children())):
            if (
                isinstance(conv, torch.nn.Conv2d)
                and isinstance(norm, torch.nn.BatchNorm2d)
                and conv.out_channels == norm.num_features
            ):
                setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                # timm keeps the activation inside the norm.
                setattr(parent, second, getattr(norm, "act", torch.nn.Identity()))
    probe = torch.randn(1, *shape, generator=torch.Generator().manual_seed(0))
    expected = network(probe)
    return folded if (folded(probe) - expected).norm() < 1e-3 * expected.norm() else network
