"""The closed list of what a site will build from a message, before the tasks add their own."""

from core.federation.census import Check, Count, Redefine, Withhold, WithholdOverlap
from core.federation.messages import Request
from core.federation.overlap import CountOverlap
from core.learning.analyses.vocabulary import ANALYSES
from core.learning.bands import CountSides, Cuts
from core.learning.baseline import AsInputs, SumNumbers
from core.learning.classification import Influence, Tabulate, View
from core.learning.closed_form import (
    ClosedForm,
    LeaveOut,
    LinearMember,
    PenaltyLosses,
    UsePenalties,
)
from core.learning.encoders import Columns, Measure, Network
from core.learning.ensemble import FusionLosses, KeepVerdicts
from core.learning.finished import ScoreFinished
from core.learning.flow import CountFlow
from core.learning.gradient.vocabulary import GRADIENT
from core.learning.joined import Joined
from core.learning.moments import CountCases, Scale, SumMoments
from core.learning.private.vocabulary import PRIVATE
from core.learning.regression import ErrorInfluence, SumErrors
from core.learning.svm.vocabulary import SVM
from core.spec import Variant

VOCABULARY: tuple[type[Variant], ...] = (
    *ANALYSES,
    *GRADIENT,
    *PRIVATE,
    *SVM,
    *(Request, CountFlow, Count, CountOverlap, Check, Redefine, Withhold, WithholdOverlap),
    *(Columns, Network, Joined, Measure, Scale, SumMoments, CountCases),
    *(ClosedForm, LeaveOut, PenaltyLosses, UsePenalties, LinearMember),
    *(SumErrors, ErrorInfluence, CountSides, Cuts),
    *(FusionLosses, KeepVerdicts, View, Tabulate, Influence),
    *(ScoreFinished, AsInputs, SumNumbers),
)
