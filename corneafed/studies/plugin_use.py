"""Which plug-ins a study or a model needs, as it is made and as it is read."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from corneafed.common import migrations
from corneafed.common.plugin_loading import (
    PluginError,
    Versions,
    plugin_of,
    require_for_model,
    version_of,
)
from corneafed.common.spec import Spec, Variant, within
from corneafed.learners.gradient.settings import Training

_VERSIONS = TypeAdapter[Versions | None](Versions | None)


def plugins_in(owner: Spec, task: str) -> Versions:
    """Return the installed version of each plug-in that a study or a model of `task` runs."""
    names = [task, *(each.kind for each in within(owner) if isinstance(each, Variant))]
    return {name: version_of(name) for name in sorted(filter(None, set(map(plugin_of, names))))}


def coordinator_plugins(study: Spec) -> list[str]:
    """Return the plug-ins of the study's server optimisers, which no site needs."""
    algorithms = (each.algorithm for each in within(study) if isinstance(each, Training))
    return sorted(filter(None, set(map(plugin_of, algorithms))))


def stated_plugins(stored: Any) -> Versions:
    """Return the `plugins` of a stored study or model, which are checked before it is built."""
    return _VERSIONS.validate_python(stored.get("plugins")) or {}


def usable_model(stored: Any) -> Any:
    """Migrate a stored model. Raises `PluginError` unless its plug-ins are here, and fit it."""
    versions = stated_plugins(stored)
    try:
        require_for_model(versions)
    except PluginError as error:
        error.args = (f"The model needs {listed(versions)}. {error}",)
        raise
    return migrations.model(stored)


def listed(versions: Mapping[str, str]) -> str:
    names = ", ".join(f"{name} {version}" for name, version in versions.items())
    return f"the plug-in{'s' * (len(versions) > 1)} {names}"
