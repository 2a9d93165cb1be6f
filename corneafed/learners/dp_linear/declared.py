"""Encoders for the inputs that a job declares, for which there are no reference cases."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from corneafed.common.arrays import Bools, Floats
from corneafed.common.plain_text import Line
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec
from corneafed.data.cases import Case
from corneafed.features.encoders import Columns, Encoder, NetworkEncoder
from corneafed.features.explanation.heat import Evidence, Explanation
from corneafed.features.explanation.measurements import Measurement
from corneafed.features.scaler import Scaler
from corneafed.learners.dp_linear.standardiser import PubliclyScaled

# Between four kinds of public picture, and scenes, these limits passed every picture of the kind
# that was learnt. They are for standardised features, and for the cosine of projected ones.
_MOST_DEVIATION, _LEAST_COSINE = 1.8, 0.86
_NOISE_MARGIN = 1.3
_LEAST_SIGNAL = 0.6  # a centre is about 0.9 long, unless few patients had the picture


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


class AnyPicture(NetworkEncoder):
    """A network's features of a picture of unknown kind, which also tell one of another kind.

    Colours alone cannot: photos in white light vary as much as scenes do.
    """

    kind = "any_picture"

    @staticmethod
    def unfamiliar(standardised: Floats) -> Bools:
        """A mask `(cases,)` of the rows whose root mean square is far above the usual 1."""
        return np.square(standardised).mean(axis=1) > _MOST_DEVIATION**2

    @staticmethod
    def unfamiliar_direction(rows: Floats, centre: Floats, noise: float) -> Bools:
        """The same for projected `rows`, in a private model, which knows only their `centre`.

        `noise` is the deviation of each of its numbers. The more there is, the more rows pass,
        until all do.
        """
        blur = _NOISE_MARGIN * noise * len(centre) ** 0.5
        signal = np.sqrt(np.clip(centre @ centre - blur**2, 0, 1))  # the true centre's length
        if not blur < _LEAST_SIGNAL < signal:
            return np.zeros(len(rows), dtype=bool)
        return rows @ centre < _LEAST_COSINE * signal * np.linalg.norm(rows, axis=1)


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


def reads_any_picture(encoder: Encoder) -> bool:
    """Whether it is the projection of an `AnyPicture`."""
    return isinstance(encoder, Projected) and isinstance(encoder.of, AnyPicture)
