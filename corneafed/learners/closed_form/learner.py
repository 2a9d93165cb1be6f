"""The `fast` method: frozen features, and heads solved from summed moments.

The result equals training on the pooled data, however the patients are split among sites.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.data.cases import Target
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.features.covariance import (
    PATIENTS_PER_COLUMN,
    by_pattern,
    rounded,
    rounding_step,
    whitening_of,
)
from corneafed.features.encoders import Columns, Encoder
from corneafed.features.joined import parts_of
from corneafed.features.scaler import Scaler
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.query import Aggregator, Notice
from corneafed.federation.query_plan import QueryPlan
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext
from corneafed.learners.base import Learner
from corneafed.learners.closed_form.gaps import Gaps, in_every_class, pair_query
from corneafed.learners.closed_form.member import (
    CovarianceHead,
    Head,
    LinearMember,
    ReducedHeads,
    features_used,
    limits_of,
)
from corneafed.learners.closed_form.moments import (
    Moments,
    moments_plan,
    pool_moments,
    responses,
    standardised_features,
)
from corneafed.learners.closed_form.pairwise import CountPairs, Pairwise
from corneafed.learners.closed_form.penalties import (
    PATIENT_LEFT_OUT,
    PENALTIES,
    SITE_LEFT_OUT,
    LeftOutScores,
    Named,
    PenaltyLosses,
    UsePenalties,
    use_best_penalties,
)
from corneafed.learners.closed_form.solver import Solver
from corneafed.learners.dp_linear.declared import reads_any_picture
from corneafed.learners.dp_linear.learner import DPLinear
from corneafed.learners.dp_linear.standardised import DPStandardised


class ClosedForm(Learner):
    """Solves a linear head for each member and target from moments summed over the sites."""

    kind = "closed_form"
    holds_out = False

    members: dict[str, Encoder] = Field(min_length=1, max_length=12)
    # What a private run learns from instead: a few measurements that have public scales.
    private_members: dict[str, Encoder] = Field({}, max_length=12)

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
        pictures = any(map(reads_any_picture, self.private_members.values()))
        checked = "Only a job's own picture is" if pictures else "No input is"
        return (
            "That replaced the Gram matrices, each member's own head and the choice of penalties, "
            f"which would not survive the noise. {checked} checked for being unfamiliar.",
        )

    def plan(self, targets: Sequence[Target]) -> QueryPlan:
        members, heads = len(self.members), len(self.members) * len(targets)
        return moments_plan(self.members.values()) + QueryPlan(
            {CountPairs: members, ScoreLeftOut: members, PenaltyLosses: heads, UsePenalties: heads}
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
        pooled = pool_moments(aggregator, encoders, learnable)
        counted = aggregator.sum_many(
            {
                name: query
                for name, encoder in encoders.items()
                if (query := pair_query(encoder, learnable[name]))
            }
        )
        totals = []
        for name, (scaler, moments) in pooled.items():
            encoder, pairs = encoders[name], counted.get(name, {})
            if pairs and (usable := in_every_class(pairs)).any():
                scaler = Scaler(mean=np.where(usable, scaler.mean, np.nan), spread=scaler.spread)
            gaps = Gaps.of(encoder, moments.widths, scaler.recorded, pairs, context)
            totals.append(
                ScoreLeftOut(
                    member=name, encoder=encoder, scaler=scaler, moments=moments, gaps=gaps
                )
            )
        return totals

    def fit_from(
        self, aggregator: Aggregator, context: FitContext, totals: Sequence["ScoreLeftOut"]
    ) -> Fitted:
        """Solve the heads from the result of `totals`."""
        members = solve(aggregator, context, totals)
        learned = {name: members[name].heads if name in members else () for name in self.members}
        inputs = {name: encoder.inputs() for name, encoder in self.members.items()}
        fitted = Fitted.of(members, learned, context, inputs)
        notes = (note for each in totals for note in _notes_on_gaps(each))
        return replace(fitted, notes=(*fitted.notes, *notes))


class ScoreLeftOut(Notice):
    """Sends sites a member's pooled moments, for leave-one-patient-out scoring.

    Each site scores a patient with that patient's contributions subtracted from the moments.
    """

    kind = "leave_out"

    member: str
    encoder: Encoder
    scaler: Scaler
    moments: Moments
    gaps: Gaps = Gaps()

    def apply(self, site: SiteContext) -> None:
        cases, _ = standardised_features(site, self.encoder, self.scaler)
        scores = self.scaler.scores(self.encoder.at(site)[cases])
        used = features_used(np.isfinite(scores), self.scaler.recorded, self.gaps.subsets)
        score_left_out(
            site, self.member, self.moments, cases, scores, used, self.gaps, width=scores.shape[1]
        )

    def pairwise(self, target: Target) -> Pairwise:
        pairs = self.gaps.pairs[target.name]
        return Pairwise.of(self.moments, target.name, pairs, numeric=target.numeric)


def score_left_out(
    site: SiteContext,
    member: str,
    moments: Moments,
    cases: Ints,
    scores: Floats,
    used: Bools,
    gaps: Gaps,
    *,
    width: int,
) -> None:
    """Store a member's leave-one-patient-out and leave-one-site-out outputs at every penalty.

    `cases` holds positions at the site, `(cases,)`. `scores` are their standardised features, with
    NaN for a gap, and `used` marks those that each is answered from; both are `(cases, features)`.
    The penalties are multiples of `width`, the encoder's number of features.
    """
    units = {PATIENT_LEFT_OUT: site.patients[cases]}
    if not site.folding.holds_out and moments.count - len(cases) > 0.5:
        units[SITE_LEFT_OUT] = np.zeros(len(cases), dtype=int)
    desired, penalties = {t: responses(site, t)[cases] for t in moments.cross}, PENALTIES * width
    outputs: dict[tuple[str, StateKey[dict[Named, LeftOutScores]]], Floats] = {
        (t, k): np.empty((len(penalties), *desired[t].shape)) for t in desired for k in units
    }
    if gaps.in_training(moments.count):
        for target, key in outputs:
            numeric = site.targets[target].numeric
            sums = Pairwise.of(moments, target, gaps.pairs[target], numeric=numeric)
            outputs[target, key] = sums.left_out(
                penalties, scores=scores, used=used, responses=desired[target], patients=units[key]
            )
    else:
        for features, rows in by_pattern(used):
            solver = Solver(moments if features.all() else moments.select(np.flatnonzero(features)))
            for (target, key), output in outputs.items():
                output[:, rows] = solver.left_out(
                    target,
                    penalties,
                    standardised=np.nan_to_num(scores[:, features]),
                    responses=desired[target],
                    patients=units[key],
                    numeric=site.targets[target].numeric,
                )[:, rows]
    answered = used.any(axis=1)
    for (target, key), output in outputs.items():
        mean = moments.sizes[target] / moments.count
        site.state[key][member, target] = LeftOutScores(
            site.targets[target], cases[answered], output[:, answered], mean
        )


def solve(
    aggregator: Aggregator, context: FitContext, members: Sequence[ScoreLeftOut]
) -> dict[str, LinearMember]:
    """Choose each head's penalty by its leave-one-patient-out loss, and solve it."""
    for totals in members:
        aggregator.notify(totals)
    targets = {target.name: target for target in context.targets}
    best = use_best_penalties(
        aggregator,
        {
            (totals.member, target): context.class_weights(target)
            for totals in members
            for target in targets
            if target in totals.moments.cross
        },
        targets,
    )
    return {
        totals.member: _member(
            totals,
            {
                target: _Choice(targets[target], penalty * len(totals.moments.total), gain)
                for (member, target), (penalty, gain) in best.items()
                if member == totals.member
            },
        )
        for totals in members
    }


