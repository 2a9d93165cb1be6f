"""Turns what the user gave, be it a path, a dict or a table, into a job, a site or an export."""

import datetime
import itertools
import numbers
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from corneafed.api.arguments import type_name
from corneafed.api.tables import DataFrame, Tables
from corneafed.client.site_file import SiteFile, load_site_file, parse_site_file
from corneafed.common.errors import InputError
from corneafed.common.validation import validate
from corneafed.common.yaml_file import MAX_DEPTH, MAX_VALUES
from corneafed.data.exports.settings import ExportSettings
from corneafed.server.job import Job, load_job, parse_job
from corneafed.studies.registry import settings_of

Location = str | Path
Document = Location | Mapping[str, Any]
"""A YAML file, or a dict with its keys."""
Data = Document | DataFrame
"""An export, a site that has one, the settings of one, or a table that names no files."""

SITE_FILE_SUFFIXES = (".yaml", ".yml")


def is_document(given: object) -> bool:
    if isinstance(given, Location):
        return Path(given).suffix.lower() in SITE_FILE_SUFFIXES
    return isinstance(given, Mapping)


def job_from(given: Document, *, seed: int = 0, source: str = "The job") -> Job:
    """Relative paths in a dict start at the working folder, here and in a site or an export."""
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    if isinstance(given, Location):
        return load_job(Path(given), seed=seed)
    if given.get("privacy", "") is None:
        given = {**given, "privacy": "none"}
    return parse_job(_as_yaml(given, source), source=source, beside=Path(), seed=seed)


def site_from(given: Document, tables: Tables | None, source: str = "The site") -> SiteFile:
    if isinstance(given, Location):
        return load_site_file(Path(given))
    if isinstance(exports := given.get("exports"), Mapping):
        given = {**given, "exports": {task: _entry(it, tables) for task, it in exports.items()}}
    return parse_site_file(_as_yaml(given, source), source=source, beside=Path())


def export_settings(task: str, data: Data, tables: Tables | None = None) -> ExportSettings:
    """Return the settings of `data` for a task. It can hold a DataFrame only with `tables`."""
    if isinstance(data, Location) and not is_document(data):
        return settings_of(task)(export=Path(data))
    if isinstance(data, DataFrame) or (isinstance(data, Mapping) and "exports" not in data):
        entry = _as_yaml(_entry(data, tables), "The export")
        settings = validate(settings_of(task, entry), entry, "The export")
        return settings.model_copy(update={"export": settings.export.expanduser()})
    file, source = site_from(data, tables), data if isinstance(data, Location) else "The site"
    if task not in file.exports:
        raise InputError(f"{source} has no export for {task}.")
    if task in file.unusable:
        raise InputError(f"{source}, export for {task}: {file.unusable[task]}")
    return file.exports[task]


def _entry(given: object, tables: Tables | None) -> object:
    """An export's settings, with a sheet in place of a table."""
    if isinstance(given, DataFrame):
        given = {"sheet": given}
    if tables and isinstance(given, Mapping) and isinstance(given.get("sheet"), DataFrame):
        sheet = tables.sheet_of(given["sheet"])
        return {"export": sheet.parent, **given, "sheet": sheet}
    return given


def _as_yaml(given: object, source: str) -> Any:
    return _plain(given, (source,), itertools.count())


def _plain(value: Any, path: tuple[str, ...], count: Iterator[int]) -> object:
    """The value as `read_yaml` would give it, so that a dict means exactly what its file would."""
    if next(count) > MAX_VALUES or len(path) > MAX_DEPTH:
        raise InputError(f"{path[0]} is past the limit of {MAX_VALUES:,} values, {MAX_DEPTH} deep.")
    if value is None:
        return None
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist(), path, count)
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str | numbers.Real):
        return str(value)
    where = ", ".join(filter(None, (path[0], ".".join(filter(None, path[1:])))))
    if isinstance(value, Mapping):
        keys = [_plain(key, path, count) for key in value]
        if not all(isinstance(key, str) for key in keys) or len(set(keys)) < len(keys):
            raise InputError(f"{where}: its keys should be distinct words or numbers.")
        pairs = zip(map(str, keys), value.values(), strict=True)
        return {key: _plain(each, (*path, key), count) for key, each in pairs}
    # A set has no order, and the order of classes and members matters.
    if isinstance(value, Collection) and not isinstance(value, bytes | set | frozenset | DataFrame):
        return [_plain(each, (*path, ""), count) for each in value]
    raise InputError(
        f"{where} should be text, a number, a date, a list or a dict, not {type_name(value)}."
    )


def name_of_job(job: Document) -> str:
    return str(job) if isinstance(job, Location) else "The job"
