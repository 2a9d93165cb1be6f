"""The `fast` method: frozen features, and heads solved from summed moments.

The result equals training on the pooled data, however the patients are split among sites.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec
from corneafed.data.cases import Case, Target
from corneafed.data.folds import choose
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.evaluation.out_of_distribution import FAMILIAR_WITHIN
from corneafed.evaluation.predictions import (
    PREDICTIONS,
    PREDICTIONS_WITHOUT_SITE,
    losses_by_fold,
    scatter_rows,
    softmax,
)
from corneafed.features.encoders import Encoder
from corneafed.features.joined import parts_of
from corneafed.features.scaler import Scaler
from corneafed.federation.contributions import Contributions
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.query import Aggregator, Notice, Statistic
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext
from corneafed.learners.base import Learner
from corneafed.learners.closed_form.moments import (
    Moments,
    pool_moments,
    responses,
    standardised_features,
)
from corneafed.learners.closed_form.solver import Solver
from corneafed.learners.dp_linear.learner import DPLinear
from corneafed.learners.dp_linear.standardised import DPStandardised
from corneafed.learners.encoder_member import EncoderMember

# Penalties are multiples of the number of features, so one grid suits any backbone.
PENALTIES = np.logspace(-2.5, 2, 10)
# With more features than patients the discriminant is overconfident; a gain below 1 corrects that.
GAINS = 2.0 ** np.arange(-4, 1.5, 0.5)


class Head(Spec):
    """A linear map from standardised features to one target's predictions."""

    weights: Floats  # (features, outputs)
    bias: Floats  # (outputs,)
    limits: tuple[float, float] | None = None  # the range of a numeric target; None for classes

    def __call__(self, standardised: Floats) -> Floats:
        """Map `(cases, features)` to class probabilities or a clipped value, `(cases, outputs)`."""
        return _finish(self.logits(standardised), self.limits)

    def logits(self, standardised: Floats) -> Floats:
        return standardised @ self.weights + self.bias


class LinearMember(EncoderMember):
    """A trained member with a linear head for each target."""

    kind = "linear"
    heads: dict[str, Head]

    def by_target(self) -> dict[str, Head]:
        return self.heads

    def unfamiliar(self, cases: Sequence[Case], resources: Resources) -> Bools:
        present, standardised = self.scaler(self.encoder.encode(cases, resources))
        present[present] = (np.abs(standardised) > FAMILIAR_WITHIN).any(axis=1)
        return present


class ClosedForm(Learner):
    """Solves a linear head for each member and target from moments summed over the sites."""

    kind = "closed_form"
    holds_out = False

    members: dict[str, Encoder] = Field(min_length=1, max_length=8)
    # What a private run learns from instead: a few measurements that have public scales.
    private_members: dict[str, Encoder] = Field({}, max_length=8)

    def inputs(self) -> Sequence[str]:
        return [name for encoder in self.members.values() for name in encoder.inputs()]

    def counted(self) -> Sequence[str]:
        """An exact run reads no private member."""
        return Learner.counted(self.model_copy(update={"private_members": {}}))

    def with_dp(self, budget: Budget) -> Learner:
        form = DPStandardised if self.private_members else DPLinear
        return form.within(budget, self.private_members or self.members, *self.dp_omissions())

    def dp_omissions(self) -> tuple[str, ...]:
        """Sentences for the report, on the steps that a private run leaves out."""
        return (
            "That replaced the Gram matrices, each member's own head and the choice of penalties, "
            "which would not survive the noise. No input is checked for being unfamiliar.",
        )

    def fit(self, aggregator: Aggregator, context: FitContext) -> Fitted:
        return self.fit_from(aggregator, context, self.totals(aggregator, context))

    def totals(self, aggregator: Aggregator, context: FitContext) -> list["ScoreLeftOut"]:
        """Pool the scaler and moments of each member that can learn at least one target.

        A member can learn a target only if each of its parts has patients with that target.
        """
        learnable = {
            name: tuple(
                target.name
                for target in context.targets
                if all(
                    context.cell_counts.covers(target, part.inputs()) for part in parts_of(encoder)
                )
            )
            for name, encoder in self.members.items()
        }
        encoders = {name: encoder for name, encoder in self.members.items() if learnable[name]}
        return [
            ScoreLeftOut(member=name, encoder=encoders[name], scaler=scaler, moments=moments)
            for name, (scaler, moments) in pool_moments(aggregator, encoders, learnable).items()
        ]

    def fit_from(
        self, aggregator: Aggregator, context: FitContext, totals: Sequence["ScoreLeftOut"]
    ) -> Fitted:
        """Solve the heads from the result of `totals`."""
        members = solve(aggregator, context, totals)
        learned = {name: members[name].heads if name in members else () for name in self.members}
        return Fitted.of(members, learned, context)


class ScoreLeftOut(Notice):
    """Sends sites a member's pooled moments, for leave-one-patient-out scoring.

    Each site scores a patient with that patient's contributions subtracted from the moments.
    """

    kind = "leave_out"

    member: str
    encoder: Encoder
    scaler: Scaler
    moments: Moments

    def apply(self, site: SiteContext) -> None:
        cases, standardised = standardised_features(site, self.encoder, self.scaler)
        score_left_out(
            site, self.member, self.moments, cases, standardised, width=standardised.shape[1]
        )


