from core.learning.private.descent import Descent
from core.learning.private.heads import ProjectedMember
from core.learning.private.queries import ScoreProjected, SumGradients, SumOffsets
from core.spec import Variant

PRIVATE: tuple[type[Variant], ...] = (
    *(Descent, ProjectedMember),
    *(SumOffsets, SumGradients, ScoreProjected),
)
