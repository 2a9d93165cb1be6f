"""Running a network that is not being trained, as fast as the machine allows."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from core.arrays import Floats, Pixels
from core.batches import batched
from core.learning.backbone import Backbone
from core.learning.hardware import hardware
from core.learning.trunk import Trunk

_PIXELS_PER_BATCH = {"cpu": 4 * 224**2, "cuda": 64 * 224**2}  # a CPU slows past its cache


@dataclass(frozen=True)
class Frozen:
    backbone: Backbone
    store: Path

    def trunk(self, size: int, *, whole: bool = False) -> Trunk:
        return _trunk(self.backbone, self.store, size, whole=whole)

    def stages(self, pixels: Pixels, depths: int, *, size: int) -> list[torch.Tensor]:
        """The outputs of the last `depths` stages of the network as built for `size`."""
        return self.trunk(size).stages(torch.tensor(pixels, device=hardware()[0]), depths)

    def pooled(self, pictures: Iterable[Pixels], *, size: int, depths: int, spread: bool) -> Floats:
        trunk = self.trunk(size)
        return _rows(lambda batch: pool(trunk.stages(batch, depths), spread=spread), pictures, size)

    def logits(self, pictures: Iterable[Pixels], *, size: int) -> Floats:
        return _rows(self.trunk(size, whole=True), pictures, size)


def _rows(
    network: Callable[[torch.Tensor], torch.Tensor], pictures: Iterable[Pixels], size: int
) -> Floats:
    """Each core takes batches of its own: twice as fast as all cores sharing each layer."""
    device, _ = hardware()

    @torch.inference_mode()
    def run(batch: list[Pixels]) -> Floats:
        return network(torch.tensor(np.stack(batch), device=device)).cpu().numpy()

    batches = batched(pictures, max(1, _PIXELS_PER_BATCH[device.type] // size**2))
    cores = torch.get_num_threads()
    workers = cores if device.type == "cpu" else 1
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


@lru_cache(maxsize=8)  # a model may have a backbone for each member, and be asked exam by exam
@torch.inference_mode(False)  # whoever asks first, a heat map may later need its gradients
def _trunk(backbone: Backbone, store: Path, size: int, *, whole: bool) -> Trunk:
    device, dtype = hardware()
    trunk = Trunk(backbone, store, size=size, whole=whole).fix_norms()
    trunk.requires_grad_(False).to(device)
    trunk.network.to(dtype, memory_format=torch.channels_last)
    return trunk
