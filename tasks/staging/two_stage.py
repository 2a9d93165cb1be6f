"""The staging learner."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self, cast

from pydantic import Field, model_validator

from corneafed.common.errors import InputError
from corneafed.common.spec import Spec
from corneafed.data.cases import Target
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.evaluation.results import ReportItem, Table
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.minimum.coordinator import recount
from corneafed.federation.query import Aggregator
from corneafed.federation.query_plan import QueryPlan
from corneafed.learners.base import Learner
from corneafed.learners.dp_linear.learner import DPLinear
from corneafed.learners.gradient.dp_learner import DPGradient
from corneafed.learners.gradient.rounds import learning_curves, rounds_plan, train_network
from corneafed.learners.gradient.settings import Training
from corneafed.learners.gradient.tuned_backbone import KeepBackbone, tuned_backbone
from corneafed.tasks.staging.architectures import DetectorNetwork
from corneafed.tasks.staging.detector import Detector, DetectorBackbone
from corneafed.tasks.staging.dp_two_stage import DPTwoStage
from corneafed.tasks.staging.finder import USED_WHOLE, DetectionStatus, EyeFinder
from corneafed.tasks.staging.photos import BOXES, EYE_CROP, WHOLE_PHOTO
from corneafed.tasks.staging.queries import (
    CountOutcomes,
    DetectEyes,
    EvaluateDetector,
    SplitPatients,
)
from corneafed.tasks.staging.solving import SumCells

_DETECTOR = "eye detector"


class Tuning(Spec):
    """How the detector is fine-tuned, starting from its closed-form head."""

    stages: int | None = Field(1, ge=0)  # how many of the last used stages train; None for all
    window: int = Field(224, ge=64, le=1024, multiple_of=32)
    training: Training = Training(rounds=5, batch_size=8, learning_rate=2e-5)


class TwoStage(Learner):
    """Trains an eye detector, crops each case's eye, then fits `classifier` on the crops."""

    kind = "two_stage"

    detector: DetectorBackbone
    tuning: Tuning | None = None
    halves: bool = False  # no patient trains both the detector and the classifier
    classifier: Learner

    @property
    def holds_out(self) -> bool:  # type: ignore[override]
        return self.classifier.holds_out

    @model_validator(mode="after")
    def _scored_patients_stay_unseen(self) -> Self:
        if (self.halves or self.tuning) and not self.holds_out:
            raise ValueError("tuning and halves need a classifier of kind finetune or gradient")
        return self

    def inputs(self) -> Sequence[str]:
        return self.classifier.inputs()

    def counted(self) -> Sequence[str]:
        return [BOXES, *self.classifier.counted()]

    def with_dp(self, budget: Budget) -> Learner:
        """The private version: a detector that saw no patient, and the classifier on its crops."""
        learner = cast(DPLinear | DPGradient, self.classifier.with_dp(budget))
        # A member of the whole photo is there to compare with, and would take half of the budget.
        on_crops = {
            name: m
            for name, m in learner.members.items()
            if WHOLE_PHOTO not in m.inputs() or EYE_CROP in m.inputs()
        }
        classifier = learner.model_copy(update={"members": on_crops or learner.members})
        return DPTwoStage(detector=self.detector, classifier=classifier)

    def plan(self, targets: Sequence[Target]) -> QueryPlan:
        once = (SumCells, DetectEyes, CountOutcomes, EvaluateDetector)
        plan = self.classifier.plan(targets) + QueryPlan({SplitPatients: self.halves})
        plan += QueryPlan(dict.fromkeys(once, 1), members=(self.detector,), builds=(Detector,))
        if self.tuning:
            plan += rounds_plan(self.tuning.training)
            plan += QueryPlan({KeepBackbone: 1}, builds=(DetectorNetwork,))
        return plan

    def fit(self, aggregator: Aggregator, context: FitContext) -> Fitted:
        cell_counts = context.cell_counts
        notes: tuple[str, ...] = ()
        if self.halves:
            aggregator.notify(SplitPatients())
            cell_counts = recount(aggregator, cell_counts)
            notes = tuple(
                note for note in cell_counts.notes if note not in context.cell_counts.notes
            )
        detector = totals = None
        if cell_counts.patients(context.targets[0].name, BOXES).any():
            totals = aggregator.sum(SumCells(scanner=self.detector))
            detector = Detector(scanner=self.detector, head=totals.head())
        curves: list[ReportItem] = []
        if detector and self.tuning:
            detector, curves = _tuned(aggregator, context, detector, self.tuning)
        scored_totals = None if self.holds_out else totals
        aggregator.notify(DetectEyes(detector=detector, totals=scored_totals, halves=self.halves))
        outcomes = aggregator.sum(CountOutcomes())
        if DetectionStatus.NO_DETECTOR in outcomes:
            raise InputError(
                " ".join([_no_detector(cell_counts.minimum), *context.cell_counts.notes, *notes])
            )
        report_items = (
            [aggregator.sum(EvaluateDetector()), _outcome_table(outcomes), *curves]
            if detector
            else []
        )
        cell_counts = recount(aggregator, cell_counts)
        context = replace(context, cell_counts=cell_counts, pretrained=bool(detector))
        fitted = self.classifier.fit(aggregator, context)
        return replace(
            fitted,
            preparer=EyeFinder(detector=detector, checks_crops=True),
            notes=(*notes, *_unstaged(outcomes), *cell_counts.notes, *fitted.notes),
            exhibits=(*report_items, *fitted.exhibits),
        )


def _tuned(
    aggregator: Aggregator, context: FitContext, start: Detector, tuning: Tuning
) -> tuple[Detector, list[ReportItem]]:
    network = DetectorNetwork(
        backbone=start.scanner.backbone, head=start.head, stages=tuning.stages, window=tuning.window
    )
    trained = train_network(aggregator, context, _DETECTOR, network, tuning.training, targets=())
    backbone = tuned_backbone(aggregator, trained, context.resources.weights)
    scanner = start.scanner.model_copy(update={"backbone": backbone})
    detector = Detector(scanner=scanner, head=trained.predictor.tensors["head"])
    curves = learning_curves({_DETECTOR: trained})
    return detector, [curves.model_copy(update={"title": "The detector's validation loss"})]


def _no_detector(minimum: int) -> str:
    return (
        f"No eye detector can be trained: it needs boxes on at least {minimum} of its training "
        "patients of one stage. Give boxes as YOLO text files or as x0, y0, x1 and y1 columns; or, "
        "where each photo shows one eye and little else, set `cropped: true` in the site file."
    )


def _outcome_table(outcomes: dict[DetectionStatus, int]) -> Table:
    return Table(
        title="What was found in the photos",
        caption="Only a case whose eye was found or already cropped is staged. A cropped one has "
        "no whole photo, so compare the members with and without the crop by their cases too.",
        header=("Outcome", "Cases"),
        rows=tuple((str(outcome), count) for outcome, count in outcomes.items()),
    )


def _unstaged(outcomes: dict[DetectionStatus, int]) -> list[str]:
    return [
        f"{count} of {sum(outcomes.values())} cases were not staged, and are in no figure for "
        f"the stage: {outcome}."
        for outcome, count in outcomes.items()
        if outcome not in (DetectionStatus.FOUND, *USED_WHOLE)
    ]
