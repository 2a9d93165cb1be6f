"""The torch module of `StackedScan`. It is kept apart so that torch loads only when needed."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from corneafed.data.cases import Target
from corneafed.devices.casia2.scan import SCAN
from corneafed.devices.casia2.volume import FRAMES
from corneafed.features.backbone import Backbone
from corneafed.features.feature_extractor import FeatureExtractor
from corneafed.learners.gradient.layers import Heads


class StackedScanModule(nn.Module):
    """Reduces a scan to one number, which the heads read together with the eye's side."""

    def __init__(
        self, backbone: Backbone, size: int, targets: Sequence[Target], store: Path
    ) -> None:
        super().__init__()
        # Saved tensors are named after `trunk`, so the attribute keeps that name.
        self.trunk = FeatureExtractor(backbone, store, size=size, channels=FRAMES)
        self.trunk.train_last(None)
        self.summary = nn.Linear(self.trunk.width, 1)
        self.heads = Heads(3, targets)

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return self.heads(torch.cat([self.summary(self.trunk(inputs[SCAN])), inputs["eye"]], dim=1))
