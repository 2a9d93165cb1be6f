"""The kinds that a site may build from a message, before the tasks add their own."""

from corneafed.common.spec import Variant
from corneafed.evaluation.analyses.registry import ANALYSES
from corneafed.evaluation.appearance import CountColours
from corneafed.evaluation.bands import BandSlice, CountSides
from corneafed.evaluation.baseline_table import AsInputs, SumNumbers
from corneafed.evaluation.classification import EvalSlice, Influence, Tabulate
from corneafed.evaluation.ensemble import FusionLosses, KeepEnsemblePredictions
from corneafed.evaluation.normal_ranges import SumFirstClass
from corneafed.evaluation.patient_flow import CountFlow
from corneafed.evaluation.regression import ErrorInfluence, SumErrors
from corneafed.evaluation.saved_model_scoring import ScoreSavedModel
from corneafed.features.encoders import Columns, ExtractFeatures, NetworkEncoder
from corneafed.features.joined import Joined
from corneafed.federation.messages import Request
from corneafed.federation.minimum.cohorts import CheckChanges, CountChanges, CoverChange
from corneafed.federation.minimum.overlap import CountOverlap
from corneafed.federation.minimum.products import CountTerms
from corneafed.federation.minimum.site import (
    CheckCells,
    CountPatients,
    RedefineClasses,
    SuppressCell,
    SuppressOverlap,
    SuppressTerms,
)
from corneafed.federation.shared_files import CountFiles, SettleFiles
from corneafed.learners.closed_form.learner import ClosedForm, ScoreLeftOut
from corneafed.learners.closed_form.member import LinearMember
from corneafed.learners.closed_form.moments import CountCases, SumForScaler, SumMoments
from corneafed.learners.closed_form.pairwise import CountPairs
from corneafed.learners.closed_form.penalties import PenaltyLosses, UsePenalties
from corneafed.learners.dp_linear.registry import DP_LINEAR
from corneafed.learners.gradient.registry import GRADIENT
from corneafed.learners.local_baseline import TrainAlone
from corneafed.learners.svm.registry import SVM

KINDS: tuple[type[Variant], ...] = (
    *ANALYSES,
    *GRADIENT,
    *DP_LINEAR,
    *SVM,
    *(
        Request,
        CountFlow,
        CountFiles,
        SettleFiles,
        CountPatients,
        CountOverlap,
        CheckCells,
        RedefineClasses,
        SuppressCell,
        SuppressOverlap,
    ),
    *(CountChanges, CheckChanges, CoverChange, CountTerms, SuppressTerms, CountColours),
    *(Columns, NetworkEncoder, Joined, ExtractFeatures, SumForScaler, SumMoments, CountCases),
    *(ClosedForm, CountPairs, ScoreLeftOut, PenaltyLosses, UsePenalties, LinearMember),
    *(SumErrors, ErrorInfluence, CountSides, BandSlice),
    *(FusionLosses, KeepEnsemblePredictions, EvalSlice, Tabulate, Influence),
    *(TrainAlone, ScoreSavedModel, AsInputs, SumNumbers, SumFirstClass),
)
