"""The `finetune` learner: solve the heads in closed form, then train the networks under them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import cast

from pydantic import Field, field_validator

from corneafed.common.errors import InputError
from corneafed.data.cases import Target
from corneafed.evaluation.classification import EvalSlice, evaluate_slices
from corneafed.evaluation.ensemble import Scorer, on_every_fold
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.interfaces import FitContext, Fitted, Predictor
from corneafed.evaluation.regression import measure_errors
from corneafed.evaluation.results import Estimate, ReportItem, Table
from corneafed.features.encoders import Encoder, NetworkEncoder
from corneafed.features.joined import parts_of
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.query import Aggregator
from corneafed.federation.query_plan import QueryPlan
from corneafed.learners.base import Learner
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.closed_form.member import LinearMember
from corneafed.learners.gradient.dp_finetune import DPFinetune, DPStandardisedFinetune
from corneafed.learners.gradient.finetune_network import FinetuneNetwork
from corneafed.learners.gradient.held_out import ScoreHeldOut
from corneafed.learners.gradient.last_fit import BeginLastFit, begin_last_fit
from corneafed.learners.gradient.queries import UnloadNetwork, send_weights
from corneafed.learners.gradient.rounds import (
    TrainedNetwork,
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
        each_fit = super().plan(targets) + rounds_plan(*networks)
        once = QueryPlan({ScoreHeldOut: len(networks), BeginLastFit: 1}, builds=(FinetuneNetwork,))
        return each_fit + each_fit + once

    def fit(self, aggregator: Aggregator, context: FitContext) -> Fitted:
        """Try tuning on the training folds, then fit on all patients, tuning only what gained."""
        trials, exhibits = self._trials(aggregator, context)
        gained = {name: each for name, each in trials.items() if _gained(each, context)}
        context = begin_last_fit(aggregator, context, holds_out=bool(gained) or context.pretrained)
        fitted = super().fit(aggregator, context)
        members = dict(fitted.members)
        for name in (name for name in gained if name in members):
            # The last fit sees every patient, so the trial's network is the one that is scored.
            send_weights(aggregator, gained[name].weights)
            score_network(aggregator, name, gained[name].predictor)
            last = self._tuned(aggregator, context, name, members[name], like=gained[name])
            members[name] = last.predictor
        notes = (*context.cell_counts.notes, *fitted.notes, *_notes(trials, gained))
        return replace(fitted, members=members, notes=notes, exhibits=exhibits, last_fit=context)

    def _trials(
        self, aggregator: Aggregator, context: FitContext
    ) -> tuple[dict[str, TrainedNetwork], tuple[ReportItem, ...]]:
        """Tune each member that has a network, and compare it with its start on the test fold."""
        networks = {name: each for name, each in self.members.items() if _has_backbone(each)}
        if not networks:
            return {}, ()
        start = ClosedForm(members=networks).fit(aggregator, context)
        if not start.members:
            return {}, ()
        for name, member in start.members.items():
            aggregator.notify(ScoreHeldOut(member=name, predictor=member))
        before, trials = _figures(aggregator, context, start.targets), {}
        for name, member in start.members.items():
            trials[name] = self._tuned(aggregator, context, name, member)
            if trials[name].best_round:
                score_network(aggregator, name, trials[name].predictor)
            else:
                aggregator.notify(UnloadNetwork())
        after = _figures(aggregator, context, start.targets)
        return trials, (learning_curves(trials), _table(before, after))

    def _tuned(
        self,
        aggregator: Aggregator,
        context: FitContext,
        name: str,
        start: Predictor,
        like: TrainedNetwork | None = None,
    ) -> TrainedNetwork:
        start = cast(LinearMember, start)
        network = FinetuneNetwork(start=start, stages=self.stages, mirror=self.mirror)
        return train_network(
            aggregator, context, name, network, self.training, targets=list(start.heads), like=like
        )


def _gained(trial: TrainedNetwork, context: FitContext) -> bool:
    """Whether the validation loss fell by more than its standard error, about loss / √patients."""
    patients = context.patients / len(context.folding.training)
    return trial.losses[trial.best_round] < trial.losses[0] * (1 - patients**-0.5)


def _notes(trials: Collection[str], gained: Mapping[str, TrainedNetwork]) -> list[str]:
    if not trials:
        return ["No member has a network to fine-tune."]
    notes = [
        f"{name}: tuning helped on the validation patients, so its {each.best_round} rounds were "
        "repeated on all patients. Its figures are those of the network before that last fit."
        for name, each in gained.items()
    ]
    if frozen := [name for name in trials if name not in gained]:
        notes.append(
            f"{', '.join(frozen)}: tuning gained no more than chance on the validation patients, "
            "so the network stays frozen, and its head was solved on all patients."
        )
    return notes


def _has_backbone(encoder: Encoder) -> bool:
    return any(isinstance(part, NetworkEncoder) for part in parts_of(encoder))


def _figures(
    aggregator: Aggregator, context: FitContext, members: Mapping[str, tuple[str, ...]]
) -> Figures:
    figures: Figures = {}
    for target in (each for each in context.targets if members[each.name]):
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
