"""The closed list of what a site will build from a message, before the tasks add their own."""

from corneafed.common.spec import Variant
from corneafed.evaluation.analyses.registry import ANALYSES
from corneafed.evaluation.bands import CountSides, Cuts
from corneafed.evaluation.baseline_table import AsInputs, SumNumbers
from corneafed.evaluation.classification import Influence, Tabulate, View
from corneafed.evaluation.ensemble import FusionLosses, KeepVerdicts
from corneafed.evaluation.patient_flow import CountFlow
from corneafed.evaluation.regression import ErrorInfluence, SumErrors
from corneafed.evaluation.saved_model_scoring import ScoreFinished
from corneafed.features.encoders import Columns, Measure, Network
from corneafed.features.joined import Joined
from corneafed.federation.messages import Request
from corneafed.federation.minimum.overlap import CountOverlap
from corneafed.federation.minimum.site import Check, Count, Redefine, Withhold, WithholdOverlap
from corneafed.learners.closed_form.learner import (
    ClosedForm,
    LeaveOut,
    LinearMember,
    PenaltyLosses,
    UsePenalties,
)
from corneafed.learners.closed_form.moments import CountCases, Scale, SumMoments
from corneafed.learners.dp_linear.registry import PRIVATE
from corneafed.learners.gradient.registry import GRADIENT
from corneafed.learners.svm.registry import SVM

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
