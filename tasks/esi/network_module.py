"""The torch half of `StackedScan`."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from core.federation.cases import Target
from core.learning.gradient.layers import Heads
from core.learning.trunk import Trunk
from tasks.esi.network import EYE, StackedScan
from tasks.esi.scan import SCAN
from tasks.esi.volume import FRAMES


class StackedScanModule(nn.Module):
    def __init__(self, settings: StackedScan, targets: Sequence[Target], store: Path) -> None:
        super().__init__()
        self.trunk = Trunk(settings.backbone, store, size=settings.size, channels=FRAMES)
        self.trunk.train_last(None)
        self.summary = nn.Linear(self.trunk.width, 1)
        self.heads = Heads(3, targets)

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return self.heads(torch.cat([self.summary(self.trunk(inputs[SCAN])), inputs[EYE]], dim=1))
