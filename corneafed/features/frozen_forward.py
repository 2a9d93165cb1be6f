"""Running a network that is not being trained, in float32 on every machine."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.batches import batched
from corneafed.features.backbone import Backbone
from corneafed.features.feature_extractor import FeatureExtractor
from corneafed.features.hardware import hardware, on_every_core

_PIXELS_PER_BATCH = {"cpu": 4 * 224**2, "cuda": 64 * 224**2}  # more overflows a CPU's cache
_LEAST_FOR_ONEDNN = 20_000  # values; with fewer, the call costs more than it saves


def rows_of(
    network: Callable[[torch.Tensor], torch.Tensor], images: Iterable[Pixels], size: int
) -> Floats:
    """Run `network` on images `(size, size, channels)` in batches: `(images, features)`."""
    device, _ = hardware()

    @torch.inference_mode()
    def run(batch: list[Pixels]) -> Floats:
        return network(torch.tensor(np.stack(batch), device=device)).cpu().numpy()

    batches = batched(images, max(1, _PIXELS_PER_BATCH[device.type] // size**2))
    return np.concatenate(list(on_every_core(run, batches)))


@lru_cache(maxsize=8)  # a model may have a backbone per member, and predict exam by exam
@torch.inference_mode(False)  # the result is cached, and a heat map may later need its gradients
def frozen_extractor(
    backbone: Backbone, store: Path, size: int, *, whole: bool = False
) -> FeatureExtractor:
    """A cached extractor, frozen and optimised for inference on this machine's device."""
    device, _ = hardware()
    extractor = FeatureExtractor(backbone, store, size=size, whole=whole).fix_norms()
    extractor.requires_grad_(False).to(device)
    extractor.network.to(memory_format=torch.channels_last)
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        for layer in extractor.modules():
            if type(layer) is torch.nn.Conv2d and layer.padding == (0, 0):
                layer.forward = partial(_convolve, layer)  # type: ignore[method-assign]
    return extractor


def _convolve(layer: torch.nn.Conv2d, maps: torch.Tensor) -> torch.Tensor:
    """On one thread, torch keeps 1 by 1 convolutions from oneDNN, which is up to twice as fast."""
    if maps.numel() < _LEAST_FOR_ONEDNN:
        return torch.nn.Conv2d.forward(layer, maps)
    settings = (0, 0), layer.stride, layer.dilation, layer.groups
    return torch.mkldnn_convolution(maps, layer.weight, layer.bias, *settings)
