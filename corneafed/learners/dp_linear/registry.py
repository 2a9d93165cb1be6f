"""The kinds that a site must be able to build for a run of `DPLinear`."""

from corneafed.common.spec import Variant
from corneafed.learners.dp_linear.heads import ProjectedMember, StandardisedMember
from corneafed.learners.dp_linear.learner import DPLinear
from corneafed.learners.dp_linear.queries import ScoreProjected, SumGradients, SumOffsets
from corneafed.learners.dp_linear.standardised import DPStandardised

DP_LINEAR: tuple[type[Variant], ...] = (
    *(DPLinear, ProjectedMember, DPStandardised, StandardisedMember),
    *(SumOffsets, SumGradients, ScoreProjected),
)
