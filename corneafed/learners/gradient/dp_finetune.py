"""The private form of `finetune`: start from private `fast`, then train its head by DP-SGD."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.features.explanation.heat import Explanation, Outcomes
from corneafed.federation.dp.accounting import BudgetRequest
from corneafed.federation.query import Aggregator
from corneafed.federation.query_plan import QueryPlan
from corneafed.learners.dp_linear.heads import ProjectedMember
from corneafed.learners.dp_linear.learner import MEMBER, DPLinear
from corneafed.learners.dp_linear.queries import STEPS
from corneafed.learners.dp_linear.standardised import DPStandardised
from corneafed.learners.gradient.architecture import Architecture
from corneafed.learners.gradient.batch import Example
from corneafed.learners.gradient.dp_learner import (
    DP_SGD,
    DP_SGD_STEPS,
    config_for,
    describe_dp_training,
    dp_sgd_budget_request,
    train_with_dp_sgd,
)
from corneafed.learners.gradient.member import NetworkMember
from corneafed.learners.gradient.settings import DPTraining

if TYPE_CHECKING:
    from torch import nn

    from corneafed.learners.gradient.layers import SoftmaxHeads

ROW = "row"


class ProjectedHead(Architecture):
    """The heads of a `ProjectedMember` as a network, so that DP-SGD can train them further."""

    kind = "projected_head"

    start: ProjectedMember

    def inputs(self) -> tuple[str, ...]:
        return self.start.inputs()

    def example(self, case: Case, resources: Resources) -> Example:
        return {ROW: self.start.rows([case], resources)[0].astype(np.float32)}

    def explain(
        self, module: nn.Module, case: Case, resources: Resources, outcomes: Outcomes
    ) -> list[Explanation]:
        tuned = cast("SoftmaxHeads", module).matrices()
        return self.start.model_copy(update={"weights": tuned}).explain(case, resources, outcomes)

    def build(self, targets: Sequence[Target], weights: Path) -> nn.Module:
        from corneafed.learners.gradient.layers import SoftmaxHeads

        return SoftmaxHeads(ROW, targets, self.start.weights)


class DPFinetune(DPLinear):
    """`DPLinear` followed by DP-SGD on its heads. The two share the steps' budget equally."""

    kind = "tuned_descent"
    holds_out = True

    training: DPTraining = DPTraining()

    def budget_requests(
        self, targets: Sequence[Target], folding: FoldScheme, reference: Sequence[Case]
    ) -> dict[str, BudgetRequest]:
        start = super().budget_requests(targets, folding, reference)
        half = replace(start[STEPS], share=start[STEPS].share / 2)
        tuning = dp_sgd_budget_request(self.training, half.share, members=1, folding=folding)
        return start | {STEPS: half, DP_SGD: tuning}

    def plan(self, targets: Sequence[Target]) -> QueryPlan:
        return super().plan(targets) + DP_SGD_STEPS + QueryPlan(builds=(ProjectedHead,))

    def fit(self, aggregator: Aggregator, context: FitContext) -> Fitted:
        start = super().fit(aggregator, context)
        head = ProjectedHead(start=cast(ProjectedMember, start.members[MEMBER]))
        config = config_for(MEMBER, head, self.training, context)
        member = train_with_dp_sgd(aggregator, context, config, self.training)
        return replace(
            start,
            members={MEMBER: member},
            notes=(*start.notes, describe_dp_training(self.training)),
        )


class DPStandardisedFinetune(DPFinetune, DPStandardised):
    """`DPStandardised` followed by DP-SGD on its heads."""

    kind = "tuned_standardised_descent"

    def fit(self, aggregator: Aggregator, context: FitContext) -> Fitted:
        """The tuned weights go back into the plain member, which can name its measurements."""
        fitted = super().fit(aggregator, context)
        network = cast(NetworkMember, fitted.members[MEMBER])
        start = cast(ProjectedHead, network.spec.architecture).start
        weights = {t.name: network.tensors[f"weights.{n}"] for n, t in enumerate(context.targets)}
        return replace(fitted, members={MEMBER: start.model_copy(update={"weights": weights})})
