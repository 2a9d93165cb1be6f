"""Running a network that is not being trained, in float32 on every machine."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.batches import batched
from corneafed.features.backbone import Backbone
from corneafed.features.feature_extractor import FeatureExtractor
from corneafed.features.hardware import hardware, on_every_core

_PIXELS_PER_BATCH = {"cpu": 4 * 224**2, "cuda": 64 * 224**2}  # more overflows a CPU's cache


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
    return extractor
