"""What a site must be able to build for a run of `Svm`."""

from core.learning.logits import Logits
from core.learning.selection.ilfs import Ilfs
from core.learning.selection.profile import SumSpreads
from core.learning.selection.relief import Relief
from core.learning.svm.judging import Adopt, Hits, ValidationLosses
from core.learning.svm.learner import Svm
from core.learning.svm.machine import SvmMember
from core.learning.svm.solver import HingeLoss, Pose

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
