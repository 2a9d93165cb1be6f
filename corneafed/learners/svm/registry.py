"""What a site must be able to build for a run of `Svm`."""

from corneafed.features.logits import Logits
from corneafed.learners.selection.ilfs import Ilfs
from corneafed.learners.selection.profile import SumSpreads
from corneafed.learners.selection.relief import Relief
from corneafed.learners.svm.held_out import Adopt, Hits, ValidationLosses
from corneafed.learners.svm.learner import Svm
from corneafed.learners.svm.machine import SvmMember
from corneafed.learners.svm.solver import HingeLoss, Pose

SVM = (
    Svm,
    Logits,
    SumSpreads,
    Ilfs,
    Relief,
    Pose,
    HingeLoss,
    ValidationLosses,
    Hits,
    Adopt,
    SvmMember,
)
