"""The measurements that weighed most in an answer, in a clinician's terms."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.evaluation.interfaces import Predictor
from corneafed.features.explanation.heat import leads
from corneafed.features.explanation.measurements import Measurement
from corneafed.studies.saved_model import Model

_SHOWN = 5


@dataclass(frozen=True)
class Reason:
    """One measurement that speaks for an answer.

    Attributes
    ----------
    name, label, unit : str
        Its column in `check --values`, its name in words, and its unit.
    value : float
        This exam's.
    normal : (float, float) or None
        The mean, less and plus two standard deviations, of the first class: among the training
        cases or, for a private model, among synthetic corneas.
    """

    name: str
    label: str
    unit: str
    value: float
    normal: tuple[float, float] | None


def reasons(
    model: Model,
    case: Case,
    resources: Resources,
    *,
    target: str,
    outcome: int,
    members: Collection[str],
) -> list[Reason]:
    """Those of the measurements of `members` that speak most for `outcome`, strongest first."""
    weights, found = defaultdict[str, float](float), {}
    for name in members:
        for it, value, weight in _weighed(model.members[name], case, resources, target, outcome):
            weights[it.name] += weight
            normal = model.normal_ranges.get(it.name)
            found[it.name] = Reason(it.name, it.label, it.unit, value, normal)
    speaking = [name for name, weight in weights.items() if weight > 0]
    return [found[name] for name in sorted(speaking, key=lambda name: -weights[name])[:_SHOWN]]


def _weighed(
    member: Predictor, case: Case, resources: Resources, target: str, outcome: int
) -> Iterator[tuple[Measurement, float, float]]:
    """Each measurement, its value, and the evidence that is lost when its features are average."""
    encoders = member.encoders()
    if not any(each.measurements() for each in encoders):
        return
    features = [each.encode([case], resources).astype(float) for each in encoders]
    for position, encoder in enumerate(encoders):
        values = encoder.measured([case], resources)[0].tolist()
        for measurement, value in zip(encoder.measurements(), values, strict=True):
            if np.isfinite(value):
                both = [row.repeat(2, axis=0) for row in features]
                both[position][1, list(measurement.features)] = np.nan
                with_it, *without = leads(member.logits(both), {target: outcome})[target]
                # A case's only measurement leaves no row to compare with.
                yield measurement, value, float(with_it - sum(without))
