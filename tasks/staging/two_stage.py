"""The staging learner: train a detector, crop each eye, and hand over to a classifier."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from pydantic import model_validator

from core.errors import InputError
from core.federation.minimum import resettle
from core.federation.query import Ask
from core.learning.learner import Fitted, Learner, Plan
from core.learning.results import Table
from tasks.staging.detector import Detector, Trunk
from tasks.staging.finder import EyeFinder, Outcome
from tasks.staging.findings import CountOutcomes, Halve, JudgeDetector, Locate
from tasks.staging.photos import BOXES
from tasks.staging.solving import SumCells


class TwoStage(Learner):
    kind = "two_stage"

    detector: Trunk
    halves: bool = False  # no patient trains both the detector and the classifier
    classifier: Learner

    @property
    def holds_out(self) -> bool:  # type: ignore[override]
        return self.classifier.holds_out

    @model_validator(mode="after")
    def _scored_patients_stay_unseen(self) -> Self:
        if self.halves and not self.holds_out:
            raise ValueError("halves needs a classifier that holds folds out, such as gradient")
        return self

    def inputs(self) -> Sequence[str]:
        return self.classifier.inputs()

    def counted(self) -> Sequence[str]:
        return [BOXES, *self.classifier.counted()]

    def fit(self, ask: Ask, plan: Plan) -> Fitted:
        census, notes = plan.census, []
        if self.halves:
            ask.tell(Halve())
            census = resettle(ask, census)
            notes += census.notes
        detector = totals = None
        if census.patients(plan.targets[0].name, BOXES).any():
            totals = ask(SumCells(trunk=self.detector))
            detector = Detector(trunk=self.detector, head=totals.head())
        scored_totals = None if self.holds_out else totals
        ask.tell(Locate(detector=detector, totals=scored_totals, halves=self.halves))
        outcomes = ask(CountOutcomes())
        if Outcome.NO_DETECTOR in outcomes:
            raise InputError(" ".join([_no_detector(census.minimum), *plan.census.notes, *notes]))
        exhibits = [ask(JudgeDetector()), _outcome_table(outcomes)] if detector else []
        census = resettle(ask, census)
        fitted = self.classifier.fit(ask, replace(plan, census=census))
        return replace(
            fitted,
            preparer=EyeFinder(detector=detector),
            notes=(*notes, *_unstaged(outcomes), *census.notes, *fitted.notes),
            exhibits=(*exhibits, *fitted.exhibits),
        )


def _no_detector(minimum: int) -> str:
    return (
        f"No eye detector can be trained: it needs boxes on at least {minimum} of its training "
        "patients of one stage. Give boxes as YOLO text files or as x0, y0, x1 and y1 columns; or, "
        "where each photo shows one eye and little else, set `cropped: true` in the site file."
    )


def _outcome_table(outcomes: dict[Outcome, int]) -> Table:
    return Table(
        title="What was found in the photos",
        caption="Only a case whose eye was found or already cropped is staged. A cropped one has "
        "no whole photo, so compare the members with and without the crop by their cases too.",
        header=("Outcome", "Cases"),
        rows=tuple((str(outcome), count) for outcome, count in outcomes.items()),
    )


def _unstaged(outcomes: dict[Outcome, int]) -> list[str]:
    return [
        f"{count} of {sum(outcomes.values())} cases were not staged, and are in no figure for "
        f"the stage: {outcome}."
        for outcome, count in outcomes.items()
        if outcome not in (Outcome.FOUND, Outcome.CROPPED)
    ]
