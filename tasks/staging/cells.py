"""What the detector's head sees at each cell. Importing this loads torch."""

from collections.abc import Sequence

import torch
from torch.nn import functional

from core.arrays import Floats
from core.learning.frozen import Frozen
from tasks.staging.pyramid import STRIDE, Level

DEPTHS = 3  # the stages at strides 8, 16 and 32. The last is too coarse, and made boxes worse


def cell_features(stages: Sequence[torch.Tensor], height: int, width: int) -> torch.Tensor:
    """By picture and cell: two stages' channels there and at its four neighbours, then a 1."""
    grid = (height // STRIDE, width // STRIDE)
    parts = [_with_neighbours(stage) for stage in stages[:2]]
    parts = [
        part if part.shape[2:] == grid else functional.interpolate(part, grid, mode="bilinear")
        for part in parts
    ]
    parts = [part.permute(0, 2, 3, 1) for part in parts]
    return torch.cat([*parts, torch.ones_like(parts[0][..., :1])], dim=3).flatten(1, 2)


@torch.inference_mode()
def frozen_features(network: Frozen, level: Level) -> Floats:
    stages = network.stages(level.pixels[None], DEPTHS)
    return cell_features(stages, *level.pixels.shape[:2])[0].cpu().numpy()


def _with_neighbours(stage: torch.Tensor) -> torch.Tensor:
    padded, (height, width) = functional.pad(stage, (1, 1, 1, 1)), stage.shape[2:]
    cross = ((1, 1), (0, 1), (2, 1), (1, 0), (1, 2))
    return torch.cat([padded[:, :, y : y + height, x : x + width] for y, x in cross], dim=1)
