"""The kinds that a site must be able to build for a run of the gradient learners."""

from corneafed.common.spec import Variant
from corneafed.learners.gradient.classifiers import ImageClassifier, Perceptron
from corneafed.learners.gradient.dp_finetune import (
    DPFinetune,
    DPStandardisedFinetune,
    ProjectedHead,
)
from corneafed.learners.gradient.dp_learner import DPGradient
from corneafed.learners.gradient.dp_round import DPRound
from corneafed.learners.gradient.finetune import Finetune
from corneafed.learners.gradient.finetune_network import FinetuneNetwork
from corneafed.learners.gradient.held_out import ScoreHeldOut
from corneafed.learners.gradient.last_fit import BeginLastFit
from corneafed.learners.gradient.learner import Gradient
from corneafed.learners.gradient.member import NetworkMember
from corneafed.learners.gradient.queries import (
    CountTrainPatients,
    FlushNotices,
    LoadWeights,
    ScoreNetwork,
    TrainRound,
    UnloadNetwork,
    ValidationLoss,
)
from corneafed.learners.gradient.tuned_backbone import KeepBackbone

GRADIENT: tuple[type[Variant], ...] = (
    *(Gradient, Finetune, ImageClassifier, Perceptron, FinetuneNetwork, NetworkMember),
    *(CountTrainPatients, LoadWeights, FlushNotices, TrainRound, ValidationLoss),
    *(ScoreNetwork, ScoreHeldOut, KeepBackbone, UnloadNetwork, BeginLastFit),
    *(DPGradient, DPFinetune, DPStandardisedFinetune, ProjectedHead, DPRound),
)
