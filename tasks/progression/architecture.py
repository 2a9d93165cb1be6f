"""The published progression network."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt

from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.evaluation.interfaces import FitContext
from corneafed.features.backbone import Backbone
from corneafed.federation.query import Aggregator
from corneafed.learners.gradient.architecture import Architecture
from corneafed.learners.gradient.batch import PIXELS, Example
from corneafed.learners.gradient.classifiers import Perceptron

if TYPE_CHECKING:
    from torch import nn


class CnnAndMlp(Architecture):
    """A CNN on the map and an MLP on the risk factors, whose outputs feed a second MLP."""

    kind = "cnn_and_mlp"

    picture: str
    backbone: Literal["three_layer"] | Backbone
    size: int = Field(224, ge=32, le=1024)
    table: Perceptron | None = None  # without it, the map alone
    hidden: tuple[PositiveInt, ...] = (32,)  # of the second MLP

    def inputs(self) -> tuple[str, ...]:
        return (self.picture, *(self.table.inputs() if self.table else ()))

    def prepared(self, aggregator: Aggregator, context: FitContext) -> Self:
        return self.model_copy(
            update={"table": self.table and self.table.prepared(aggregator, context)}
        )

    def guesses(self, case: Case) -> bool:
        return self.picture not in case.images or bool(self.table and self.table.guesses(case))

    def example(self, case: Case, resources: Resources) -> Example:
        image = case.images.get(self.picture)
        black = np.zeros((self.size, self.size, 3), np.uint8)
        return {
            PIXELS: image.pixels(self.size) if image else black,
            "has map": np.array([image is not None], np.float32),
            **(self.table.example(case, resources) if self.table else {}),
        }

    def build(self, targets: Sequence[Target], weights: Path) -> nn.Module:
        from corneafed.features.feature_extractor import FeatureExtractor
        from corneafed.tasks.progression.modules import Concatenated, ThreeLayers

        cnn = (
            FeatureExtractor(self.backbone, weights, size=self.size).train_last(None)
            if isinstance(self.backbone, Backbone)
            else ThreeLayers()
        )
        widths = (len(self.table.columns), *self.table.hidden) if self.table else (0,)
        return Concatenated(cnn, widths, targets, self.hidden)
