"""A trained `Classifier`'s body as a backbone of its own, to be used frozen."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

import safetensors.numpy

from core.arrays import Floats
from core.federation.query import Ask, Notice
from core.federation.site import Site
from core.learning.backbone import Backbone
from core.learning.gradient.architecture import Blueprint
from core.learning.gradient.classifiers import Classifier
from core.learning.gradient.queries import ClearDesk, engine_at, global_weights
from core.learning.gradient.rounds import Trained
from core.learning.workbench import Workbench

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
