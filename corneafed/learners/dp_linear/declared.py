"""Encoders that let a private run learn from inputs for which there are no reference cases."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from corneafed.common.arrays import Floats
from corneafed.common.plain_text import Line
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec
from corneafed.data.cases import Case
from corneafed.features.encoders import Columns, Encoder
from corneafed.features.explanation.heat import Evidence, Explanation
from corneafed.features.explanation.measurements import Measurement
from corneafed.features.scaler import Scaler
from corneafed.learners.dp_linear.standardiser import PubliclyScaled


class ColumnScale(Spec):
    """Where a column's values are expected to lie, as the job declares it."""

    centre: float
    spread: float = Field(gt=0)
    label: Line | None = None  # of a measurement; a category is none
    unit: Line | None = None
    signed: bool = False


class DeclaredColumns(Columns, PubliclyScaled):
    """Columns that carry their own scales, labels and units."""

    kind = "declared_columns"

    scales: tuple[ColumnScale, ...]

    @model_validator(mode="after")
    def _each_has_a_scale(self) -> Self:
        if len(self.scales) != len(self.columns):
            raise ValueError("each column needs one scale")
        return self

    def public_scaler(self) -> Scaler:
        mean, spread = np.array([(each.centre, each.spread) for each in self.scales]).T
        return Scaler(mean=mean, spread=spread)

    def measurements(self) -> list[Measurement]:
        return [
            Measurement(name, scale.label, scale.unit or "", (position,), scale.signed)
            for position, (name, scale) in enumerate(zip(self.columns, self.scales, strict=True))
            if scale.label
        ]


class Projected(Encoder):
    """Marks a private member whose many features are projected on a few axes, not standardised."""

    kind = "projection"

    of: Encoder

    def inputs(self) -> tuple[str, ...]:
        return self.of.inputs()

    def encode(self, cases: Sequence[Case], resources: Resources) -> Floats:
        return self.of.encode(cases, resources)

    def explain(self, case: Case, resources: Resources, evidence: Evidence) -> list[Explanation]:
        return self.of.explain(case, resources, evidence)
