"""This package's part of the closed list."""

from core.learning.gradient.classifiers import Classifier, Perceptron
from core.learning.gradient.finetune import Finetune
from core.learning.gradient.held_out import ScoreHeldOut
from core.learning.gradient.learner import Gradient
from core.learning.gradient.member import NetworkMember
from core.learning.gradient.private import PrivateGradient
from core.learning.gradient.private_finetune import ProjectedHead, TunedDescent
from core.learning.gradient.private_round import PrivateRound
from core.learning.gradient.queries import (
    ClearDesk,
    CountTaught,
    Deliver,
    LoadWeights,
    ScoreNetwork,
    TrainRound,
    ValidationLoss,
)
from core.learning.gradient.refined import Refined
from core.learning.gradient.tuned_backbone import KeepBackbone
from core.spec import Variant

GRADIENT: tuple[type[Variant], ...] = (
    *(Gradient, Finetune, Classifier, Perceptron, Refined, NetworkMember),
    *(CountTaught, LoadWeights, Deliver, TrainRound, ValidationLoss),
    *(ScoreNetwork, ScoreHeldOut, KeepBackbone, ClearDesk),
    *(PrivateGradient, TunedDescent, ProjectedHead, PrivateRound),
)
