"""The steps and members that a study needs. A site works them out itself, and refuses all else."""

import json
from pathlib import Path

from corneafed.common.spec import Spec, children, rewrite, split, within
from corneafed.evaluation.analyses.registry import ANALYSES
from corneafed.evaluation.appearance import CountColours, SumAppearance
from corneafed.evaluation.bands import CountSides
from corneafed.evaluation.baseline_table import AsInputs, SumNumbers
from corneafed.evaluation.classification import Influence, Tabulate
from corneafed.evaluation.ensemble import FusionLosses, KeepEnsemblePredictions
from corneafed.evaluation.normal_ranges import SumFirstClass
from corneafed.evaluation.patient_flow import CountFlow
from corneafed.evaluation.regression import ErrorInfluence, SumErrors
from corneafed.evaluation.saved_model_scoring import ScoreSavedModel
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import Columns, Encoder
from corneafed.features.joined import Joined, merge_overlapping, parts_of
from corneafed.federation.minimum.cohorts import CheckChanges, CountChanges, CoverChange
from corneafed.federation.minimum.differences import CheckDifferences, CountDifferences, HoldBack
from corneafed.federation.minimum.overlap import CountOverlap
from corneafed.federation.minimum.products import CountTerms
from corneafed.federation.minimum.site import (
    CheckCells,
    CountCells,
    CountPatients,
    RedefineClasses,
    SuppressCell,
    SuppressOverlap,
    SuppressTerms,
)
from corneafed.federation.query import Query
from corneafed.federation.query_plan import ANY, QueryJournal, QueryPlan, Step
from corneafed.federation.shared_files import CountFiles, SettleFiles
from corneafed.federation.site_context import SiteContext
from corneafed.learners.gradient.architecture import Architecture
from corneafed.learners.gradient.classifiers import Perceptron
from corneafed.learners.gradient.settings import Training
from corneafed.learners.gradient.tuned_backbone import KeepBackbone
from corneafed.learners.local_baseline import TrainAlone
from corneafed.studies.dp_shapes import well_formed
from corneafed.studies.protocol import EvaluationStudy, Study, TrainingStudy
from corneafed.studies.registry import task_of

# Neither of these sums an input. How many steps they take follows from the pooled counts.
_COUNTING: tuple[type[Spec], ...] = (
    *(CountFlow, CountPatients, CountCells, CountOverlap, CheckCells),
    *(RedefineClasses, SuppressCell, SuppressOverlap, CountTerms, SuppressTerms),
    *(CountChanges, CheckChanges, CoverChange),
    *(CountDifferences, CheckDifferences, HoldBack, CountFiles, SettleFiles),
)
_SCORING: tuple[type[Spec], ...] = (
    *(KeepEnsemblePredictions, Tabulate, Influence, SumErrors, ErrorInfluence, CountSides),
    *(kind for kind in ANALYSES if issubclass(kind, Query)),
)
_MEMBERS = (Encoder, Architecture, Backbone, Training)


def plan_of(study: Study) -> QueryPlan:
    """Return everything that an honest coordinator may send for this study."""
    plan = QueryPlan(dict.fromkeys(_COUNTING, ANY))
    if isinstance(study, EvaluationStudy):
        return plan + QueryPlan(dict.fromkeys((ScoreSavedModel, *_SCORING), ANY))
    if not isinstance(study, TrainingStudy):
        numbers = Columns(columns=tuple(study.inputs()))
        return plan + QueryPlan({AsInputs: 1, SumNumbers: 1}, members=(numbers,))
    learning = study.recipe.learner.plan(study.targets)
    parts = parts_of(*(each for each in learning.members if isinstance(each, Encoder)))
    return (
        plan
        + learning
        + QueryPlan(dict.fromkeys((FusionLosses, *_SCORING), ANY))
        + QueryPlan({SumFirstClass: sum(bool(part.measurements()) for part in parts)})
        + QueryPlan({TrainAlone: 1})
        + QueryPlan(dict.fromkeys((CountColours, SumAppearance), len(task_of(study).pictures)))
    )


def summed_together(study: Study) -> list[tuple[str, ...]]:
    """Return the study's inputs, in groups that may share a Gram matrix."""
    if not isinstance(study, TrainingStudy):
        return [(name,) for name in study.inputs() if study.sums_inputs]
    members = plan_of(study).members
    encoders = merge_overlapping(each for each in members if isinstance(each, Encoder))
    tables = [each.columns for each in within(members) if isinstance(each, Perceptron)]
    return [tuple(dict.fromkeys(each.inputs())) for each in encoders] + tables


def journal_of(study: Study, folder: Path) -> QueryJournal:
    """Return the journal that holds a run of `study` to its plan, and is kept in `folder`."""
    plan, exact = plan_of(study), study.privacy is None
    members = _Members(plan)

    def admits(step: Step, site: SiteContext) -> bool:
        return members.include(step) and (exact or well_formed(step, site))

    return QueryJournal(plan.limits, admits, folder if exact else None)


class _Members:
    """The encoders, networks and training settings of a plan."""

    def __init__(self, plan: QueryPlan) -> None:
        self._builds = plan.builds
        self._tunes = KeepBackbone in plan.limits
        self._outlines = {
            self._outline(each) for each in within(plan.members) if isinstance(each, _MEMBERS)
        }
        encoders = (each for each in plan.members if isinstance(each, Encoder))
        self._groups = [
            {self._outline(part) for part in parts_of(group)}
            for group in merge_overlapping(encoders)
        ]

    def include(self, value: object) -> bool:
        """Whether every member that `value` names, at any depth, is one of these."""
        if isinstance(value, Joined):  # what the recipe keeps apart may not share a Gram matrix
            parts = {self._outline(part) for part in parts_of(value)}
            return any(parts <= group for group in self._groups)
        if isinstance(value, _MEMBERS) and type(value) not in self._builds:
            return self._outline(value) in self._outlines
        return all(map(self.include, children(value)))

    def _outline(self, member: Spec) -> bytes:
        """Identify a member apart from what the run itself fits."""
        unfitted = {"scaler": None, "whitening": None}
        member = rewrite(member, Perceptron, lambda each: each.model_copy(update=unfitted))
        if self._tunes:
            member = rewrite(member, Backbone, lambda each: Backbone(name=each.name))
        text, tensors = split(member)
        # A default of 0 becomes 0.0 once it has been sent.
        return json.dumps(json.loads(text, parse_int=float)).encode() + tensors
