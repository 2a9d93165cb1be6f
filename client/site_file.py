"""Reads a site file, which holds a site's own settings."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from corneafed.client.policy import Policy
from corneafed.common.errors import InputError
from corneafed.common.plain_text import Line
from corneafed.common.spec import Spec
from corneafed.common.validation import validate
from corneafed.common.yaml_file import read_yaml
from corneafed.data.exports.settings import ExportSettings
from corneafed.studies.registry import installed, settings_of, task_named


class _DeclaredExports(Spec):
    """The exports for tasks that a job declares."""

    exports: dict[str, ExportSettings]


@dataclass(frozen=True)
class SiteFile:
    """A site's name, its exports by task, and its policy."""

    name: str
    exports: dict[str, ExportSettings]
    policy: Policy


def load_site_file(path: Path) -> SiteFile:
    return parse_site_file(read_yaml(path), source=str(path), beside=path.parent)


def parse_site_file(data: object, *, source: str, beside: Path) -> SiteFile:
    """Validate a site file's data. Errors name `source`, and relative paths start at `beside`."""
    declared: dict[str, ExportSettings] = {}
    if isinstance(data, dict) and isinstance(listed := data.get("exports"), dict):
        others = {name: each for name, each in listed.items() if name not in installed()}
        _check_names(others, f"{source}, exports")
        declared = validate(_DeclaredExports, {"exports": others}, source).exports
        data = data | {"exports": {n: each for n, each in listed.items() if n not in others}}
    # Each task has settings of its own, so the file's schema depends on what is installed.
    by_task: dict[str, Any] = {name: (task.settings, None) for name, task in installed().items()}
    schema = create_model(
        "SiteFile",
        __base__=Spec,
        name=(Line, Field(max_length=100)),
        exports=(create_model("Exports", __base__=Spec, **by_task), ...),
        policy=(Policy, Policy()),
    )
    fields = dict(validate(schema, data, source))
    exports = {
        task: settings.model_copy(update={"export": beside / settings.export.expanduser()})
        for task, settings in (*fields["exports"], *declared.items())
        if settings is not None
    }
    for task in fields["policy"].tasks or ():
        if task not in exports:
            task_named(task)
    return SiteFile(fields["name"], exports, fields["policy"])


def _check_names(tasks: Iterable[str], where: str) -> None:
    for name in tasks:
        try:
            settings_of(name)
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
