"""Reads a site file, which holds a site's own settings."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, create_model

from corneafed.client.policy import Policy
from corneafed.common.errors import InputError
from corneafed.common.plain_text import Line
from corneafed.common.plugin_loading import PluginError, only_plugins, plugin_of
from corneafed.common.spec import Spec
from corneafed.common.validation import validate
from corneafed.common.yaml_file import read_yaml
from corneafed.data.exports.settings import ExportSettings, TypedPath
from corneafed.studies.registry import settings_of, task_named

_PREFIX = "for_"  # a task may have the name of an attribute of pydantic's, such as `copy`


class _Unread(Spec):
    """An export whose other settings are a plug-in's to read."""

    model_config = ConfigDict(extra="ignore")

    export: TypedPath


@dataclass(frozen=True)
class SiteFile:
    """A site's name, its exports by task, and its policy."""

    name: str
    exports: dict[str, ExportSettings]
    policy: Policy
    # By task, why an export's plug-in cannot be used. Only the jobs of that task are refused.
    unusable: dict[str, PluginError] = field(default_factory=dict)


def load_site_file(path: Path) -> SiteFile:
    return parse_site_file(read_yaml(path), source=str(path), beside=path.parent)


def parse_site_file(data: object, *, source: str, beside: Path) -> SiteFile:
    """Validate a site file's data. Errors name `source`, and relative paths start at `beside`."""
    given = data if isinstance(data, dict) else {}
    listed = given["exports"] if isinstance(given.get("exports"), dict) else {}
    classes: dict[str, type[Spec]] = {}
    unusable = {}
    with only_plugins(_plugins_named(given.get("policy"))):
        for task, entry in listed.items():
            try:
                classes[task] = settings_of(task, entry)
            except PluginError as error:
                classes[task], unusable[task] = _Unread, error
            except InputError as error:
                raise InputError(f"{source}, exports: {error}") from error
    # Each task and reader has settings of its own, so the file's schema depends on what it lists.
    by_task: dict[str, Any] = {
        f"{_PREFIX}{task}": (each, Field(alias=task)) for task, each in classes.items()
    }
    schema = create_model(
        "SiteFile",
        __base__=Spec,
        name=(Line, Field(max_length=100)),
        exports=(create_model("Exports", __base__=Spec, **by_task), ...),
        policy=(Policy, Policy()),
    )
    fields = dict(validate(schema, data, source))
    exports = {}
    for task, (_, settings) in zip(classes, fields["exports"], strict=True):
        path = beside / settings.export.expanduser()
        own = ExportSettings(export=path) if task in unusable else settings
        exports[task] = own.model_copy(update={"export": path})
    for task in fields["policy"].tasks or ():
        if task not in exports and not plugin_of(task):
            task_named(task)
    return SiteFile(fields["name"], exports, fields["policy"], unusable)


def _plugins_named(policy: object) -> list[str]:
    """The plug-ins of a policy that is yet to be validated."""
    names = policy.get("plugins") if isinstance(policy, dict) else None
    return list(names) if isinstance(names, list | tuple) else []
