"""The installed tasks, and the registry of classes that can be deserialised."""

import importlib
from functools import cache
from pathlib import Path
from typing import Protocol

from corneafed import tasks
from corneafed.common.errors import InputError
from corneafed.common.spec import Variant, build_registry
from corneafed.common.text import quote, suggestion
from corneafed.learners.registry import KINDS
from corneafed.studies.protocol import MESSAGES, STUDIES
from corneafed.tasks.base import Task

FOLDER = Path(tasks.__file__).parent


@cache
def installed() -> dict[str, Task]:
    """Return the tasks by name. Each folder of `corneafed.tasks` with a `task.py` is one."""
    names = sorted(file.parent.name for file in FOLDER.glob("*/task.py"))
    return {name: importlib.import_module(f"corneafed.tasks.{name}.task").TASK for name in names}


def task_named(name: str) -> Task:
    """Return the task, or raise `InputError` with the names of those installed."""
    if name not in installed():
        raise InputError(
            f"There is no task {quote(name)}; the tasks are {', '.join(installed())}"
            f"{suggestion(name, list(installed()))}"
        )
    return installed()[name]


class OfTask(Protocol):
    """A study or a model."""

    @property
    def task(self) -> str: ...


def task_of(owner: OfTask) -> Task:
    """Return the task that a study or a model is of."""
    return task_named(owner.task)


@cache
def registry() -> tuple[type[Variant], ...]:
    """Every class that a recipe, a message or a saved model may name."""
    task_kinds = [kind for task in installed().values() for kind in (task.rules, *task.kinds)]
    return build_registry([*KINDS, *MESSAGES, *STUDIES, *task_kinds])
