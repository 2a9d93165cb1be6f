"""Feature selection and kernel SVMs: compare every feature set, then refit each member's best."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, get_args

import numpy as np
from pydantic import Field

from corneafed.common.errors import InputError
from corneafed.common.spec import Spec
from corneafed.data.cases import Target
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.evaluation.results import Table
from corneafed.features.augmentations import Augmentation
from corneafed.features.encoders import Encoder
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.query import Aggregator
from corneafed.federation.query_plan import QueryPlan
from corneafed.learners.base import Learner
from corneafed.learners.closed_form.moments import moments_plan, pool_moments
from corneafed.learners.dp_linear.learner import DPLinear
from corneafed.learners.selection.choices import Choices, Features, FeatureSelection, Method, select
from corneafed.learners.selection.ilfs import Ilfs
from corneafed.learners.selection.profile import SumClassDistributions
from corneafed.learners.selection.relief import Relief
from corneafed.learners.svm.comparison import Trial, comparison
from corneafed.learners.svm.held_out import GAINS, CountHits, SetWeights, ValidationLosses
from corneafed.learners.svm.kernels import Kernel, draw
from corneafed.learners.svm.machine import Design, Machine, Scheme, SvmMember, sides
from corneafed.learners.svm.solver import (
    MAX_STEPS,
    HingeLoss,
    PrepareProblems,
    ProblemRef,
    TrainingSet,
    prepare_problems,
    solve,
)

Pair = tuple[str, str]
"""A member and a target."""

# Few random features while hundreds of SVMs are compared, and many for those that are kept.
_TRIAL_FEATURES, _FINAL_FEATURES = 512, 8192


class SvmSettings(Spec):
    """One target's kernel, and how its classes are split among two-class SVMs."""

    kernel: Kernel = "gaussian"
    scheme: Scheme = "pairs"


