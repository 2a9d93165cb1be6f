"""Ablation of the risk factors: a linear head for every subset, all from one Gram matrix."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Self, TypeVar

import numpy as np
from pydantic import model_validator

from corneafed.common.arrays import Floats, Ints
from corneafed.common.spec import Spec
from corneafed.data.cases import Target
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.evaluation.predictions import softmax
from corneafed.evaluation.results import Table
from corneafed.features.encoders import Columns
from corneafed.features.scaler import Scaler
from corneafed.federation.contributions import Contributions, Gram, Products, Tally
from corneafed.federation.query import Aggregator, Statistic
from corneafed.federation.query_plan import QueryPlan
from corneafed.federation.site_context import SiteContext
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.closed_form.moments import Moments, responses, standardised_features
from corneafed.learners.closed_form.pairwise import Pairwise
from corneafed.learners.closed_form.solver import Solver

T = TypeVar("T")

# The ridge penalty per factor. It hardly matters with so few, and a fixed one cannot overfit.
_PENALTY = 1.0
_MOST_FACTORS = 8
_SUBSETS_SHOWN = 10
_GUESSING_BRIER = 0.25


class SubsetScores(Spec):
    """Metrics for each subset of factors. Each is `(subsets,)`, in the order of `subsets`."""

    accuracy: Floats
    sensitivity: Floats
    specificity: Floats
    skill: Floats  # the class-balanced Brier skill score, against guessing

    @property
    def balanced_accuracy(self) -> Floats:
        return (self.sensitivity + self.specificity) / 2


class ScoreSubsets(Statistic[SubsetScores]):
    """Leave-one-patient-out confusion counts and squared errors, for each subset of factors.

    It releases no score histograms: so many views of a few numbers would let them be traced back to
    single patients.
    """

    kind = "score_subsets"

    encoder: Columns
    scaler: Scaler
    moments: Moments
    factors: tuple[int, ...]  # the columns whose subsets are scored
    target: str
    pairs: Floats | None = None  # as in `Gaps`, if some training case has a gap

    def inputs(self) -> Collection[str]:
        return self.encoder.inputs()

    def once(self) -> str:
        return self.kind

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        cases, _ = standardised_features(site, self.encoder, self.scaler)
        scores = self.scaler.scores(self.encoder.at(site)[cases])
        patients, truth = site.patients[cases], responses(site, self.target)[cases]
        logits = [
            self._left_out(subset, scores, truth, patients)[0, :, :2]
            for subset in subsets(self.factors)
        ]
        positive = softmax(np.stack(logits, axis=1))[..., 1]  # by case and subset
        classes = site.classes(self.target)[cases]
        case, subset = np.indices(positive.shape).reshape(2, -1)
        predicted = (positive > 0.5).astype(int).ravel()
        return [
            Tally(patients[case], (subset, classes[case], predicted), (len(logits), 2, 2)),
            Products(patients, truth[:, :2], (positive - classes[:, None]) ** 2),
        ]

    def _left_out(
        self, subset: tuple[int, ...], scores: Floats, truth: Floats, patients: Ints
    ) -> Floats:
        """Logits `(1, cases, responses)`. A case with none of the subset gets an even guess."""
        penalties = np.array([_PENALTY * len(subset)])
        if self.pairs is not None:
            used = np.isfinite(scores) & np.isin(np.arange(scores.shape[1]), subset)
            return Pairwise.of(self.moments, self.target, self.pairs, numeric=False).left_out(
                penalties, scores=scores, used=used, responses=truth, patients=patients
            )
        return Solver(self.moments.select(np.array(subset))).left_out(
            self.target,
            penalties,
            standardised=scores[:, subset],
            responses=truth,
            patients=patients,
            numeric=False,
        )

    def read(self, totals: Sequence[Floats]) -> SubsetScores:
        confusion, errors = totals
        sizes = np.maximum(confusion.sum(axis=2), 1)
        correct = np.diagonal(confusion, axis1=1, axis2=2)
        specificity, sensitivity = (correct / sizes).T
        return SubsetScores(
            accuracy=correct.sum(axis=1) / sizes.sum(axis=1),
            sensitivity=sensitivity,
            specificity=specificity,
            skill=1 - (errors.T / sizes).mean(axis=1) / _GUESSING_BRIER,
        )


class WithAblation(ClosedForm):
    """The closed-form learner, plus tables of what each column of one member adds."""

    kind = "closed_form_with_ablation"

    ablate: str  # the member whose columns are the factors

    @model_validator(mode="after")
    def _ablates_a_few_columns(self) -> Self:
        member = self.members.get(self.ablate)
        if not (isinstance(member, Columns) and 2 <= len(member.columns) <= _MOST_FACTORS):
            raise ValueError(f"ablate must name a member of 2 to {_MOST_FACTORS} columns")
        return self

    def model_only(self) -> ClosedForm:
        return ClosedForm(members=self.members)

    def dp_omissions(self) -> tuple[str, ...]:
        skipped = "The ablation of the risk factors was left out: it needs the Gram matrix."
        return (*super().dp_omissions(), skipped)

    def plan(self, targets: Sequence[Target]) -> QueryPlan:
        return super().plan(targets) + QueryPlan({ScoreSubsets: 1})

    def fit(self, aggregator: Aggregator, context: FitContext) -> Fitted:
        totals = self.totals(aggregator, context)
        fitted = self.fit_from(aggregator, context, totals)
        table = next((each for each in totals if each.member == self.ablate), None)
        if table is None:
            return fitted
        # A factor that no site records, or that never varies, would be scored on rounding error.
        varies = Gram.square(table.moments.triangle).diagonal() > 0.5
        factors = np.flatnonzero(varies & table.scaler.recorded).tolist()
        if len(factors) < 2:
            return fitted
        columns = table.encoder.inputs()
        names = [columns[factor] for factor in factors]
        target, gaps = context.targets[0].name, table.gaps.in_training(table.moments.count)
        scores = aggregator.sum(
            ScoreSubsets(
                encoder=Columns(columns=columns),
                scaler=table.scaler,
                moments=table.moments,
                factors=factors,
                target=target,
                pairs=table.gaps.pairs[target] if gaps else None,
            )
        )
        return replace(fitted, exhibits=(_by_factor(names, scores), _by_subset(names, scores)))


def subsets(factors: Sequence[T]) -> list[tuple[T, ...]]:
    """All non-empty subsets, smallest first: single factors at the start, all at the end."""
    return [
        subset
        for size in range(1, len(factors) + 1)
        for subset in itertools.combinations(factors, size)
    ]


def _by_factor(names: Sequence[str], scores: SubsetScores) -> Table:
    all_subsets = subsets(range(len(names)))
    rows = []
    for factor, name in enumerate(names):
        without = [n for n, subset in enumerate(all_subsets) if factor not in subset]
        added = [all_subsets.index(tuple(sorted((*all_subsets[n], factor)))) for n in without]
        skill = scores.skill[added] - scores.skill[without]
        balanced = scores.balanced_accuracy
        gain = balanced[added] - balanced[without]
        rows.append((name, skill.mean(), skill[-1], balanced[factor], gain.mean()))
    return Table(
        title="What each risk factor adds",
        caption=(
            "Skill is the share of a guess's squared error that a model removes. A mean gain is "
            f"over the {len(without)} subsets of the other factors. Factors that measure much the "
            "same thing share the credit, and each adds little to all the rest. These figures "
            "have no intervals: with a few hundred eyes, small differences may be chance."
        ),
        header=(
            "Factor",
            "Mean gain in skill",
            "Skill added to all the rest",
            "Balanced accuracy alone",
            "Mean gain in balanced accuracy",
        ),
        rows=tuple(sorted(rows, key=lambda row: -row[1])),
    )


def _by_subset(names: Sequence[str], scores: SubsetScores) -> Table:
    columns = {
        "Skill": scores.skill,
        "Balanced accuracy": scores.balanced_accuracy,
        "Accuracy": scores.accuracy,
        "Sensitivity": scores.sensitivity,
        "Specificity": scores.specificity,
    }
    rows = [
        (", ".join(subset), *(each[n] for each in columns.values()))
        for n, subset in enumerate(subsets(names))
    ]
    return Table(
        title="The best subsets of risk factors",
        caption=(
            "Each patient is scored by a head fitted without them. metrics.json has all "
            f"{len(rows)} subsets. The best of so many is partly lucky, so the model keeps "
            "every factor."
        ),
        header=("Factors", *columns),
        rows=tuple(sorted(rows, key=lambda row: -row[1])),
        shown=_SUBSETS_SHOWN,
    )
