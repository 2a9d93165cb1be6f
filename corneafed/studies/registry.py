"""The installed tasks, and the registry of classes that can be deserialised."""

import importlib
from functools import cache
from pathlib import Path
from typing import Protocol

from corneafed import tasks
from corneafed.common.errors import InputError
from corneafed.common.plugin_loading import plugin_of, plugin_part
from corneafed.common.spec import Variant, build_registry
from corneafed.common.text import quote, suggestion
from corneafed.data.exports.settings import ExportSettings
from corneafed.learners.registry import KINDS
from corneafed.studies.protocol import MESSAGES, STUDIES, Study
from corneafed.tasks.base import Task
from corneafed.tasks.declared.declaration import Declaration
from corneafed.tasks.declared.declared_task import (
    DECLARED_KINDS,
    check_task_name,
    declared_task,
    with_inputs,
)
from corneafed.tasks.tomography import TomographyTask, reader_named

FOLDER = Path(tasks.__file__).parent


@cache
def installed() -> dict[str, Task]:
    """Return the built-in tasks by name. Each folder of `tasks` with a `task.py` is one."""
    names = sorted(file.parent.name for file in FOLDER.glob("*/task.py"))
    return {name: importlib.import_module(f"corneafed.tasks.{name}.task").TASK for name in names}


def is_written(name: str) -> bool:
    """Whether the task is written in Python, here or in a plug-in, and not declared by a job."""
    return name in installed() or plugin_of(name) is not None


def task_named(name: str) -> Task:
    """Return the task, or raise `InputError` with the names of those installed."""
    if plugin_of(name):
        return plugin_part(name, Task, "task")
    if name not in installed():
        raise InputError(
            f"There is no task {quote(name)}; the tasks are {', '.join(installed())}"
            f"{suggestion(name, list(installed()))}. A job file can declare another, by its "
            "`inputs` and its `classes` or `numbers`."
        )
    return installed()[name]


def settings_of(name: str, entry: object = None) -> type[ExportSettings]:
    """Return the class of a site's settings for a task, which a job may yet have to declare.

    `entry` is the export's entry in a site file, which may choose a `reader`.
    """
    if is_written(name):
        task = task_named(name)
        if isinstance(task, TomographyTask) and isinstance(entry, dict):
            return reader_named(entry.get("reader")).settings
        return task.settings
    check_task_name(name, installed())
    return ExportSettings


class OfTask(Protocol):
    """A study or a model."""

    @property
    def task(self) -> str: ...

    @property
    def declaration(self) -> Declaration | None: ...


def task_of(owner: OfTask) -> Task:
    """Return the task that a study or a model is of, with all that its job declared."""
    include = owner.include if isinstance(owner, Study) else None
    return task_from(owner.task, owner.declaration, dates_matter=bool(include and include.date))


def task_from(name: str, declaration: Declaration | None, *, dates_matter: bool = False) -> Task:
    """Return the task as a job declares it. Raises `InputError` if it cannot be."""
    if not is_written(name) and declaration and declaration.targets:
        check_task_name(name, installed())
        return declared_task(name, declaration, dates_matter=dates_matter)
    if declaration or dates_matter:
        return with_inputs(
            task_named(name), declaration or Declaration(), dates_matter=dates_matter
        )
    return task_named(name)


@cache
def registry() -> tuple[type[Variant], ...]:
    """Every built-in class that a recipe, a message or a saved model may name."""
    task_kinds = [kind for task in installed().values() for kind in (task.rules, *task.kinds)]
    return build_registry([*KINDS, *MESSAGES, *STUDIES, *DECLARED_KINDS, *task_kinds])
