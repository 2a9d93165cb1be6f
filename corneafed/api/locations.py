"""Turns a path that the user gave into the settings of an export."""

from pathlib import Path

from corneafed.client.site_file import load_site_file
from corneafed.common.errors import InputError
from corneafed.data.exports.settings import ExportSettings
from corneafed.studies.registry import settings_of

Location = str | Path

SITE_FILE_SUFFIXES = (".yaml", ".yml")


def export_settings(task: str, data: Location) -> ExportSettings:
    """Return the settings for `data`: an export, or a site file that describes one."""
    path = Path(data)
    if path.suffix.lower() not in SITE_FILE_SUFFIXES:
        return settings_of(task)(export=path)
    file = load_site_file(path)
    if task not in file.exports:
        raise InputError(f"{path} has no export for {task}.")
    if task in file.unusable:
        raise InputError(f"{path}, export for {task}: {file.unusable[task]}")
    return file.exports[task]
