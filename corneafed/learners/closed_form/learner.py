"""The `fast` method: frozen features, and heads solved from summed moments.

The result equals training on the pooled data, however the patients are spread over sites.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Flags, Floats, Ints
from corneafed.common.resources import Workbench
from corneafed.common.spec import Spec
from corneafed.data.cases import Case, Target
from corneafed.data.folds import choose
from corneafed.evaluation.interfaces import Fitted, Learner, Plan, Predictor
from corneafed.evaluation.out_of_distribution import FAMILIAR_WITHIN
from corneafed.evaluation.predictions import (
    Scores,
    ScoresWithoutSite,
    losses_by_fold,
    softmax,
    spread_out,
)
from corneafed.features.encoders import Encoder
from corneafed.features.explanation.heat import Explanation, Outcomes, leads
from corneafed.features.joined import parts_of
from corneafed.federation.contributions import Terms
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.query import Ask, Notice, Statistic
from corneafed.federation.site_context import Site
from corneafed.learners.closed_form.moments import (
    Moments,
    Scaler,
    pool_moments,
    responses,
    training_scores,
)
from corneafed.learners.closed_form.solver import Solver
from corneafed.learners.dp_linear.learner import Descent

# Penalties are multiples of the number of features, so one grid suits any backbone.
PENALTIES = np.logspace(-2.5, 2, 10)
# With more features than patients the discriminant is too sure of itself; a gain below 1 mends it.
GAINS = 2.0 ** np.arange(-4, 1.5, 0.5)


class Head(Spec):
    weights: Floats
    bias: Floats
    limits: tuple[float, float] | None = None  # of a numeric target

    def __call__(self, scores: Floats) -> Floats:
        return _finish(self.logits(scores), self.limits)

    def logits(self, scores: Floats) -> Floats:
        return scores @ self.weights + self.bias


class LinearMember(Predictor):
    kind = "linear"

    encoder: Encoder
    scaler: Scaler
    heads: dict[str, Head]

    def predict(self, cases: Sequence[Case], bench: Workbench) -> dict[str, Floats]:
        present, scores = self.scaler(self.encoder.encode(cases, bench))
        rows = np.flatnonzero(present)
        return {t: spread_out(head(scores), rows, len(cases)) for t, head in self.heads.items()}

    def inputs(self) -> tuple[str, ...]:
        return self.encoder.inputs()

    def explain(self, case: Case, bench: Workbench, outcomes: Outcomes) -> list[Explanation]:
        def evidence(features: Floats) -> dict[str, Floats]:
            _, scores = self.scaler(features)
            return leads({t: head.logits(scores) for t, head in self.heads.items()}, outcomes)

        return self.encoder.explain(case, bench, evidence)

    def unfamiliar(self, cases: Sequence[Case], bench: Workbench) -> Flags:
        present, scores = self.scaler(self.encoder.encode(cases, bench))
        present[present] = (np.abs(scores) > FAMILIAR_WITHIN).any(axis=1)
        return present


class ClosedForm(Learner):
    kind = "closed_form"
    holds_out = False

    members: dict[str, Encoder] = Field(min_length=1, max_length=8)

    def inputs(self) -> Sequence[str]:
        return [name for encoder in self.members.values() for name in encoder.inputs()]

    def private(self, budget: Budget) -> Learner:
        return Descent.within(budget, self.members, *self.not_private())

    def not_private(self) -> tuple[str, ...]:
        """A sentence on each step that a private run does without."""
        return (
            "That replaced the Gram matrices, each member's own head and the choice of penalties, "
            "which would not survive the noise. No input is checked for being unfamiliar.",
        )

    def fit(self, ask: Ask, plan: Plan) -> Fitted:
        return self.fit_from(ask, plan, self.totals(ask, plan))

    def totals(self, ask: Ask, plan: Plan) -> list["LeaveOut"]:
        """Of each member that can learn a target, which takes patients with each of its parts."""
        learnable = {
            name: tuple(
                target.name
                for target in plan.targets
                if all(plan.census.covers(target, part.inputs()) for part in parts_of(encoder))
            )
            for name, encoder in self.members.items()
        }
        encoders = {name: encoder for name, encoder in self.members.items() if learnable[name]}
        return [
            LeaveOut(member=name, encoder=encoders[name], scaler=scaler, moments=moments)
            for name, (scaler, moments) in pool_moments(ask, encoders, learnable).items()
        ]

    def fit_from(self, ask: Ask, plan: Plan, totals: Sequence["LeaveOut"]) -> Fitted:
        members = solve(ask, plan, totals)
        learned = {name: members[name].heads if name in members else () for name in self.members}
        return Fitted.of(members, learned, plan)


class LeaveOut(Notice):
    """Gives sites a member's totals. Each scores its patients with their own terms subtracted."""

    kind = "leave_out"

    member: str
    encoder: Encoder
    scaler: Scaler
    moments: Moments

    def apply(self, site: Site) -> None:
        cases, scores = training_scores(site, self.encoder, self.scaler)
        score_left_out(site, self.member, self.moments, cases, scores, width=scores.shape[1])


