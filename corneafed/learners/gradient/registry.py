"""This package's part of the closed list."""

from corneafed.common.spec import Variant
from corneafed.learners.gradient.classifiers import Classifier, Perceptron
from corneafed.learners.gradient.dp_finetune import ProjectedHead, TunedDescent
from corneafed.learners.gradient.dp_learner import PrivateGradient
from corneafed.learners.gradient.dp_round import PrivateRound
from corneafed.learners.gradient.finetune import Finetune
from corneafed.learners.gradient.held_out import ScoreHeldOut
from corneafed.learners.gradient.learner import Gradient
from corneafed.learners.gradient.member import NetworkMember
from corneafed.learners.gradient.queries import (
    ClearDesk,
    CountTaught,
    Deliver,
    LoadWeights,
    ScoreNetwork,
    TrainRound,
    ValidationLoss,
)
from corneafed.learners.gradient.refined import Refined
from corneafed.learners.gradient.tuned_backbone import KeepBackbone

GRADIENT: tuple[type[Variant], ...] = (
    *(Gradient, Finetune, Classifier, Perceptron, Refined, NetworkMember),
    *(CountTaught, LoadWeights, Deliver, TrainRound, ValidationLoss),
    *(ScoreNetwork, ScoreHeldOut, KeepBackbone, ClearDesk),
    *(PrivateGradient, TunedDescent, ProjectedHead, PrivateRound),
)
