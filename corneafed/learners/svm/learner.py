"""Feature selection and kernel SVMs: compare every feature set, then refit each member's best."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, get_args

import numpy as np
from pydantic import Field

from corneafed.common.errors import InputError
from corneafed.common.spec import Spec
from corneafed.evaluation.interfaces import Fitted, Learner, Plan
from corneafed.evaluation.results import Table
from corneafed.features.augmentations import Alteration
from corneafed.features.encoders import Encoder
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.query import Ask
from corneafed.learners.closed_form.moments import pool_moments
from corneafed.learners.dp_linear.learner import Descent
from corneafed.learners.selection.choices import Choices, Features, Method, Selection, select
from corneafed.learners.svm.comparison import Trial, comparison
from corneafed.learners.svm.held_out import GAINS, Adopt, Hits, ValidationLosses
from corneafed.learners.svm.kernels import Kernel, draw
from corneafed.learners.svm.machine import Design, Machine, Scheme, SvmMember, sides
from corneafed.learners.svm.solver import Examples, Posed, pose, solve

Pair = tuple[str, str]
"""A member and a target."""

# Random features: few while there are hundreds of SVMs to send, many for those that are kept.
_ROUGH, _FINE = 512, 8192


class Classifier(Spec):
    kernel: Kernel = "gaussian"
    scheme: Scheme = "pairs"


class Svm(Learner):
    kind = "svm"
    holds_out = True

    members: dict[str, Encoder] = Field(min_length=1, max_length=8)
    classifiers: dict[str, Classifier]  # by target
    selection: tuple[Method, ...] = get_args(Method)
    counts: tuple[Annotated[int, Field(ge=1)], ...] = Field((30, 50), max_length=4)
    costs: tuple[Annotated[float, Field(ge=0.01, le=100)], ...] = Field(
        (1, 0.25, 4), min_length=1, max_length=8
    )
    copies: tuple[Alteration, ...] = Field((), max_length=30)

    def inputs(self) -> Sequence[str]:
        return [name for encoder in self.members.values() for name in encoder.inputs()]

    def private(self, budget: Budget) -> Learner:
        return Descent.within(
            budget,
            self.members,
            "That replaced the SVMs, the altered copies, any tuning of the network, and feature "
            f"selection ({', '.join(self.selection)}), which compare patients with one another or "
            "would not survive the noise.",
        )

    def fit(self, ask: Ask, plan: Plan) -> Fitted:
        for target in plan.targets:
            if target.numeric or target.name not in self.classifiers:
                raise InputError(f"The recipe's classifiers have no SVM that suits {target.name}.")
        learnable = {name: plan.targets_for(e.inputs()) for name, e in self.members.items()}
        encoders = {name: encoder for name, encoder in self.members.items() if learnable[name]}
        features = {
            name: Features(encoders[name], *sums)
            for name, sums in pool_moments(ask, encoders, learnable).items()
        }
        choices = select(ask, features, self.selection, self.counts)
        examples = {pair: self._examples(plan, features[pair[0]], pair[1]) for pair in choices}
        chosen, table = self._compare(ask, plan, examples, choices)
        machines = self._refit(ask, plan, examples, chosen)
        members = {
            name: SvmMember(
                encoder=each.encoder,
                scaler=each.scaler,
                machines={target: machines[name, target] for target in each.moments.cross},
            )
            for name, each in features.items()
        }
        fitted = Fitted.of(members, learnable, plan)
        notes = (*fitted.notes, *self._untried(features, choices))
        return replace(fitted, notes=notes, exhibits=(table,))

    def _examples(self, plan: Plan, features: Features, target: str) -> Examples:
        """Each class gets the copies that bring it nearest to the size of the largest."""
        patients = plan.census.patients(target)
        return Examples(
            encoder=features.encoder,
            scaler=features.scaler,
            target=target,
            class_weights=plan.class_weights(target),
            copies=tuple(self.copies[: round(patients.max() / n) - 1] for n in patients),
        )

    def _design(self, plan: Plan, examples: Examples, selection: Selection, size: int) -> Design:
        classifier = self.classifiers[examples.target]
        # Targets draw apart, so that sums over the classes of two cannot be subtracted.
        seed = plan.seed + list(self.classifiers).index(examples.target)
        return Design(
            selection=selection,
            kernel=draw(classifier.kernel, width=selection.width, size=size, seed=seed),
            sides=sides(classifier.scheme, len(examples.class_weights)),
        )

    def _compare(
        self, ask: Ask, plan: Plan, examples: Mapping[Pair, Examples], sets: Mapping[Pair, Choices]
    ) -> tuple[dict[Pair, tuple[Selection, float]], Table]:
        """Each pair's best features and cost."""
        posed: dict[Trial, Posed] = {}
        for pair, choices in sets.items():
            designs = [self._design(plan, examples[pair], s, _ROUGH) for s in choices.values()]
            trials = [(*pair, *choice) for choice in choices]
            posed.update(zip(trials, pose(ask, repr(pair), examples[pair], designs), strict=True))
        solved = solve(
            ask, dict.fromkeys(posed.values(), np.array(self.costs)), plan.bench.progress
        )
        losses = ask.each(
            {trial: ValidationLosses(posed=p, weights=solved[p]) for trial, p in posed.items()}
        )
        cost = {trial: each.min(axis=1).argmin() for trial, each in losses.items()}
        best = {
            pair: min((t for t in posed if t[:2] == pair), key=lambda t: losses[t].min())
            for pair in sets
        }
        hits = ask.each({t: Hits(posed=p, weights=solved[p][cost[t]]) for t, p in posed.items()})
        chosen = {pair: (sets[pair][t[2:]], self.costs[cost[t]]) for pair, t in best.items()}
        return chosen, comparison(hits, best)

    def _refit(
        self,
        ask: Ask,
        plan: Plan,
        examples: Mapping[Pair, Examples],
        chosen: Mapping[Pair, tuple[Selection, float]],
    ) -> dict[Pair, Machine]:
        designs, posed, costs = {}, {}, {}
        for pair, (selection, cost) in chosen.items():
            designs[pair] = self._design(plan, examples[pair], selection, _FINE)
            (posed[pair],) = pose(ask, repr(pair), examples[pair], [designs[pair]])
            costs[posed[pair]] = np.array([cost])
        solved = solve(ask, costs, plan.bench.progress)
        losses = ask.each(
            {pair: ValidationLosses(posed=p, weights=solved[p]) for pair, p in posed.items()}
        )
        machines = {}
        for pair in chosen:
            weights = float(GAINS[losses[pair].argmin()]) * solved[posed[pair]][0]
            ask.tell(Adopt(member=pair[0], posed=posed[pair], weights=weights))
            machines[pair] = Machine(design=designs[pair], weights=weights)
        return machines

    def _untried(self, features: Mapping[str, Features], sets: Mapping[Pair, Choices]) -> list[str]:
        notes = [
            f"{target}: Relief was not tried, since no site has enough patients of two classes."
            if method == "relief"
            else f"{target}: PCA to {count} features was not tried, for want of {2 * count} cases."
            for (member, target), choices in sets.items()
            for method in self.selection
            for count in self.counts
            if count < len(features[member].variances) and (method, count) not in choices
        ]
        return list(dict.fromkeys(notes))
