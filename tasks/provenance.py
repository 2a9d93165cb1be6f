"""What a report records so that a run can be repeated."""

import json
import platform
from importlib import metadata

import yaml

from core.learning.backbone import Backbone
from core.learning.results import Provenance
from core.spec import Spec, find, split

_LIBRARIES = ("flwr", "numpy", "opacus", "scikit-image", "timm", "torch", "torchvision")


def provenance(
    study: Spec, *, seed: int, recipe: Spec | None = None, model: str | None = None
) -> Provenance:
    return Provenance(
        libraries={"Python": platform.python_version()}
        | {name: metadata.version(name) for name in _LIBRARIES},
        seed=seed,
        weights=tuple((each.name, each.weights) for each in find(study, Backbone)),
        recipe=recipe and _as_yaml(recipe),
        model=model,
    )


def _as_yaml(recipe: Spec) -> str:
    data = json.loads(split(recipe)[0])
    return yaml.safe_dump(data, sort_keys=False, default_flow_style=None, allow_unicode=True)
