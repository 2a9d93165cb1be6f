"""The queries that sites answer for `DPLinear`."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.evaluation.predictions import PREDICTIONS
from corneafed.federation.contributions import Contributions, Products, Rows, by_patient
from corneafed.federation.query import Bound, Notice, Statistic
from corneafed.federation.site_context import SiteContext
from corneafed.learners.dp_linear.heads import (
    CLIP,
    Part,
    ProjectedMember,
    by_target,
    errors,
    outputs,
    responses,
)

CENTRE, STEPS = "centre", "steps"  # purposes in the privacy budget


def _projected(parts: Sequence[Part], site: SiteContext) -> list[Floats]:
    return [part(part.encoder.at(site)) for part in parts]


class SumOffsets(Statistic[Sequence[Floats]]):
    """Sums the patients' offsets from each projection's centre: an `(axes,)` array for each."""

    kind = "sum_offsets"

    parts: tuple[Part, ...]
    radius: float  # the clipping bound is this much for each part, added in quadrature

    def bound(self) -> Bound:
        return Bound(CENTRE, self.radius * len(self.parts) ** 0.5)

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        # Average each patient's cases, since the sum is divided by the number of patients.
        cases = np.bincount(site.patients)[site.patients, None]
        return [Rows(site.patients, rows / cases) for rows in _projected(self.parts, site)]

    def read(self, totals: Sequence[Floats]) -> Sequence[Floats]:
        return totals


class SumGradients(Statistic[dict[str, Floats]]):
    """Sums the clipped gradients of a member's weights, by target."""

    kind = "sum_gradients"

    member: ProjectedMember
    balance: dict[str, Floats]  # by target, (logits,): class weights of at most 1

    def bound(self) -> Bound:
        return Bound(STEPS, CLIP * len(self.member.targets) ** 0.5)

    def contribute(self, site: SiteContext) -> Sequence[Products]:
        rows = self.member.design(_projected(self.member.parts, site))
        desired = {target.name: responses(target, site.cases) for target in self.member.targets}
        return [Products(site.patients, rows, errors(self.member, rows, desired, self.balance))]

    def read(self, totals: Sequence[Floats]) -> dict[str, Floats]:
        return by_target(self.member, totals[0])


class ScoreProjected(Notice):
    """Has sites score each patient with that patient's gradients subtracted from every step.

    This approximates a refit without the patient, for which there is no privacy budget.
    """

    kind = "score_projected"
    dp_safe = True

    name: str
    member: ProjectedMember
    steps: tuple[SumGradients, ...] = ()
    rates: tuple[float, ...] = ()  # by step: the factor of its gradient in the final weights

    def apply(self, site: SiteContext) -> None:
        rows = self.member.design(_projected(self.member.parts, site))
        logits = rows @ np.hstack([self.member.weights[t.name] for t in self.member.targets])
        _, owner = np.unique(site.patients, return_inverse=True)
        for step, rate in zip(self.steps, self.rates, strict=True):
            (contributions,) = step.contribute(site)
            _, gradients = by_patient(
                site.patients, contributions.left[:, :, None] * contributions.right[:, None, :]
            )
            excess = np.linalg.norm(gradients, axis=(1, 2), keepdims=True) / step.bound().norm
            logits += rate * np.einsum(
                "cf,cfo->co", rows, (gradients / np.maximum(excess, 1))[owner]
            )
        split = by_target(self.member, logits)
        for target in self.member.targets:
            site.state[PREDICTIONS].add(
                target.name, self.name, outputs(target, rows, split[target.name])
            )
