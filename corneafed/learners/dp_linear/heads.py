"""Softmax heads on projected features: the model, and the errors that give its gradient.

A numeric target is predicted as a two-class mix of the ends of its scale, so that its error is
bounded too.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.common.resources import Resources
from corneafed.common.spec import OMIT_NONE
from corneafed.data.cases import Case, Target
from corneafed.evaluation.interfaces import Predictor
from corneafed.evaluation.predictions import softmax
from corneafed.features.encoders import Encoder
from corneafed.features.explanation.heat import Explanation, Outcomes, leads
from corneafed.features.joined import explain_side_by_side
from corneafed.learners.dp_linear.declared import AnyPicture, reads_any_picture
from corneafed.learners.dp_linear.projection import (
    BIAS,
    ClippedProjection,
    Projection,
    design_matrix,
    unit_rows,
)
from corneafed.learners.dp_linear.standardiser import Standardiser

# The largest norm of one case's gradient for one target. An early wrong guess has about 0.8.
CLIP = 0.55
_NUMERIC_GAIN = 2.0  # numeric errors are smaller, and would leave most of `CLIP` unused

Part = ClippedProjection | Projection | Standardiser


class ProjectedMember(Predictor):
    """A trained member with a softmax head for each target, on all encoders' projections."""

    kind = "projected"

    parts: tuple[Part, ...]
    targets: tuple[Target, ...]
    weights: dict[str, Floats]  # by target, (columns of the design matrix, logits)

    def design(self, parts: Sequence[Floats]) -> Floats:
        """Join the parts' outputs, each `(cases, axes)`, into `(cases, columns)`."""
        return design_matrix(parts)

    def rows(self, cases: Sequence[Case], resources: Resources) -> Floats:
        """The design matrix of these cases, `(cases, columns)`."""
        return self.design([part(part.encoder.encode(cases, resources)) for part in self.parts])

    def predict(self, cases: Sequence[Case], resources: Resources) -> dict[str, Floats]:
        rows = self.rows(cases, resources)
        return {t.name: outputs(t, rows, rows @ self.weights[t.name]) for t in self.targets}

    def inputs(self) -> tuple[str, ...]:
        return tuple(name for part in self.parts for name in part.encoder.inputs())

    def encoders(self) -> list[Encoder]:
        return [part.encoder for part in self.parts]

    def logits(self, features: Sequence[Floats]) -> dict[str, Floats]:
        rows = self.design([part(each) for part, each in zip(self.parts, features, strict=True)])
        return {target: rows @ weights for target, weights in self.weights.items()}

    def explain(self, case: Case, resources: Resources, outcomes: Outcomes) -> list[Explanation]:
        return explain_side_by_side(
            self.encoders(), case, resources, lambda rows: leads(self.logits(rows), outcomes)
        )


class StandardisedMember(ProjectedMember):
    """A `ProjectedMember` on standardised measurements, whose rows keep their length."""

    kind = "standardised"

    # With pictures: the deviation of the noise in each number of a part's centre.
    centre_noise: Annotated[float | None, OMIT_NONE] = None

    def unfamiliar(self, cases: Sequence[Case], resources: Resources) -> Bools | None:
        masks = []
        for part in self.parts:
            if self.centre_noise is not None and reads_any_picture(part.encoder):
                rows = part(part.encoder.encode(cases, resources))
                far = AnyPicture.unfamiliar_direction(
                    rows + part.centre, part.centre, self.centre_noise
                )
                masks.append(far & rows.any(axis=1))
        return np.any(masks, axis=0) if masks else None

    def design(self, parts: Sequence[Floats]) -> Floats:
        """The typical row norm is the same however many of the parts a case has."""
        parts = [
            unit_rows(rows) if isinstance(part, Projection) else rows
            for part, rows in zip(self.parts, parts, strict=True)
        ]
        present = np.sum([part.any(axis=1) for part in parts], axis=0)[:, None]
        return np.hstack([np.hstack(parts) / np.sqrt(np.maximum(present, 1)), BIAS * (present > 0)])


def outputs(target: Target, rows: Floats, logits: Floats) -> Floats:
    """Predictions `(cases, outputs)` from `(cases, logits)`, with NaN where a case has no input.

    `rows` is the design matrix, `(cases, columns)`.
    """
    shares = np.where(rows.any(axis=1, keepdims=True), softmax(logits), np.nan)
    return shares @ [[target.edges[0]], [target.edges[-1]]] if target.numeric else shares


def responses(target: Target, cases: Sequence[Case]) -> Floats:
    """The softmax's desired output, `(cases, logits)`. A case without a label gets zeros."""
    if target.numeric:
        values = [case.values.get(target.name, np.nan) for case in cases]
        share = np.interp(values, (target.edges[0], target.edges[-1]), (0, 1))
        return np.nan_to_num(np.column_stack([1 - share, share]))
    labels = np.array([case.labels.get(target.name, "") for case in cases], dtype=str)
    return (labels[:, None] == np.array(list(target.classes))).astype(float)


def errors(
    member: ProjectedMember,
    rows: Floats,
    desired: Mapping[str, Floats],
    balance: Mapping[str, Floats],
) -> Floats:
    """The errors of all targets side by side, `(cases, logits of all targets)`.

    A case's gradient is the outer product of its row of the design matrix, `rows`, and its errors.
    `desired` holds each target's `responses`, and `balance` its class weights. The errors are
    clipped before they are weighted, since clipping at the gate would undo the weighting.
    """
    per_target = []
    for target in member.targets:
        name, gain = target.name, _NUMERIC_GAIN if target.numeric else 1.0
        error = gain * (softmax(rows @ member.weights[name]) - desired[name])
        length = np.linalg.norm(error, axis=1) * np.linalg.norm(rows, axis=1)
        per_target.append(
            error * (desired[name] @ balance[name] / np.maximum(length / CLIP, 1))[:, None]
        )
    return np.hstack(per_target)


def by_target(member: ProjectedMember, columns: Floats) -> dict[str, Floats]:
    """Split the last axis of an array, laid out as by `errors`, into one array for each target."""
    ends = np.cumsum([member.weights[target.name].shape[1] for target in member.targets])
    names = [target.name for target in member.targets]
    return dict(zip(names, np.split(columns, ends[:-1], axis=-1), strict=True))
