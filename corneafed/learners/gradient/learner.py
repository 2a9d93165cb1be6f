"""The `gradient` learner: each member is a network, trained by averaging the sites' weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from pydantic import Field, model_validator

from corneafed.common.spec import rewrite, within
from corneafed.data.cases import Target
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.features.encoders import Columns
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.query import Aggregator
from corneafed.federation.query_plan import QueryPlan
from corneafed.learners.base import Learner
from corneafed.learners.closed_form.moments import moments_plan
from corneafed.learners.closed_form.pairwise import CountPairs
from corneafed.learners.gradient.architecture import Architecture
from corneafed.learners.gradient.classifiers import Perceptron
from corneafed.learners.gradient.dp_learner import DPGradient
from corneafed.learners.gradient.rounds import (
    learning_curves,
    rounds_plan,
    score_network,
    train_network,
)
from corneafed.learners.gradient.settings import DPTraining, Training


class Gradient(Learner):
    """Trains each member's network in turn, by federated averaging or a variant of it."""

    kind = "gradient"
    holds_out = True

    members: dict[str, Architecture] = Field(min_length=1, max_length=8)
    training: Training = Training()
    training_of: dict[str, Training] = {}  # by member: settings that replace `training`
    private_training: DPTraining = DPTraining()

    @model_validator(mode="after")
    def _training_suits_the_members(self) -> Self:
        if unknown := sorted(self.training_of.keys() - self.members.keys()):
            raise ValueError(f"training_of names {unknown[0]}, which is not a member")
        for name, architecture in self.members.items():
            if self._training(name).balance == "smote" and type(architecture) is not Perceptron:
                raise ValueError(f"{name} is not a perceptron, so it cannot use smote")
        return self

    def inputs(self) -> Sequence[str]:
        return [name for architecture in self.members.values() for name in architecture.inputs()]

    def with_dp(self, budget: Budget) -> Learner:
        return DPGradient(members=self.members, training=self.private_training)

    def plan(self, targets: Sequence[Target]) -> QueryPlan:
        tables = (each for each in within(self.members) if isinstance(each, Perceptron))
        columns = list(dict.fromkeys(Columns(columns=table.columns) for table in tables))
        return (
            QueryPlan(members=tuple(self.members.values()))
            + rounds_plan(*map(self._training, self.members))
            + moments_plan(columns)
            + QueryPlan({CountPairs: len(columns)})
        )

    def fit(self, aggregator: Aggregator, context: FitContext) -> Fitted:
        learnable = {name: context.targets_for(a.inputs()) for name, a in self.members.items()}
        trained, prepared = {}, dict[tuple[str, ...], Perceptron]()

        def prepare(table: Perceptron) -> Perceptron:
            """Sites sum a Gram matrix only once, so members with the same columns share it."""
            if table.columns not in prepared:
                prepared[table.columns] = table.prepared(aggregator, context)
            return prepared[table.columns].model_copy(update={"hidden": table.hidden})

        for name, architecture in self.members.items():
            if learnable[name]:
                trained[name] = train_network(
                    aggregator,
                    context,
                    name,
                    rewrite(architecture, Perceptron, prepare),
                    self._training(name),
                    targets=learnable[name],
                )
                score_network(aggregator, name, trained[name].predictor)
        members = {name: each.predictor for name, each in trained.items()}
        return replace(Fitted.of(members, learnable, context), exhibits=(learning_curves(trained),))

    def _training(self, member: str) -> Training:
        return self.training_of.get(member, self.training)
