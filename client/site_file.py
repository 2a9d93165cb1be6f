"""Reads a site file, which holds a site's own settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from corneafed.client.policy import Policy
from corneafed.common.spec import Spec
from corneafed.common.validation import validate
from corneafed.common.yaml_file import read_yaml
from corneafed.data.exports.settings import ExportSettings
from corneafed.studies.registry import installed, task_named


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
    # Each task has settings of its own, so the file's schema depends on what is installed.
    by_task: dict[str, Any] = {name: (task.settings, None) for name, task in installed().items()}
    schema = create_model(
        "SiteFile",
        __base__=Spec,
        name=(str, Field(min_length=1, max_length=100)),
        exports=(create_model("Exports", __base__=Spec, **by_task), ...),
        policy=(Policy, Policy()),
    )
    fields = dict(validate(schema, data, source))
    exports = {
        task: settings.model_copy(update={"export": beside / settings.export.expanduser()})
        for task, settings in fields["exports"]
        if settings is not None
    }
    for task in fields["policy"].tasks or ():
        task_named(task)
    return SiteFile(fields["name"], exports, fields["policy"])
