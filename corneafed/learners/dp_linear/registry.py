"""The kinds that a site must be able to build for a run of `DPLinear`."""

from corneafed.common.spec import Variant
from corneafed.learners.dp_linear.heads import ProjectedMember
from corneafed.learners.dp_linear.learner import DPLinear
from corneafed.learners.dp_linear.queries import ScoreProjected, SumGradients, SumOffsets

DP_LINEAR: tuple[type[Variant], ...] = (
    *(DPLinear, ProjectedMember),
    *(SumOffsets, SumGradients, ScoreProjected),
)