def score_left_out(
    site: Site, member: str, moments: Moments, cases: Ints, scores: Floats, *, width: int
) -> None:
    """Keeps the outputs at every penalty: without each patient, and without the whole site."""
    units = {_LeftOut: site.patients[cases]}
    if not site.folding.holds_out and moments.count - len(cases) > 0.5:
        units[_SiteLeftOut] = np.zeros(len(cases), dtype=int)
    solver = Solver(moments)
    for target in moments.cross:
        for store, unit in units.items():
            outputs = solver.left_out(
                target,
                PENALTIES * width,
                scores=scores,
                responses=responses(site, target)[cases],
                patients=unit,
                numeric=site.targets[target].numeric,
            )
            site.kept(store)[member, target] = cases, outputs


class _LeftOut(dict[tuple[str, str], tuple[Ints, Floats]]):
    """By member and target: the cases, and their raw outputs by penalty."""

    def options(self, member: str, target: Target) -> tuple[Ints, Floats]:
        """The cases, and their finished outputs by pair of penalty and gain."""
        cases, outputs = self[member, target.name]
        if not target.numeric:
            outputs = np.concatenate(outputs[:, None, :, :-1] * GAINS[:, None, None])
        return cases, _finish(outputs, _limits(target))


class _SiteLeftOut(_LeftOut):
    """The same with all of this site's terms subtracted, where other sites have the member too."""


class PenaltyLosses(Statistic[Floats]):
    kind = "penalty_losses"

    member: str
    target: str
    class_weights: Floats

    def contribute(self, site: Site) -> Sequence[Terms]:
        cases, outputs = site.kept(_LeftOut).options(self.member, site.targets[self.target])
        known = site.labelled(self.target)[cases]
        return [
            losses_by_fold(site, self.target, cases[known], outputs[:, known], self.class_weights)
        ]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return totals[0]


class UsePenalties(Notice):
    kind = "use_penalties"

    member: str
    target: str
    by_fold: Ints

    def apply(self, site: Site) -> None:
        scores = site.kept(Scores)[self.target][self.member] = self._chosen(site, _LeftOut)
        site.kept(ScoresWithoutSite)[self.target][self.member] = (
            self._chosen(site, _SiteLeftOut)
            if (self.member, self.target) in site.kept(_SiteLeftOut)
            else np.full_like(scores, np.nan)
        )

    def _chosen(self, site: Site, store: type[_LeftOut]) -> Floats:
        cases, outputs = site.kept(store).options(self.member, site.targets[self.target])
        chosen = outputs[self.by_fold[site.folds[cases]], np.arange(len(cases))]
        return spread_out(chosen, cases, len(site.cases))


def solve(ask: Ask, plan: Plan, members: Sequence[LeaveOut]) -> dict[str, LinearMember]:
    """Choose each head's penalty by its leave-one-patient-out loss, and solve it."""
    for member in members:
        ask.tell(member)
    losses = ask.each(
        {
            (each.member, target): PenaltyLosses(
                member=each.member, target=target, class_weights=plan.class_weights(target)
            )
            for each in members
            for target in each.moments.cross
        }
    )
    solved = {}
    for each in members:
        solver, heads = Solver(each.moments), {}
        for target in plan.targets:
            if target.name in each.moments.cross:
                best, by_fold = choose(losses[each.member, target.name])
                ask.tell(UsePenalties(member=each.member, target=target.name, by_fold=by_fold))
                heads[target.name] = _head(solver, target, best, width=len(each.moments.total))
        solved[each.member] = LinearMember(encoder=each.encoder, scaler=each.scaler, heads=heads)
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
