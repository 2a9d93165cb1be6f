from corneafed.common.spec import Variant
from corneafed.learners.dp_linear.heads import ProjectedMember
from corneafed.learners.dp_linear.learner import Descent
from corneafed.learners.dp_linear.queries import ScoreProjected, SumGradients, SumOffsets

PRIVATE: tuple[type[Variant], ...] = (
    *(Descent, ProjectedMember),
    *(SumOffsets, SumGradients, ScoreProjected),
)