@dataclass(frozen=True)
class _Choice:
    """The penalty and gain that were chosen for a target."""

    target: Target
    penalty: float
    gain: float

    @property
    def outputs(self) -> slice:
        """Selects the outputs that a head keeps: all but the logit of "unlabelled"."""
        return slice(None if self.target.numeric else -1)


def _member(totals: ScoreLeftOut, choices: Mapping[str, _Choice]) -> LinearMember:
    recorded, subsets = totals.scaler.recorded, totals.gaps.subsets
    covariances = {}
    if subsets is None:
        covariances = {name: _covariance_head(totals, each) for name, each in choices.items()}
        heads = {name: each.on(recorded, recorded) for name, each in covariances.items()}
    else:
        heads = _heads(totals, choices, recorded)
    return LinearMember(
        encoder=totals.encoder,
        scaler=totals.scaler,
        heads=heads,
        covariances=covariances,
        reduced=[ReducedHeads(features=s, heads=_heads(totals, choices, s)) for s in subsets or ()],
    )


def _heads(
    totals: ScoreLeftOut, choices: Mapping[str, _Choice], features: Bools
) -> dict[str, Head]:
    """Each target's head on the features in a mask."""
    moments, heads = totals.moments, {}
    gaps = totals.gaps.in_training(moments.count)
    solver = None if gaps else Solver(moments.select(np.flatnonzero(features)))
    for name, it in choices.items():
        if solver is None:
            estimates = totals.pairwise(it.target).estimates(features)
            weights, bias = estimates.solved(it.penalty / moments.count)
        elif it.target.numeric:
            weights, bias = solver.regression(name, it.penalty)
        else:
            weights, bias = solver.discriminant(name, it.penalty)
        weights, bias = it.gain * weights[:, it.outputs], it.gain * bias[it.outputs]
        heads[name] = Head.on(features, weights, bias, limits_of(it.target))
    return heads


def _covariance_head(totals: ScoreLeftOut, choice: _Choice) -> CovarianceHead:
    """Everything in it is rounded, since exact class means would follow from it otherwise."""
    target, count = choice.target, totals.moments.count
    fit = totals.pairwise(target).estimates(totals.scaler.recorded)
    step, ridge = rounding_step(count), choice.penalty / count * np.eye(len(fit.covariance))
    whitening = whitening_of(fit.covariance + ridge, step)
    # A number's effects are in its own unit, of which its range is a rough measure.
    unit = (target.edges[-1] - target.edges[0]) / 16 if target.numeric else 1
    return CovarianceHead(
        whitening=whitening,
        effects=rounded(whitening @ fit.effects[:, choice.outputs], step * unit),
        centre=rounded(whitening @ fit.centre, step),
        offset=rounded(fit.offset[choice.outputs], step * unit),
        gain=choice.gain,
        limits=limits_of(target),
    )


def _notes_on_gaps(totals: ScoreLeftOut) -> list[str]:
    if not (isinstance(totals.encoder, Columns) and totals.gaps.pairs):
        return []
    columns, recorded, notes = np.array(totals.encoder.columns), totals.scaler.recorded, []
    somebody_has = next(iter(totals.gaps.pairs.values())).sum(axis=0).diagonal() > 0
    if ignored := ", ".join(columns[somebody_has & ~recorded]):
        notes.append(f"The {totals.member} member ignores {ignored}, which some class never has.")
    if (subsets := totals.gaps.subsets) is not None and recorded.sum() > 1:
        needed = ", ".join(columns[subsets[0] if subsets else recorded])
        notes.append(
            f"The {totals.member} member answers only a case that has {needed}. To answer from "
            f"fewer, it needs {PATIENTS_PER_COLUMN * recorded.sum()} training patients."
        )
    return notes
