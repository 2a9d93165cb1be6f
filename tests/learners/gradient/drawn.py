"""Cases with small images drawn in memory, and helpers that train on them."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np

from corneafed.common.resources import Resources
from corneafed.evaluation.interfaces import FitContext
from corneafed.features.backbone import Backbone
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.learners.gradient.classifiers import ImageClassifier, Perceptron
from corneafed.learners.gradient.learner import Gradient
from corneafed.learners.gradient.rounds import train_network
from tests.support import CLASSES, TARGET, Federation, blobs, columns, make_cases

TABLE = Perceptron(columns=columns(6).columns)


@dataclass
class ArrayImage:
    """An image input made from an `(8, 8, 3)` array. It records each read."""

    array: np.ndarray
    reads: list = field(default_factory=list)

    def digest(self):
        return hashlib.sha256(self.array).hexdigest()

    def pixels(self, size, crop=None):
        self.reads.append(size)
        return self.array.repeat(size // 8, axis=0).repeat(size // 8, axis=1)


def cases_with_images(patients=60, seed=0, contrast=60):
    """Each class is a little brighter in a colour of its own."""
    rng = np.random.default_rng(seed)
    cases = []
    for case in make_cases(*blobs(rng, patients)):
        array = rng.integers(0, 255 - contrast, (8, 8, 3), dtype=np.uint8)
        array[..., CLASSES.index(case.labels[TARGET.name])] += contrast
        cases.append(replace(case, images={"map": ArrayImage(array)}))
    return cases


def backbone(name="test_resnet", weights="random"):
    return Backbone(name=name, weights=weights).pinned(Resources.default().weights)


def classifier(**settings):
    return ImageClassifier(**{"picture": "map", "backbone": backbone(), "size": 32} | settings)


def prepared(shares, architecture, *, checkpoints=None, **options):
    """A federation whose small cells are suppressed, and its `FitContext`."""
    federation = Federation(shares, Gradient(members={"net": architecture}), **options)
    study = federation.study
    cell_counts = suppress_small_cells(
        federation.aggregator, study.targets, architecture.inputs(), minimum=federation.minimum
    )
    return federation, FitContext(
        cell_counts, study.folding, federation.resources, study.seed, checkpoints
    )


def run(federation, context, training, **options):
    (architecture,) = federation.study.recipe.learner.members.values()
    targets = [target.name for target in context.targets]
    return train_network(
        federation.aggregator, context, "net", architecture, training, targets=targets, **options
    )


def trained(shares, architecture, training, **options):
    return run(*prepared(shares, architecture, **options), training)


def flat(result):
    """A trained network's tensors as one vector."""
    return np.concatenate([each.ravel() for each in result.predictor.tensors.values()])
