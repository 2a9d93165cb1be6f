"""The `finetune` learner: solve the heads in closed form, then train the networks under them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import Field, field_validator

from corneafed.common.errors import InputError
from corneafed.data.cases import Target
from corneafed.evaluation.classification import EvalSlice, evaluate_slices
from corneafed.evaluation.ensemble import Scorer, on_every_fold
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.evaluation.regression import measure_errors
from corneafed.evaluation.results import Estimate, Table
from corneafed.features.encoders import Encoder, NetworkEncoder
from corneafed.features.joined import parts_of
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.query import Aggregator
from corneafed.federation.query_plan import QueryPlan
from corneafed.learners.base import Learner
from corneafed.learners.closed_form.learner import ClosedForm, ScoreLeftOut
from corneafed.learners.closed_form.member import LinearMember
from corneafed.learners.gradient.architecture import Architecture
from corneafed.learners.gradient.dp_finetune import DPFinetune, DPStandardisedFinetune
from corneafed.learners.gradient.finetune_network import FinetuneNetwork
from corneafed.learners.gradient.held_out import ScoreHeldOut
from corneafed.learners.gradient.queries import UnloadNetwork
from corneafed.learners.gradient.rounds import (
    learning_curves,
    rounds_plan,
    score_network,
    train_network,
)
from corneafed.learners.gradient.settings import DPTraining, Training

_DEFAULT_TRAINING = {"rounds": 5, "learning_rate": 5e-6}
_TOGETHER = "mean of all members"

Figures = dict[tuple[str, str, str], Estimate | None]
"""Metrics on the test patients, by target, member and metric name."""


class Finetune(ClosedForm):
    """Starts from `ClosedForm`, then trains the last stages and heads of each network."""

    kind = "finetune"
    holds_out = True

    stages: int | None = Field(1, ge=0)  # how many final stages are trained; None for all
    mirror: bool = False
    training: Training = Training.model_validate(_DEFAULT_TRAINING)
    private_training: DPTraining = DPTraining()

    @field_validator("training")
    @classmethod
    def _default_to_a_low_rate(cls, training: Training) -> Training:
        """The default learning rate suits a new head, and would wreck a solved one."""
        if training.balance == "smote":
            raise ValueError("finetune trains on images, so it cannot use smote")
        unset = _DEFAULT_TRAINING.keys() - training.model_fields_set
        return training.model_copy(update={key: _DEFAULT_TRAINING[key] for key in unset})

    def with_dp(self, budget: Budget) -> Learner:
        if self.private_training.whole_network:
            raise InputError("A private finetune trains only its head; use the gradient learner.")
        form = DPStandardisedFinetune if self.private_members else DPFinetune
        start = form.within(budget, self.private_members or self.members, *self.dp_omissions())
        return start.model_copy(update={"training": self.private_training})

    def plan(self, targets: Sequence[Target]) -> QueryPlan:
        networks = [self.training for each in self.members.values() if _has_backbone(each)]
        scoring = QueryPlan({ScoreHeldOut: len(self.members)}, builds=(FinetuneNetwork,))
        return super().plan(targets) + rounds_plan(*networks) + scoring

    def fit_from(
        self, aggregator: Aggregator, context: FitContext, totals: Sequence[ScoreLeftOut]
    ) -> Fitted:
        start = super().fit_from(aggregator, context, totals)
        for name, member in start.members.items():
            aggregator.notify(ScoreHeldOut(member=name, predictor=member))
        before = _figures(aggregator, context, start.targets)
        members, trained = dict(start.members), {}
        for name, member in start.members.items():
            if isinstance(member, LinearMember) and (architecture := self.architecture(member)):
                trained[name] = train_network(
                    aggregator,
                    context,
                    name,
                    architecture,
                    self.training,
                    targets=list(member.heads),
                )
                if trained[name].best_round:
                    members[name] = trained[name].predictor
                    score_network(aggregator, name, trained[name])
                else:
                    aggregator.notify(UnloadNetwork())
        if not trained:
            return replace(start, notes=(*start.notes, "No member has a network to fine-tune."))
        notes = [
            f"{name}: no round beat the start on the validation patients, so the start was kept."
            for name, each in trained.items()
            if not each.best_round
        ]
        report_items = (
            learning_curves(trained),
            _table(before, _figures(aggregator, context, start.targets)),
        )
        return Fitted(
            members, start.targets, (*start.notes, *notes), (*start.exhibits, *report_items)
        )

    def architecture(self, start: LinearMember) -> Architecture | None:
        """The network initialised from `start`, or None if that member has no backbone to train."""
        if not _has_backbone(start.encoder):
            return None
        return FinetuneNetwork(start=start, stages=self.stages, mirror=self.mirror)


def _has_backbone(encoder: Encoder) -> bool:
    return any(isinstance(part, NetworkEncoder) for part in parts_of(encoder))


def _figures(
    aggregator: Aggregator, context: FitContext, members: Mapping[str, tuple[str, ...]]
) -> Figures:
    figures: Figures = {}
    for target in context.targets:
        scorers, classes = _scorers(members[target.name]), tuple(target.classes)
        if target.numeric:
            for name, errors in measure_errors(aggregator, target, scorers).items():
                figures[target.name, name, "MAE"] = errors.mae
            continue
        slices = {
            n: EvalSlice(target=target.name, scorer=s, classes=classes) for n, s in scorers.items()
        }
        for name, metrics in evaluate_slices(aggregator, slices).items():
            figures[target.name, name, "balanced accuracy"] = metrics.balanced_accuracy
            figures[target.name, name, "AUC"] = metrics.auc
    return figures


def _scorers(members: tuple[str, ...]) -> dict[str, Scorer]:
    together = {_TOGETHER: on_every_fold(Fusion(members=members))} if len(members) > 1 else {}
    return together | {name: name for name in members}


def _table(before: Figures, after: Figures) -> Table:
    return Table(
        title="Start against finish",
        caption="On the same test patients. The start is the closed form, fitted without the "
        "validation and test patients. Validation alone chose which round to keep.",
        header=("Target", "Member", "Metric", "Start", "Finish"),
        rows=tuple((*key, before[key], after[key]) for key in before),
    )
