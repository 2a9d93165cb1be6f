"""The kinds that a site must be able to build for a run of `Svm`."""

from corneafed.features.logits import Logits
from corneafed.learners.selection.ilfs import Ilfs
from corneafed.learners.selection.profile import SumClassDistributions
from corneafed.learners.selection.relief import Relief
from corneafed.learners.svm.held_out import CountHits, SetWeights, ValidationLosses
from corneafed.learners.svm.learner import Svm
from corneafed.learners.svm.machine import SvmMember
from corneafed.learners.svm.solver import HingeLoss, PrepareProblems

SVM = (
    Svm,
    Logits,
    SumClassDistributions,
    Ilfs,
    Relief,
    PrepareProblems,
    HingeLoss,
    ValidationLosses,
    CountHits,
    SetWeights,
    SvmMember,
)
