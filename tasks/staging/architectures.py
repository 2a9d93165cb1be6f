"""The networks that `finetune` and `paper` train: the detector, and the published classifier."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from pydantic import Field, PositiveInt

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.features.backbone import Backbone
from corneafed.learners.gradient.architecture import Architecture
from corneafed.learners.gradient.batch import PIXELS, Batch, Example
from corneafed.learners.gradient.classifiers import ImageClassifier
from corneafed.tasks.staging.jitter import Jitter
from corneafed.tasks.staging.photos import BOXES, BoxedPhoto
from corneafed.tasks.staging.pyramid import CELLS, Level, detection_targets, window

if TYPE_CHECKING:
    from torch import Tensor, nn


class PhotoClassifier(ImageClassifier):
    """The published classifier: a backbone and two hidden layers, trained with `Jitter`."""

    kind = "photo_classifier"

    hidden: tuple[PositiveInt, ...] = (512, 256)

    def augment(self, example: Example, rng: np.random.Generator) -> Example:
        return {PIXELS: Jitter.drawn(rng, self.size, octaves=0.25).pixels(example[PIXELS])}


class DetectorNetwork(Architecture):
    """The eye detector as a trainable network.

    It starts from the closed-form head and minimises the same squared errors, on a window around
    the eyes.
    """

    kind = "detector_network"
    starts_trained = True

    backbone: Backbone
    head: Floats  # `(features, outputs)`
    stages: int | None = Field(ge=0)
    window: int = Field(ge=64, le=1024, multiple_of=32)

    def inputs(self) -> tuple[str, ...]:
        return (BOXES,)

    def example(self, case: Case, resources: Resources) -> Example:
        return _example(*window(cast(BoxedPhoto, case.images[BOXES]), self.window))

    def augment(self, example: Example, rng: np.random.Generator) -> Example:
        jitter = Jitter.drawn(rng, self.window, octaves=1.5)
        return _example(jitter.pixels(example[PIXELS]), jitter.boxes(example[BOXES]))

    def build(self, targets: Sequence[Target], weights: Path) -> nn.Module:
        from corneafed.tasks.staging.cells import DetectorModule

        return DetectorModule(self.backbone, weights, self.head, self.stages, size=self.window)

    def loss(self, outputs: dict[str, Tensor], batch: Batch, targets: Sequence[Target]) -> Tensor:
        errors = (outputs[CELLS] - batch.inputs[CELLS]).square()
        return (errors * batch.inputs["weights"]).sum(dim=(1, 2))


def _example(pixels: Pixels, boxes: Floats) -> Example:
    """A training example. All must have the same shape, so a single box is stored twice."""
    targets = detection_targets(Level(pixels, scale=1), np.unique(boxes, axis=0))
    return {
        PIXELS: pixels,
        BOXES: boxes[[0, -1]].astype(np.float32),
        CELLS: targets.outputs.astype(np.float32),
        "weights": np.column_stack([targets.weights, *[targets.boxed] * 4]).astype(np.float32),
    }
