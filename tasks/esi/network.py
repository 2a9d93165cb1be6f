"""The published ESI network."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Pixels
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, ImageInput, Target
from corneafed.devices.casia2.scan import SCAN
from corneafed.devices.casia2.volume import FRAMES
from corneafed.features.backbone import Backbone
from corneafed.learners.gradient.architecture import Architecture
from corneafed.learners.gradient.batch import Example

if TYPE_CHECKING:
    from torch import nn


class StackedScan(Architecture):
    """A CNN that takes all sixteen frames as channels, and the eye's side at its last layer."""

    kind = "stacked_scan"

    backbone: Backbone
    size: int = Field(224, ge=32, le=1024)

    def inputs(self) -> tuple[str, ...]:
        return (SCAN,)

    def example(self, case: Case, resources: Resources) -> Example:
        eye = np.array([case.eye == "OD", case.eye == "OS"], np.float32)
        return {SCAN: self._pixels(case.images[SCAN], resources), "eye": eye}

    def _pixels(self, scan: ImageInput, resources: Resources) -> Pixels:
        """Caches pixels on disk: a large export does not fit in memory, and scans read slowly."""
        method, digest = f"{self.kind}-{self.size}", scan.digest()
        if not (cached := resources.cache.get(method, [digest])):
            cached = {digest: scan.pixels(self.size).tobytes()}
            resources.cache.put(method, cached)
        return np.frombuffer(cached[digest], np.uint8).reshape(self.size, self.size, FRAMES)

    def build(self, targets: Sequence[Target], weights: Path) -> nn.Module:
        from corneafed.tasks.esi.network_module import StackedScanModule

        return StackedScanModule(self.backbone, self.size, targets, weights)
