"""The private form of `fast`: a few full-batch gradient steps on a few dimensions.

A Gram matrix has too many entries to survive noise. The constants here were chosen on half of the
public keratoconus exams; `benchmarks/privacy.py` scores only the other half.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.classification import PRIOR_ONLY
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.evaluation.predictions import softmax
from corneafed.features.encoders import Encoder, ExtractFeatures
from corneafed.features.joined import parts_of
from corneafed.federation.dp.accounting import Budget, BudgetRequest
from corneafed.federation.query import Aggregator
from corneafed.federation.query_plan import ANY, QueryPlan
from corneafed.learners.base import Learner
from corneafed.learners.dp_linear.declared import reads_any_picture
from corneafed.learners.dp_linear.fading import remaining, typical_rows
from corneafed.learners.dp_linear.heads import ProjectedMember, responses
from corneafed.learners.dp_linear.projection import Projection, fit_projection
from corneafed.learners.dp_linear.queries import (
    CENTRE,
    STEPS,
    ScoreProjected,
    SumGradients,
    SumOffsets,
)

MEMBER = "all inputs"

_CENTRE_SHARE, _STEPS_SHARE, _PRIOR_ONLY_SHARE = 0.18, 0.58, 0.06
# The centre is estimated in two passes, since the first divides by a noisy count.
_RADII = (1.2, 0.8)
_DRIFT = 0.33  # the step size is set so that the noise in each weight has this std
_LONGEST_STEP, _LONGEST_NUMERIC_STEP = 15.0, 5.0  # caps on the step size, against overshooting
# The prior-only weights are scaled by this, so that real patients overrule them sooner.
_PRIOR_SHRINKAGE = 0.5
_START_STEPS, _START_RATE, _START_PENALTY = 100, 4.0, 0.01


class DPLinear(Learner):
    """Trains one `ProjectedMember` over all encoders by noisy full-batch gradient descent."""

    kind = "descent"
    holds_out: ClassVar[bool] = False

    members: dict[str, Encoder] = Field(min_length=1, max_length=12)
    steps: int = Field(ge=1, le=100)
    replaces: tuple[str, ...] = ()  # for the report: the recipe's steps that this replaces

    @classmethod
    def within(cls, budget: Budget, members: Mapping[str, Encoder], *replaces: str) -> Self:
        """A learner whose number of steps suits the budget."""
        steps = np.clip(round(3.5 * budget.epsilon**0.5), 3, 30)
        return cls(members=dict(members), steps=int(steps), replaces=replaces)

    def inputs(self) -> Sequence[str]:
        return [name for encoder in self.members.values() for name in encoder.inputs()]

    def with_dp(self, budget: Budget) -> Self:
        return self

    def budget_requests(
        self, targets: Sequence[Target], folding: FoldScheme, reference: Sequence[Case]
    ) -> dict[str, BudgetRequest]:
        requests = {
            CENTRE: BudgetRequest(_CENTRE_SHARE, len(_RADII), folds=tuple(folding.training)),
            STEPS: BudgetRequest(_STEPS_SHARE, self.steps, folds=tuple(folding.training)),
        }
        if covered := _targets_in_reference(targets, reference):
            requests[PRIOR_ONLY] = BudgetRequest(
                _PRIOR_ONLY_SHARE, len(covered), folds=tuple(folding.scored)
            )
        return requests

    def plan(self, targets: Sequence[Target]) -> QueryPlan:
        steps = (ExtractFeatures, SumOffsets, SumGradients, ScoreProjected)
        return QueryPlan(dict.fromkeys(steps, ANY), members=tuple(self.members.values()))

    def fit(self, aggregator: Aggregator, context: FitContext) -> Fitted:
        if not context.noise:
            raise InputError(f"The learner {self.kind} is for private jobs: give the job an ε.")
        prior = self.prior_only(context.targets, context.reference, context.resources)
        patients, parts = context.patients, prior.parts
        aggregator.notify(ExtractFeatures(encoders=tuple(part.encoder for part in parts)))
        for radius in _RADII:
            offsets = aggregator.sum(SumOffsets(parts=parts, radius=radius))
            parts = tuple(p.moved(each / patients) for p, each in zip(parts, offsets, strict=True))
        weights = {name: _PRIOR_SHRINKAGE * each for name, each in prior.weights.items()}
        member = prior.model_copy(update={"parts": parts, "weights": weights})
        balance, steps = {t.name: self.balance(t, context) for t in context.targets}, []
        noise = context.deviation(SumGradients(member=member, balance=balance)) * self.steps**0.5
        longest = min(
            _LONGEST_NUMERIC_STEP if t.numeric else _LONGEST_STEP for t in context.targets
        )
        rate = min(_DRIFT / noise, longest / patients)
        for _ in range(self.steps):
            steps.append(SumGradients(member=member, balance=balance))
            weights = {
                name: weights[name] - rate * each
                for name, each in aggregator.sum(steps[-1]).items()
            }
            member = member.model_copy(update={"weights": weights})
        typical = typical_rows(prior, context.reference, context.resources)
        if any(reads_any_picture(part.encoder) for part in parts):
            deviation = context.deviation(SumOffsets(parts=parts, radius=_RADII[-1]))
            member = member.model_copy(update={"centre_noise": deviation / patients})
        rates = rate * remaining(steps, typical, step_size=rate * patients)
        aggregator.notify(
            ScoreProjected(name=MEMBER, member=member, steps=tuple(steps), rates=tuple(rates))
        )
        aggregator.notify(ScoreProjected(name=PRIOR_ONLY, member=prior))
        projected = any(isinstance(part, Projection) for part in parts)
        features = "projected features" if projected else "standardised measurements"
        note = (
            f"One head over {', '.join(self.members)} was trained by {self.steps} noisy gradient "
            f"steps on {sum(len(part.centre) for part in parts)} {features}."
        )
        return Fitted(
            {MEMBER: member},
            {target.name: (MEMBER,) for target in context.targets},
            (note, *self.replaces),
            prior_only=_targets_in_reference(context.targets, context.reference),
        )

    def prior_only(
        self, targets: Sequence[Target], reference: Sequence[Case], resources: Resources
    ) -> ProjectedMember:
        """The prior-only baseline: a member fitted on synthetic reference cases and no patient."""
        rng, encoders = np.random.default_rng(0), parts_of(*self.members.values())
        features = [encoder.encode(reference, resources) for encoder in encoders]
        parts = tuple(fit_projection(*each, rng) for each in zip(encoders, features, strict=True))
        member = ProjectedMember(parts=parts, targets=tuple(targets), weights={})
        rows = member.design([part(each) for part, each in zip(parts, features, strict=True)])
        return fitted_to_reference(member, rows, reference)

    def balance(self, target: Target, context: FitContext) -> Floats:
        """Class weights of at most 1, `(logits,)`."""
        weights = np.ones(2) if target.numeric else context.class_weights(target.name)
        return weights / weights.max()


def fitted_to_reference(
    member: ProjectedMember, rows: Floats, cases: Sequence[Case]
) -> ProjectedMember:
    """The member with weights fitted to reference cases, whose design matrix is `rows`."""
    weights = {}
    for target in member.targets:
        desired = responses(target, cases)
        weights[target.name] = start = np.zeros((rows.shape[1], desired.shape[1]))
        known = desired.any(axis=1)
        for _ in range(_START_STEPS if _targets_in_reference([target], cases) else 0):
            gradient = rows[known].T @ (softmax(rows[known] @ start) - desired[known]) / known.sum()
            start -= _START_RATE * (gradient + _START_PENALTY * start)
    return member.model_copy(update={"weights": weights})


def _targets_in_reference(targets: Sequence[Target], reference: Sequence[Case]) -> tuple[str, ...]:
    """The targets for which the reference cases include every class."""
    return tuple(t.name for t in targets if responses(t, reference).any(axis=0).all())
