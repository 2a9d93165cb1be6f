"""Turns a trained `ImageClassifier`'s body into a new backbone, to be used frozen."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

import safetensors.numpy

from corneafed.common.arrays import Floats
from corneafed.features.backbone import Backbone
from corneafed.federation.query import Aggregator, Notice
from corneafed.federation.site_context import SiteContext
from corneafed.learners.gradient.architecture import ModelSpec
from corneafed.learners.gradient.classifiers import ImageClassifier
from corneafed.learners.gradient.queries import UnloadNetwork, global_weights, runner_at
from corneafed.learners.gradient.rounds import TrainedNetwork

_BODY = "body.network."


class KeepBackbone(Notice):
    """Has each site write the same backbone file as the coordinator, from the global weights."""

    kind = "keep_backbone"

    spec: ModelSpec

    def apply(self, site: SiteContext) -> None:
        tensors = runner_at(site, self.spec).named(global_weights(site))
        _stored(self.spec, tensors, site.resources.weights)


def tuned_backbone(aggregator: Aggregator, trained: TrainedNetwork, store: Path) -> Backbone:
    """Store the trained body as a backbone, both in `store` and at every site.

    Call it right after `train_network`. The backbone keeps its original last layer.
    """
    aggregator.notify(KeepBackbone(spec=trained.predictor.spec))
    aggregator.notify(UnloadNetwork())
    return _stored(trained.predictor.spec, trained.predictor.tensors, store)


def _stored(spec: ModelSpec, tensors: Mapping[str, Floats], store: Path) -> Backbone:
    backbone = cast(ImageClassifier, spec.architecture).backbone
    tuned = {name.removeprefix(_BODY): t for name, t in tensors.items() if name.startswith(_BODY)}
    state = safetensors.numpy.load(backbone.read(store)) | tuned
    return backbone.stored(safetensors.numpy.save(state), store)
