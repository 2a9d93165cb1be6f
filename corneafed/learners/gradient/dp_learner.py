"""The private form of the `gradient` learner: a fixed number of rounds of DP-SGD."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.common.errors import InputError
from corneafed.data.cases import Case, Target
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.federation.dp.accounting import Budget, BudgetRequest
from corneafed.federation.query import Aggregator
from corneafed.federation.query_plan import ANY, QueryPlan
from corneafed.federation.training_step import mean_change
from corneafed.learners.base import Learner
from corneafed.learners.gradient.architecture import Architecture, ModelSpec
from corneafed.learners.gradient.dp_round import DPRound
from corneafed.learners.gradient.examples import TrainConfig
from corneafed.learners.gradient.member import NetworkMember
from corneafed.learners.gradient.queries import TRAIN_PATIENTS, CountTrainPatients, send_weights
from corneafed.learners.gradient.rounds import NETWORK_STEPS, score_network
from corneafed.learners.gradient.settings import DPTraining, Training

DP_SGD = "DP-SGD"
DP_SGD_STEPS = NETWORK_STEPS + QueryPlan({DPRound: ANY}, members=(Training(),))
_COUNTING_SHARE, _TRAINING_SHARE = 0.05, 0.75
# A member needs this share of the largest member's patients, or its votes would be mostly noise.
_MIN_PATIENT_SHARE = 1 / 3


class DPGradient(Learner):
    """Trains each member's network by DP-SGD, skipping members with too few patients."""

    kind = "private_gradient"
    holds_out = True

    members: dict[str, Architecture] = Field(min_length=1, max_length=8)
    training: DPTraining = DPTraining()
    replaces: tuple[str, ...] = ()

    def inputs(self) -> Sequence[str]:
        return [name for architecture in self.members.values() for name in architecture.inputs()]

    def with_dp(self, budget: Budget) -> Self:
        return self

    def budget_requests(
        self, targets: Sequence[Target], folding: FoldScheme, reference: Sequence[Case]
    ) -> dict[str, BudgetRequest]:
        count, folds = len(self.members), tuple(folding.training)
        return {
            TRAIN_PATIENTS: BudgetRequest(_COUNTING_SHARE, count, folds=folds),
            DP_SGD: dp_sgd_budget_request(
                self.training, _TRAINING_SHARE, members=count, folding=folding
            ),
        }

    def plan(self, targets: Sequence[Target]) -> QueryPlan:
        return DP_SGD_STEPS + QueryPlan(members=tuple(self.members.values()))

    def fit(self, aggregator: Aggregator, context: FitContext) -> Fitted:
        if not context.noise:
            raise InputError(f"The learner {self.kind} is for private jobs: give the job an ε.")
        configs = {
            name: config_for(
                name, architecture.prepared(aggregator, context), self.training, context
            )
            for name, architecture in self.members.items()
        }
        counting = {name: CountTrainPatients(config=config) for name, config in configs.items()}
        counts = aggregator.sum_many(counting)
        most = max(counts.values())
        members = {
            name: train_with_dp_sgd(aggregator, context, config, self.training)
            for name, config in configs.items()
            if counts[name] + context.deviation(counting[name])
            >= min(most, _MIN_PATIENT_SHARE * most)
        }
        names = [target.name for target in context.targets]
        fitted = Fitted.of(members, dict.fromkeys(self.members, names), context)
        notes = (describe_dp_training(self.training), *self.replaces, *fitted.notes)
        return Fitted(fitted.members, fitted.targets, notes)


def dp_sgd_budget_request(
    training: DPTraining, share: float, *, members: int, folding: FoldScheme
) -> BudgetRequest:
    """The budget request for every round of DP-SGD, for this number of members."""
    times, folds = training.rounds * members, tuple(folding.training)
    return BudgetRequest(share, times, steps=training.steps, rate=training.sampling, folds=folds)


def describe_dp_training(training: DPTraining) -> str:
    """The report's note on how the networks were trained."""
    trained = "Whole networks were" if training.whole_network else "Only the heads were"
    return (
        f"{trained} trained, by {training.rounds} rounds of {training.steps} steps of DP-SGD. That "
        "replaced the recipe's optimiser, rounds, averaging and any SMOTE. BatchNorm statistics "
        "stayed as they were. No validation was paid for, so the last round was kept."
    )


def config_for(
    member: str, architecture: Architecture, training: DPTraining, context: FitContext
) -> TrainConfig:
    """The `TrainConfig` of a member in a private run."""
    spec = ModelSpec(
        architecture=architecture,
        targets=context.targets,
        seed=context.seed,
        private="whole" if training.whole_network else "heads",
    )
    weights = {target.name: context.class_weights(target.name) for target in context.targets}
    return TrainConfig(member=member, spec=spec, training=Training(), class_weights=weights)


def train_with_dp_sgd(
    aggregator: Aggregator, context: FitContext, config: TrainConfig, training: DPTraining
) -> NetworkMember:
    """Train one member by DP-SGD, and have sites score their held-out cases with it.

    Sites cache their releases, so a resumed run repeats its finished rounds at no privacy cost.
    """
    from corneafed.learners.gradient.model_runner import runner_for

    runner = runner_for(config.spec, context.resources.weights)
    weights: Floats = runner.initial
    noise = context.noise[DP_SGD] * training.clip * np.sqrt(training.rounds * training.steps)
    rate = min(
        training.drift / noise, training.learning_rate / (training.sampling * context.patients)
    )
    with context.resources.progress(f"Rounds of {config.member}", training.rounds) as advance:
        for number in range(1, training.rounds + 1):
            send_weights(aggregator, weights)
            step = DPRound(
                purpose=DP_SGD, clip=training.clip, config=config, round=number, rate=rate
            )
            weights = weights + mean_change(aggregator, step, size=len(weights))
            advance(1)
    send_weights(aggregator, weights)
    member = NetworkMember(spec=config.spec, tensors=runner.named(weights))
    score_network(aggregator, config.member, member)
    return member
