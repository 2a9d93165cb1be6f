"""A trained `Classifier`'s body as a backbone of its own, to be used frozen."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

import safetensors.numpy

from corneafed.common.arrays import Floats
from corneafed.common.resources import Workbench
from corneafed.features.backbone import Backbone
from corneafed.federation.query import Ask, Notice
from corneafed.federation.site_context import Site
from corneafed.learners.gradient.architecture import Blueprint
from corneafed.learners.gradient.classifiers import Classifier
from corneafed.learners.gradient.queries import ClearDesk, engine_at, global_weights
from corneafed.learners.gradient.rounds import Trained

_BODY = "body.network."


class KeepBackbone(Notice):
    """Each site writes the same file as the coordinator, from the weights that it holds."""

    kind = "keep_backbone"

    blueprint: Blueprint

    def apply(self, site: Site) -> None:
        tensors = engine_at(site, self.blueprint).named(global_weights(site))
        _stored(self.blueprint, tensors, site.kept(Workbench).weights)


def tuned_backbone(ask: Ask, trained: Trained, store: Path) -> Backbone:
    """Straight after `train_network`. The backbone keeps its original last layer."""
    ask.tell(KeepBackbone(blueprint=trained.predictor.blueprint))
    ask.tell(ClearDesk())
    return _stored(trained.predictor.blueprint, trained.predictor.tensors, store)


def _stored(blueprint: Blueprint, tensors: Mapping[str, Floats], store: Path) -> Backbone:
    backbone = cast(Classifier, blueprint.architecture).backbone
    tuned = {name.removeprefix(_BODY): t for name, t in tensors.items() if name.startswith(_BODY)}
    state = safetensors.numpy.load(backbone.read(store)) | tuned
    return backbone.stored(safetensors.numpy.save(state), store)
