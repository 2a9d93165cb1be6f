"""The private form of `finetune`: start from private `fast`, then train its head by DP-SGD."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from corneafed.common.resources import Workbench
from corneafed.data.cases import Case, Target
from corneafed.data.folds import Folding
from corneafed.evaluation.interfaces import Fitted, Plan
from corneafed.features.explanation.heat import Explanation, Outcomes
from corneafed.federation.dp.accounting import Demand
from corneafed.federation.query import Ask
from corneafed.learners.dp_linear.heads import ProjectedMember
from corneafed.learners.dp_linear.learner import MEMBER, Descent
from corneafed.learners.dp_linear.queries import STEPS
from corneafed.learners.gradient.architecture import Architecture, Example
from corneafed.learners.gradient.dp_learner import (
    DP_SGD,
    demand,
    describe,
    lesson_for,
    train_with_noise,
)
from corneafed.learners.gradient.settings import PrivateTraining

if TYPE_CHECKING:
    from torch import nn

    from corneafed.learners.gradient.layers import SoftmaxHeads

ROW = "row"


class ProjectedHead(Architecture):
    kind = "projected_head"

    start: ProjectedMember

    def inputs(self) -> tuple[str, ...]:
        return self.start.inputs()

    def example(self, case: Case, bench: Workbench) -> Example:
        return {ROW: self.start.rows([case], bench)[0].astype(np.float32)}

    def explain(
        self, module: nn.Module, case: Case, bench: Workbench, outcomes: Outcomes
    ) -> list[Explanation]:
        tuned = cast("SoftmaxHeads", module).matrices()
        return self.start.model_copy(update={"weights": tuned}).explain(case, bench, outcomes)

    def build(self, targets: Sequence[Target], weights: Path) -> nn.Module:
        from corneafed.learners.gradient.layers import SoftmaxHeads

        return SoftmaxHeads(ROW, targets, self.start.weights)


class TunedDescent(Descent):
    kind = "tuned_descent"
    holds_out = True

    training: PrivateTraining = PrivateTraining()

    def demands(
        self, targets: Sequence[Target], folding: Folding, reference: Sequence[Case]
    ) -> dict[str, Demand]:
        start = super().demands(targets, folding, reference)
        half = replace(start[STEPS], share=start[STEPS].share / 2)
        tuning = demand(self.training, half.share, members=1, folding=folding)
        return start | {STEPS: half, DP_SGD: tuning}

    def fit(self, ask: Ask, plan: Plan) -> Fitted:
        start = super().fit(ask, plan)
        head = ProjectedHead(start=cast(ProjectedMember, start.members[MEMBER]))
        lesson = lesson_for(MEMBER, head, self.training, plan)
        member = train_with_noise(ask, plan, lesson, self.training)
        return replace(
            start, members={MEMBER: member}, notes=(*start.notes, describe(self.training))
        )
