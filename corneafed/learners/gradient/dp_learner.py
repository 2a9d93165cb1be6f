"""The private form of the `gradient` learner: a fixed number of rounds of DP-SGD."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.common.errors import InputError
from corneafed.data.cases import Case, Target
from corneafed.data.folds import Folding
from corneafed.evaluation.interfaces import Fitted, Learner, Plan
from corneafed.federation.dp.accounting import Budget, Demand
from corneafed.federation.query import Ask
from corneafed.federation.training_step import mean_change
from corneafed.learners.gradient.architecture import Architecture, Blueprint
from corneafed.learners.gradient.dp_round import PrivateRound
from corneafed.learners.gradient.examples import Lesson
from corneafed.learners.gradient.member import NetworkMember
from corneafed.learners.gradient.queries import TAUGHT, CountTaught, send_weights
from corneafed.learners.gradient.rounds import Trained, score
from corneafed.learners.gradient.settings import PrivateTraining, Training

DP_SGD = "DP-SGD"
_COUNTING_SHARE, _TRAINING_SHARE = 0.05, 0.75
_FEW = 1 / 3  # of the most patients that a member has; with fewer, it would vote by its noise


class PrivateGradient(Learner):
    kind = "private_gradient"
    holds_out = True

    members: dict[str, Architecture] = Field(min_length=1, max_length=8)
    training: PrivateTraining = PrivateTraining()
    replaces: tuple[str, ...] = ()

    def inputs(self) -> Sequence[str]:
        return [name for architecture in self.members.values() for name in architecture.inputs()]

    def private(self, budget: Budget) -> Self:
        return self

    def demands(
        self, targets: Sequence[Target], folding: Folding, reference: Sequence[Case]
    ) -> dict[str, Demand]:
        count, folds = len(self.members), tuple(folding.training)
        return {
            TAUGHT: Demand(_COUNTING_SHARE, count, folds=folds),
            DP_SGD: demand(self.training, _TRAINING_SHARE, members=count, folding=folding),
        }

    def fit(self, ask: Ask, plan: Plan) -> Fitted:
        if not plan.noise:
            raise InputError(f"The learner {self.kind} is for private jobs: give the job an ε.")
        lessons = {
            name: lesson_for(name, architecture.prepared(ask, plan), self.training, plan)
            for name, architecture in self.members.items()
        }
        counting = {name: CountTaught(lesson=lesson) for name, lesson in lessons.items()}
        counts = ask.each(counting)
        most = max(counts.values())
        members = {
            name: train_with_noise(ask, plan, lesson, self.training)
            for name, lesson in lessons.items()
            if counts[name] + plan.deviation(counting[name]) >= min(most, _FEW * most)
        }
        names = [target.name for target in plan.targets]
        fitted = Fitted.of(members, dict.fromkeys(self.members, names), plan)
        notes = (describe(self.training), *self.replaces, *fitted.notes)
        return Fitted(fitted.members, fitted.targets, notes)


def demand(training: PrivateTraining, share: float, *, members: int, folding: Folding) -> Demand:
    times, folds = training.rounds * members, tuple(folding.training)
    return Demand(share, times, steps=training.steps, rate=training.sampling, folds=folds)


def describe(training: PrivateTraining) -> str:
    trained = "Whole networks were" if training.whole_network else "Only the heads were"
    return (
        f"{trained} trained, by {training.rounds} rounds of {training.steps} steps of DP-SGD. That "
        "replaced the recipe's optimiser, rounds, averaging and any SMOTE. BatchNorm statistics "
        "stayed as they were. No validation was paid for, so the last round was kept."
    )


def lesson_for(
    member: str, architecture: Architecture, training: PrivateTraining, plan: Plan
) -> Lesson:
    blueprint = Blueprint(
        architecture=architecture,
        targets=plan.targets,
        seed=plan.seed,
        private="whole" if training.whole_network else "heads",
    )
    weights = {target.name: plan.class_weights(target.name) for target in plan.targets}
    return Lesson(member=member, blueprint=blueprint, training=Training(), class_weights=weights)


def train_with_noise(
    ask: Ask, plan: Plan, lesson: Lesson, training: PrivateTraining
) -> NetworkMember:
    """Sites keep their answers, so a resumed run repeats its finished rounds for free."""
    from corneafed.learners.gradient.model_runner import engine_for

    engine = engine_for(lesson.blueprint, plan.bench.weights)
    weights: Floats = engine.initial
    noise = plan.noise[DP_SGD] * training.clip * np.sqrt(training.rounds * training.steps)
    rate = min(training.drift / noise, training.learning_rate / (training.sampling * plan.patients))
    with plan.bench.progress(f"Rounds of {lesson.member}", training.rounds) as advance:
        for number in range(1, training.rounds + 1):
            send_weights(ask, weights)
            step = PrivateRound(
                purpose=DP_SGD, clip=training.clip, lesson=lesson, round=number, rate=rate
            )
            weights = weights + mean_change(ask, step, size=len(weights))
            advance(1)
    send_weights(ask, weights)
    member = NetworkMember(blueprint=lesson.blueprint, tensors=engine.named(weights))
    score(ask, lesson.member, Trained(member, losses=(), best_round=training.rounds))
    return member