class Svm(Learner):
    """Compares feature sets and costs on the validation fold, then refits each member's best."""

    kind = "svm"
    holds_out = True

    members: dict[str, Encoder] = Field(min_length=1, max_length=8)
    classifiers: dict[str, SvmSettings]  # by target
    selection: tuple[Method, ...] = get_args(Method)
    counts: tuple[Annotated[int, Field(ge=1)], ...] = Field((30, 50), max_length=4)
    costs: tuple[Annotated[float, Field(ge=0.01, le=100)], ...] = Field(
        (1, 0.25, 4), min_length=1, max_length=8
    )
    copies: tuple[Augmentation, ...] = Field((), max_length=30)  # to enlarge the rarer classes

    def inputs(self) -> Sequence[str]:
        return [name for encoder in self.members.values() for name in encoder.inputs()]

    def with_dp(self, budget: Budget) -> Learner:
        return DPLinear.within(
            budget,
            self.members,
            "That replaced the SVMs, the augmentations, any tuning of the network, and feature "
            f"selection ({', '.join(self.selection)}), which compare patients with one another or "
            "would not survive the noise.",
        )

    def plan(self, targets: Sequence[Target]) -> QueryPlan:
        pairs = len(self.members) * len(targets)
        # Each has a trial on all features, one for each method and count, and the refit.
        problems = pairs * (2 + len(self.selection) * len(self.counts))
        return moments_plan(self.members.values()) + QueryPlan(
            {
                SumClassDistributions: pairs * bool({"fisher", "ecfs"} & {*self.selection}),
                Ilfs: pairs * ("ilfs" in self.selection),
                Relief: pairs * ("relief" in self.selection),
                PrepareProblems: 2 * pairs,
                HingeLoss: MAX_STEPS * problems,
                ValidationLosses: problems,
                CountHits: problems,
                SetWeights: pairs,
            }
        )

    def fit(self, aggregator: Aggregator, context: FitContext) -> Fitted:
        for target in context.targets:
            if target.numeric or target.name not in self.classifiers:
                raise InputError(f"The recipe's classifiers have no SVM that suits {target.name}.")
        learnable = {name: context.targets_for(e.inputs()) for name, e in self.members.items()}
        encoders = {name: encoder for name, encoder in self.members.items() if learnable[name]}
        features = {
            name: Features(encoders[name], *sums)
            for name, sums in pool_moments(aggregator, encoders, learnable).items()
        }
        choices = select(aggregator, features, self.selection, self.counts)
        training_sets = {
            pair: self._training_set(context, features[pair[0]], pair[1]) for pair in choices
        }
        chosen, table = self._compare(aggregator, context, training_sets, choices)
        machines = self._refit(aggregator, context, training_sets, chosen)
        members = {
            name: SvmMember(
                encoder=each.encoder,
                scaler=each.scaler,
                machines={target: machines[name, target] for target in each.moments.cross},
            )
            for name, each in features.items()
        }
        fitted = Fitted.of(members, learnable, context)
        notes = (*fitted.notes, *self._untried(features, choices))
        return replace(fitted, notes=notes, exhibits=(table,))

    def _training_set(self, context: FitContext, features: Features, target: str) -> TrainingSet:
        """Each class gets as many augmentations as bring it nearest to the largest's size."""
        patients = context.cell_counts.patients(target)
        return TrainingSet(
            encoder=features.encoder,
            scaler=features.scaler,
            target=target,
            class_weights=context.class_weights(target),
            copies=tuple(self.copies[: round(patients.max() / n) - 1] for n in patients),
        )

    def _design(
        self, context: FitContext, training_set: TrainingSet, selection: FeatureSelection, size: int
    ) -> Design:
        classifier = self.classifiers[training_set.target]
        # Each target has its own random features, so that two targets' sums cannot be subtracted.
        seed = context.seed + list(self.classifiers).index(training_set.target)
        return Design(
            selection=selection,
            kernel=draw(classifier.kernel, width=selection.width, size=size, seed=seed),
            sides=sides(classifier.scheme, len(training_set.class_weights)),
        )

    def _compare(
        self,
        aggregator: Aggregator,
        context: FitContext,
        training_sets: Mapping[Pair, TrainingSet],
        candidates: Mapping[Pair, Choices],
    ) -> tuple[dict[Pair, tuple[FeatureSelection, float]], Table]:
        """The best feature set and cost of each member and target, and the table of trials."""
        refs: dict[Trial, ProblemRef] = {}
        for pair, choices in candidates.items():
            designs = [
                self._design(context, training_sets[pair], s, _TRIAL_FEATURES)
                for s in choices.values()
            ]
            trials = [(*pair, *choice) for choice in choices]
            prepared = prepare_problems(aggregator, repr(pair), training_sets[pair], designs)
            refs.update(zip(trials, prepared, strict=True))
        solved = solve(
            aggregator,
            dict.fromkeys(refs.values(), np.array(self.costs)),
            context.resources.progress,
        )
        losses = aggregator.sum_many(
            {trial: ValidationLosses(problem_ref=p, weights=solved[p]) for trial, p in refs.items()}
        )
        cost = {trial: each.min(axis=1).argmin() for trial, each in losses.items()}
        best = {
            pair: min((t for t in refs if t[:2] == pair), key=lambda t: losses[t].min())
            for pair in candidates
        }
        hits = aggregator.sum_many(
            {t: CountHits(problem_ref=p, weights=solved[p][cost[t]]) for t, p in refs.items()}
        )
        chosen = {pair: (candidates[pair][t[2:]], self.costs[cost[t]]) for pair, t in best.items()}
        return chosen, comparison(hits, best)

    def _refit(
        self,
        aggregator: Aggregator,
        context: FitContext,
        training_sets: Mapping[Pair, TrainingSet],
        chosen: Mapping[Pair, tuple[FeatureSelection, float]],
    ) -> dict[Pair, Machine]:
        designs, refs, costs = {}, {}, {}
        for pair, (selection, cost) in chosen.items():
            designs[pair] = self._design(context, training_sets[pair], selection, _FINAL_FEATURES)
            (refs[pair],) = prepare_problems(
                aggregator, repr(pair), training_sets[pair], [designs[pair]]
            )
            costs[refs[pair]] = np.array([cost])
        solved = solve(aggregator, costs, context.resources.progress)
        losses = aggregator.sum_many(
            {pair: ValidationLosses(problem_ref=p, weights=solved[p]) for pair, p in refs.items()}
        )
        machines = {}
        for pair in chosen:
            weights = float(GAINS[losses[pair].argmin()]) * solved[refs[pair]][0]
            aggregator.notify(SetWeights(member=pair[0], problem_ref=refs[pair], weights=weights))
            machines[pair] = Machine(design=designs[pair], weights=weights)
        return machines

    def _untried(
        self, features: Mapping[str, Features], candidates: Mapping[Pair, Choices]
    ) -> list[str]:
        notes = [
            f"{target}: Relief was not tried, since no site has enough patients of two classes."
            if method == "relief"
            else f"{target}: PCA to {count} features was not tried, for want of {2 * count} cases."
            for (member, target), choices in candidates.items()
            for method in self.selection
            for count in self.counts
            if count < len(features[member].variances) and (method, count) not in choices
        ]
        return list(dict.fromkeys(notes))
