"""The private form of the staging learner: a fixed detector, then a private classifier."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from corneafed.common.errors import InputError
from corneafed.data.cases import Case, Target
from corneafed.data.folds import FoldScheme
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.federation.dp.accounting import Budget, BudgetRequest
from corneafed.federation.minimum.site import reopen
from corneafed.federation.query import Aggregator, Notice
from corneafed.federation.query_plan import QueryPlan
from corneafed.federation.site_context import SiteContext
from corneafed.learners.base import Learner
from corneafed.tasks.staging.detector import Detector, DetectorBackbone
from corneafed.tasks.staging.drawn_detector import drawn_detector
from corneafed.tasks.staging.finder import EyeFinder
from corneafed.tasks.staging.photos import EYE_CROP, WHOLE_PHOTO

_FIXED_DETECTOR = (
    "Eyes were cropped by a detector solved on drawn faces, which saw no patient and spent no "
    "budget. The sites' boxes were not used. A case whose eye was not found is not staged, and is "
    "in no figure for the stage; how many there were was not counted."
)


class CropEyes(Notice):
    """Has each site add the classifier's inputs to every case whose eye is found.

    A case's inputs depend only on its own photo and row, and nothing is counted or refused.
    """

    kind = "crop_eyes"
    dp_safe = True

    detector: Detector

    def apply(self, site: SiteContext) -> None:
        # An exact run would accept this notice too, and it must not bypass that run's minimum.
        for name in (EYE_CROP, WHOLE_PHOTO):
            reopen(site, name)
        site.replace(EyeFinder(detector=self.detector).prepare(site.cases, site.resources))


class DPTwoStage(Learner):
    """Crops each case's eye with a detector that saw no patient, then fits `classifier`."""

    kind = "private_two_stage"

    detector: DetectorBackbone
    classifier: Learner

    @property
    def holds_out(self) -> bool:  # type: ignore[override]
        return self.classifier.holds_out

    def inputs(self) -> Sequence[str]:
        return self.classifier.inputs()

    def with_dp(self, budget: Budget) -> Self:
        return self.model_copy(update={"classifier": self.classifier.with_dp(budget)})

    def budget_requests(
        self, targets: Sequence[Target], folding: FoldScheme, reference: Sequence[Case]
    ) -> dict[str, BudgetRequest]:
        return self.classifier.budget_requests(targets, folding, reference)

    def plan(self, targets: Sequence[Target]) -> QueryPlan:
        cropping = QueryPlan({CropEyes: 1}, members=(self.detector,), builds=(Detector,))
        return self.classifier.plan(targets) + cropping

    def fit(self, aggregator: Aggregator, context: FitContext) -> Fitted:
        if not context.noise:
            raise InputError(f"The learner {self.kind} is for private jobs: give the job an ε.")
        detector = drawn_detector(self.detector, context.resources)
        aggregator.notify(CropEyes(detector=detector))
        fitted = self.classifier.fit(aggregator, context)
        return replace(
            fitted, preparer=EyeFinder(detector=detector), notes=(*fitted.notes, _FIXED_DETECTOR)
        )