def score_left_out(
    site: SiteContext,
    member: str,
    moments: Moments,
    cases: Ints,
    standardised: Floats,
    *,
    width: int,
) -> None:
    """Store a member's leave-one-patient-out and leave-one-site-out outputs at every penalty.

    `cases` holds positions at the site, `(cases,)`, and `standardised` is `(cases, features)`. The
    penalties are multiples of `width`, the encoder's number of features.
    """
    units = {_PATIENT_LEFT_OUT: site.patients[cases]}
    if not site.folding.holds_out and moments.count - len(cases) > 0.5:
        units[_SITE_LEFT_OUT] = np.zeros(len(cases), dtype=int)
    solver = Solver(moments)
    for target in moments.cross:
        for key, unit in units.items():
            outputs = solver.left_out(
                target,
                PENALTIES * width,
                standardised=standardised,
                responses=responses(site, target)[cases],
                patients=unit,
                numeric=site.targets[target].numeric,
            )
            site.state[key][member, target] = cases, outputs


class _LeftOut(dict[tuple[str, str], tuple[Ints, Floats]]):
    """By member and target: case positions, and raw outputs `(penalties, cases, responses)`."""

    def options(self, member: str, target: Target) -> tuple[Ints, Floats]:
        """Case positions, and predictions `(options, cases, outputs)` by penalty and gain."""
        cases, outputs = self[member, target.name]
        if not target.numeric:
            outputs = np.concatenate(outputs[:, None, :, :-1] * GAINS[:, None, None])
        return cases, _finish(outputs, _limits(target))


_PATIENT_LEFT_OUT = StateKey("leave-one-patient-out outputs", _LeftOut)
# Stored only if other sites also have cases for the member.
_SITE_LEFT_OUT = StateKey("leave-one-site-out outputs", _LeftOut)


class PenaltyLosses(Statistic[Floats]):
    """Sums the leave-one-patient-out loss of each penalty and gain, by fold."""

    kind = "penalty_losses"

    member: str
    target: str
    class_weights: Floats  # (classes,)

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        cases, outputs = site.state[_PATIENT_LEFT_OUT].options(
            self.member, site.targets[self.target]
        )
        known = site.labelled(self.target)[cases]
        return [
            losses_by_fold(site, self.target, cases[known], outputs[:, known], self.class_weights)
        ]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return totals[0]


class UsePenalties(Notice):
    """Has sites store, as a member's predictions, the left-out outputs chosen for each fold."""

    kind = "use_penalties"

    member: str
    target: str
    by_fold: Ints  # (folds,): the index of each fold's penalty and gain

    def apply(self, site: SiteContext) -> None:
        outputs = self._chosen(site, _PATIENT_LEFT_OUT)
        without_site = (
            self._chosen(site, _SITE_LEFT_OUT)
            if (self.member, self.target) in site.state[_SITE_LEFT_OUT]
            else np.full_like(outputs, np.nan)
        )
        site.state[PREDICTIONS].add(self.target, self.member, outputs)
        site.state[PREDICTIONS_WITHOUT_SITE].add(self.target, self.member, without_site)

    def _chosen(self, site: SiteContext, key: StateKey[_LeftOut]) -> Floats:
        cases, outputs = site.state[key].options(self.member, site.targets[self.target])
        chosen = outputs[self.by_fold[site.folds[cases]], np.arange(len(cases))]
        return scatter_rows(chosen, cases, len(site.cases))


def solve(
    aggregator: Aggregator, context: FitContext, members: Sequence[ScoreLeftOut]
) -> dict[str, LinearMember]:
    """Choose each head's penalty by its leave-one-patient-out loss, and solve it."""
    for totals in members:
        aggregator.notify(totals)
    losses = aggregator.sum_many(
        {
            (totals.member, target): PenaltyLosses(
                member=totals.member, target=target, class_weights=context.class_weights(target)
            )
            for totals in members
            for target in totals.moments.cross
        }
    )
    solved = {}
    for totals in members:
        solver, heads = Solver(totals.moments), {}
        for target in context.targets:
            if target.name in totals.moments.cross:
                best, by_fold = choose(losses[totals.member, target.name])
                aggregator.notify(
                    UsePenalties(member=totals.member, target=target.name, by_fold=by_fold)
                )
                heads[target.name] = _head(solver, target, best, width=len(totals.moments.total))
        solved[totals.member] = LinearMember(
            encoder=totals.encoder, scaler=totals.scaler, heads=heads
        )
    return solved


def _head(solver: Solver, target: Target, option: int, *, width: int) -> Head:
    if target.numeric:
        weights, bias = solver.regression(target.name, PENALTIES[option] * width)
        return Head(weights=weights, bias=bias, limits=_limits(target))
    penalty, gain = divmod(option, len(GAINS))
    weights, bias = solver.discriminant(target.name, PENALTIES[penalty] * width)
    return Head(weights=GAINS[gain] * weights[:, :-1], bias=GAINS[gain] * bias[:-1])


def _limits(target: Target) -> tuple[float, float] | None:
    return (target.edges[0], target.edges[-1]) if target.numeric else None


def _finish(outputs: Floats, limits: tuple[float, float] | None) -> Floats:
    return softmax(outputs) if limits is None else np.clip(outputs, *limits)
