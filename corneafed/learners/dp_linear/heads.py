"""Softmax heads on projected features: the model, and the error that trains it.

A numeric target is the mix of its scale's two ends, so that its error has a bound too.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.evaluation.interfaces import Predictor
from corneafed.evaluation.predictions import softmax
from corneafed.features.explanation.heat import Explanation, Outcomes, leads
from corneafed.features.joined import explain_side_by_side
from corneafed.learners.dp_linear.projection import AnyProjection, design

CLIP = 0.55  # of one case's gradient for one target. At the start, a wrong guess has about 0.8.
_NUMERIC_GAIN = 2.0  # such errors are smaller, and would leave most of the bound unused


class ProjectedMember(Predictor):
    kind = "projected"

    parts: tuple[AnyProjection, ...]
    targets: tuple[Target, ...]
    weights: dict[str, Floats]  # by target: from a row of the design to logits

    def rows(self, cases: Sequence[Case], resources: Resources) -> Floats:
        return design([part(part.encoder.encode(cases, resources)) for part in self.parts])

    def predict(self, cases: Sequence[Case], resources: Resources) -> dict[str, Floats]:
        rows = self.rows(cases, resources)
        return {t.name: outputs(t, rows, rows @ self.weights[t.name]) for t in self.targets}

    def inputs(self) -> tuple[str, ...]:
        return tuple(name for part in self.parts for name in part.encoder.inputs())

    def explain(self, case: Case, resources: Resources, outcomes: Outcomes) -> list[Explanation]:
        def evidence(features: Sequence[Floats]) -> dict[str, Floats]:
            rows = design([part(each) for part, each in zip(self.parts, features, strict=True)])
            return leads({t: rows @ weights for t, weights in self.weights.items()}, outcomes)

        return explain_side_by_side(
            [part.encoder for part in self.parts], case, resources, evidence
        )


def outputs(target: Target, rows: Floats, logits: Floats) -> Floats:
    """As in `Predictions`."""
    shares = np.where(rows.any(axis=1, keepdims=True), softmax(logits), np.nan)
    return shares @ [[target.edges[0]], [target.edges[-1]]] if target.numeric else shares


def responses(target: Target, cases: Sequence[Case]) -> Floats:
    """What the softmax should give for each case. Zero where it has no label."""
    if target.numeric:
        values = [case.values.get(target.name, np.nan) for case in cases]
        share = np.interp(values, (target.edges[0], target.edges[-1]), (0, 1))
        return np.nan_to_num(np.column_stack([1 - share, share]))
    labels = np.array([case.labels.get(target.name, "") for case in cases], dtype=str)
    return (labels[:, None] == np.array(list(target.classes))).astype(float)


def errors(
    member: ProjectedMember,
    rows: Floats,
    wanted: Mapping[str, Floats],
    balance: Mapping[str, Floats],
) -> Floats:
    """For all targets side by side: a case's gradient is its row times this.

    It is shortened before classes are balanced, since the gate's clipping would undo the balance.
    """
    found = []
    for target in member.targets:
        name, gain = target.name, _NUMERIC_GAIN if target.numeric else 1.0
        error = gain * (softmax(rows @ member.weights[name]) - wanted[name])
        length = np.linalg.norm(error, axis=1) * np.linalg.norm(rows, axis=1)
        found.append(error * (wanted[name] @ balance[name] / np.maximum(length / CLIP, 1))[:, None])
    return np.hstack(found)


def by_target(member: ProjectedMember, columns: Floats) -> dict[str, Floats]:
    """Splits what `errors` put side by side."""
    ends = np.cumsum([member.weights[target.name].shape[1] for target in member.targets])
    names = [target.name for target in member.targets]
    return dict(zip(names, np.split(columns, ends[:-1], axis=-1), strict=True))
