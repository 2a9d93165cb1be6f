"""The features that the detector's head reads at each cell. Importing this loads torch."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch.nn import functional

from corneafed.common.arrays import Bools, Floats
from corneafed.features.backbone import Backbone
from corneafed.features.feature_extractor import FeatureExtractor
from corneafed.features.frozen_forward import frozen_extractor
from corneafed.features.hardware import hardware
from corneafed.learners.gradient.batch import PIXELS
from corneafed.tasks.staging.pyramid import CELLS, STRIDE, Level, Stages

_DEPTHS = 2  # the stages at strides 8 and 16. The last is too coarse, and made boxes worse
_ANY_SIZE = 224  # one convolutional network serves every level


@torch.inference_mode()
def frozen_stages(backbone: Backbone, store: Path, level: Level) -> Stages:
    """The frozen backbone's feature maps of one level."""
    batch = torch.tensor(level.pixels[None], device=hardware()[0])
    stages = frozen_extractor(backbone, store, _ANY_SIZE).before_last(batch, _DEPTHS)
    return tuple(stage[0].permute(1, 2, 0).cpu().numpy() for stage in stages)


@torch.inference_mode()
def cell_features(stages: Stages, level: Level, cells: Bools) -> Floats:
    """The features of the chosen `cells`, `(chosen, features)`.

    They are both stages' channels at the cell and at its four neighbours, then a constant 1.
    """
    points = level.centres[cells] / level.pixels.shape[1::-1] * 2 - 1
    grid = torch.tensor(points, dtype=torch.float32)[None, None]
    parts = [
        functional.grid_sample(
            _with_neighbours(stage), grid, padding_mode="border", align_corners=False
        )[0, :, 0]
        for stage in _tensors(stages)
    ]
    return torch.cat([*parts, torch.ones(1, len(points))]).T.numpy()


@torch.inference_mode()
def cell_outputs(stages: Stages, level: Level, head: Floats) -> Floats:
    """The head's outputs at every cell, `(cells, outputs)`."""
    weights = torch.tensor(head, dtype=torch.float32)
    return _outputs(_tensors(stages), weights, *level.pixels.shape[:2])[0].numpy()


class DetectorModule(torch.nn.Module):
    """The trainable detector. Its BatchNorms stay fixed, as when the head was solved."""

    def __init__(
        self, backbone: Backbone, store: Path, head: Floats, stages: int | None, *, size: int
    ) -> None:
        super().__init__()
        # Saved tensors are named after `body`, so the attribute keeps that name.
        self.body = FeatureExtractor(backbone, store, size=size)
        self.body.train_last(None if stages is None else stages + 1, depths=_DEPTHS + 1)
        self.head = torch.nn.Parameter(torch.tensor(head, dtype=torch.float32))
        # The last stage is not read, so it has no gradient and need not be sent.
        with torch.enable_grad():
            self({PIXELS: torch.zeros(1, size, size, 3)})[CELLS].sum().backward()
        for module in self.modules():
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(
                    parameter.grad is not None and not isinstance(module, torch.nn.BatchNorm2d)
                )
        self.zero_grad()

    def forward(self, inputs: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        stages = self.body.before_last(inputs[PIXELS], _DEPTHS)
        return {CELLS: _outputs(stages, self.head, *inputs[PIXELS].shape[1:3])}


def _outputs(
    stages: Sequence[torch.Tensor], head: torch.Tensor, height: int, width: int
) -> torch.Tensor:
    """`(images, cells, outputs)`. The head is linear, so it is applied before the upsampling."""
    parts = [_with_neighbours(stage).permute(0, 2, 3, 1) for stage in stages]
    weights = head[:-1].split([part.shape[3] for part in parts])
    grid = (height // STRIDE, width // STRIDE)
    maps = [
        functional.interpolate((part @ own).permute(0, 3, 1, 2), grid, mode="bilinear")
        for part, own in zip(parts, weights, strict=True)
    ]
    return torch.stack(maps).sum(dim=0).flatten(2).mT + head[-1]


def _tensors(stages: Stages) -> list[torch.Tensor]:
    return [torch.from_numpy(stage).float()[None].permute(0, 3, 1, 2) for stage in stages]


def _with_neighbours(stage: torch.Tensor) -> torch.Tensor:
    padded, (height, width) = functional.pad(stage, (1, 1, 1, 1)), stage.shape[2:]
    cross = ((1, 1), (0, 1), (2, 1), (1, 0), (1, 2))
    return torch.cat([padded[:, :, y : y + height, x : x + width] for y, x in cross], dim=1)
