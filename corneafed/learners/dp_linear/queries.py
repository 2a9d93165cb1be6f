"""The site's half of noisy descent."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.evaluation.predictions import PREDICTIONS
from corneafed.federation.contributions import Contributions, Products, Rows, by_patient
from corneafed.federation.query import Bound, Notice, Statistic
from corneafed.federation.site_context import SiteContext
from corneafed.learners.dp_linear.heads import (
    CLIP,
    ProjectedMember,
    by_target,
    errors,
    outputs,
    responses,
)
from corneafed.learners.dp_linear.projection import AnyProjection, Projection, design

CENTRE, STEPS = "centre", "steps"


def _projected(parts: Sequence[Projection], site: SiteContext) -> list[Floats]:
    return [part(part.encoder.at(site)) for part in parts]


class SumOffsets(Statistic[Sequence[Floats]]):
    """How far the patients lie from each part's centre."""

    kind = "sum_offsets"

    parts: tuple[AnyProjection, ...]
    radius: float  # of a typical part

    def bound(self) -> Bound:
        return Bound(CENTRE, self.radius * len(self.parts) ** 0.5)

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        # A patient's mean, since it is their number that the sum is divided by.
        cases = np.bincount(site.patients)[site.patients, None]
        return [Rows(site.patients, rows / cases) for rows in _projected(self.parts, site)]

    def read(self, totals: Sequence[Floats]) -> Sequence[Floats]:
        return totals


class SumGradients(Statistic[dict[str, Floats]]):
    kind = "sum_gradients"

    member: ProjectedMember
    balance: dict[str, Floats]  # what each class counts for, at most 1

    def bound(self) -> Bound:
        return Bound(STEPS, CLIP * len(self.member.targets) ** 0.5)

    def contribute(self, site: SiteContext) -> Sequence[Products]:
        rows = design(_projected(self.member.parts, site))
        wanted = {target.name: responses(target, site.cases) for target in self.member.targets}
        return [Products(site.patients, rows, errors(self.member, rows, wanted, self.balance))]

    def read(self, totals: Sequence[Floats]) -> dict[str, Floats]:
        return by_target(self.member, totals[0])


class ScoreProjected(Notice):
    """Sites score each patient with that patient's own part of every step taken back.

    This stands in for a refit without them, for which there is no budget.
    """

    kind = "score_projected"
    dp_safe = True

    name: str
    member: ProjectedMember
    steps: tuple[SumGradients, ...] = ()
    rates: tuple[float, ...] = ()  # how much of a gradient at each step is still in the weights

    def apply(self, site: SiteContext) -> None:
        rows = design(_projected(self.member.parts, site))
        logits = rows @ np.hstack([self.member.weights[t.name] for t in self.member.targets])
        _, owner = np.unique(site.patients, return_inverse=True)
        for step, rate in zip(self.steps, self.rates, strict=True):
            (contributions,) = step.contribute(site)
            _, own = by_patient(
                site.patients, contributions.left[:, :, None] * contributions.right[:, None, :]
            )
            excess = np.linalg.norm(own, axis=(1, 2), keepdims=True) / step.bound().norm
            logits += rate * np.einsum("cf,cfo->co", rows, (own / np.maximum(excess, 1))[owner])
        split = by_target(self.member, logits)
        for target in self.member.targets:
            site.state[PREDICTIONS].add(
                target.name, self.name, outputs(target, rows, split[target.name])
            )
