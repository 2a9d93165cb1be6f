"""The two plain architectures: a backbone on one image, and a small network on numbers."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import Field, PositiveInt

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.common.spec import OMIT_NONE
from corneafed.data.cases import Case, Target
from corneafed.evaluation.interfaces import FitContext
from corneafed.features.backbone import Backbone
from corneafed.features.covariance import filled
from corneafed.features.encoders import Columns
from corneafed.features.scaler import Scaler
from corneafed.federation.query import Aggregator
from corneafed.learners.closed_form.gaps import pool_whitening
from corneafed.learners.closed_form.moments import SumForScaler
from corneafed.learners.gradient.architecture import Architecture
from corneafed.learners.gradient.batch import NUMBERS, PIXELS, Example

if TYPE_CHECKING:
    from torch import nn


class ImageClassifier(Architecture):
    """A backbone on one image, with its last layer replaced by a head for each target."""

    kind = "classifier"

    picture: str  # the name of the image input
    backbone: Backbone
    size: int = Field(224, ge=32, le=1024)
    crop: float | None = Field(None, gt=0, le=1)
    hidden: tuple[PositiveInt, ...] = ()
    stages: int | None = Field(None, ge=0)  # how many final stages are trained; None for all
    fixed_norms: bool = False  # freeze the BatchNorms, so that no site's case mix skews them
    mirror: bool = False

    def inputs(self) -> tuple[str, ...]:
        return (self.picture,)

    def example(self, case: Case, resources: Resources) -> Example:
        return {PIXELS: case.images[self.picture].pixels(self.size, self.crop)}

    def augment(self, example: Example, rng: np.random.Generator) -> Example:
        return mirrored(example, rng) if self.mirror else example

    def build(self, targets: Sequence[Target], weights: Path) -> nn.Module:
        from corneafed.features.feature_extractor import FeatureExtractor
        from corneafed.learners.gradient.layers import Chain, Heads

        extractor = FeatureExtractor(self.backbone, weights, size=self.size)
        (extractor.fix_norms() if self.fixed_norms else extractor).train_last(self.stages)
        return Chain(PIXELS, extractor, Heads(extractor.width, targets, self.hidden))


class Perceptron(Architecture):
    """A multilayer perceptron on standardised numeric columns.

    With no hidden layer it is logistic regression, or linear regression for a numeric target.
    """

    kind = "perceptron"

    columns: tuple[str, ...] = Field(min_length=1)
    hidden: tuple[PositiveInt, ...] = ()
    scaler: Scaler | None = None  # from the pooled training patients, or a task's reference
    # (recorded, recorded): fills a gap from the other columns. See `features.covariance`.
    whitening: Annotated[Floats | None, OMIT_NONE] = None

    def inputs(self) -> tuple[str, ...]:
        return self.columns

    def prepared(self, aggregator: Aggregator, context: FitContext) -> Self:
        columns = Columns(columns=self.columns)
        if not context.noise:
            if self.scaler is not None:
                return self
            scaler = aggregator.sum(SumForScaler(encoder=columns))
            whitening = pool_whitening(aggregator, context, columns, scaler)
            return self.model_copy(update={"scaler": scaler, "whitening": whitening})
        reference = columns.encode(context.reference, context.resources)
        return self.model_copy(update={"scaler": Scaler.of(reference) if len(reference) else None})

    def guesses(self, case: Case) -> bool:
        has = np.array([case.has(name) for name in self.columns])
        has = has if self.scaler is None else has[self.scaler.recorded]
        return not (has.all() if self.whitening is None else has.any())

    def example(self, case: Case, resources: Resources) -> Example:
        """The standardised columns. A missing one gets its mean, given the others if possible."""
        (row,) = Columns(columns=self.columns).encode([case], resources)
        if self.scaler is not None:
            row, recorded = self.scaler.scores(row), self.scaler.recorded
            if self.whitening is not None:
                (row[recorded],) = filled(row[None, recorded], self.whitening)
        return {NUMBERS: np.nan_to_num(row).astype(np.float32)}

    def build(self, targets: Sequence[Target], weights: Path) -> nn.Module:
        from corneafed.learners.gradient.layers import Chain, Heads, perceptron

        return Chain(NUMBERS, perceptron(), Heads(len(self.columns), targets, self.hidden))


def mirrored(example: Example, rng: np.random.Generator) -> Example:
    """The example with its images flipped left to right, with probability one half."""
    if rng.random() < 0.5:
        return example
    return {name: each[:, ::-1] if each.ndim == 3 else each for name, each in example.items()}
