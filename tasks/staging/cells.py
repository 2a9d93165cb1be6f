"""The features that the detector's head reads at each cell. Importing this loads torch."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch.nn import functional

from corneafed.common.arrays import Floats
from corneafed.features.backbone import Backbone
from corneafed.features.feature_extractor import FeatureExtractor
from corneafed.features.frozen_forward import frozen_extractor
from corneafed.features.hardware import hardware
from corneafed.learners.gradient.batch import PIXELS
from corneafed.tasks.staging.pyramid import CELLS, STRIDE, Level

_DEPTHS = 2  # the stages at strides 8 and 16. The last is too coarse, and made boxes worse
_ANY_SIZE = 224  # one convolutional network serves every level


def cell_features(stages: Sequence[torch.Tensor], height: int, width: int) -> torch.Tensor:
    """The features of every cell, `(images, cells, features)`.

    They are both stages' channels at the cell and at its four neighbours, then a constant 1.
    """
    grid = (height // STRIDE, width // STRIDE)
    parts = [_with_neighbours(stage) for stage in stages]
    parts = [
        part if part.shape[2:] == grid else functional.interpolate(part, grid, mode="bilinear")
        for part in parts
    ]
    parts = [part.permute(0, 2, 3, 1) for part in parts]
    return torch.cat([*parts, torch.ones_like(parts[0][..., :1])], dim=3).flatten(1, 2)


@torch.inference_mode()
def frozen_features(backbone: Backbone, store: Path, level: Level) -> Floats:
    """The frozen backbone's features for one level, `(cells, features)`."""
    batch = torch.tensor(level.pixels[None], device=hardware()[0])
    stages = frozen_extractor(backbone, store, _ANY_SIZE).before_last(batch, _DEPTHS)
    return cell_features(stages, *level.pixels.shape[:2])[0].cpu().numpy()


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
        return {CELLS: cell_features(stages, *inputs[PIXELS].shape[1:3]) @ self.head}


def _with_neighbours(stage: torch.Tensor) -> torch.Tensor:
    padded, (height, width) = functional.pad(stage, (1, 1, 1, 1)), stage.shape[2:]
    cross = ((1, 1), (0, 1), (2, 1), (1, 0), (1, 2))
    return torch.cat([padded[:, :, y : y + height, x : x + width] for y, x in cross], dim=1)
