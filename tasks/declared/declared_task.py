"""A task as a job's declaration makes it: a built-in one with more inputs, or the job's own."""

import re
from collections.abc import Collection
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import PureWindowsPath

from corneafed.common.errors import InputError
from corneafed.common.text import quote
from corneafed.data.exports.header import header_key
from corneafed.evaluation.appearance import SumAppearance
from corneafed.learners.dp_linear.declared import AnyPicture, DeclaredColumns, Projected
from corneafed.tasks.base import Task
from corneafed.tasks.declared.declaration import Declaration

DECLARED_KINDS = (AnyPicture, DeclaredColumns, Projected, SumAppearance)

_CAUTION = "A job defined this task. Its figures hold only for patients like those of that job."
_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
_FOLDERS = ("model", "figures", "tables")  # of a run, where a task may have a folder too


class DeclaredTask(Task):
    """A task that exists only as a declaration. It has no inputs until it is `extended`."""

    def __init__(self, name: str, declaration: Declaration) -> None:
        self.name = name
        self.title = declaration.title or name.replace("_", " ").capitalize()
        self.caution = declaration.caution or _CAUTION
        self.targets = declaration.targets


def declared_task(name: str, declaration: Declaration, *, dates_matter: bool = False) -> Task:
    """Return the job's own task. Raises `InputError` unless the declaration is a whole one."""
    if not (declaration.inputs and declaration.targets):
        raise InputError(f"The task {name} needs `inputs`, and `classes` or `numbers` to predict.")
    added = replace(declaration.added(), dates_matter=dates_matter)
    return DeclaredTask(name, declaration).extended(added)


def with_inputs(task: Task, declaration: Declaration, *, dates_matter: bool = False) -> Task:
    """Return a built-in task with the declared inputs. Raises `InputError` if they clash."""
    if declaration != Declaration(inputs=declaration.inputs):
        raise InputError(f"{task.name} is built in, so a job can only add `inputs` to it.")
    own = (*task.inputs, *task.recorded(), *(each.name for each in task.targets))
    for name in declaration.inputs:
        if header_key(name) in map(header_key, own):
            raise InputError(f"{task.name} already has {name}, so a job cannot define it.")
    return task.extended(replace(declaration.added(), dates_matter=dates_matter))


def check_task_name(name: str, built_in: Collection[str]) -> None:
    """Raise `InputError` if `name` cannot be a declared task's, or is a built-in one mistyped."""
    if meant := next((each for each in built_in if _is_slip(name, each)), None):
        raise InputError(
            f"There is no task {quote(name)} (did you mean '{meant}'?). A task that a job declares "
            f"needs a name that is less like it, such as {meant}_2."
        )
    if not _NAME.fullmatch(name) or name in _FOLDERS or PureWindowsPath(name).is_reserved():
        raise InputError(
            f"{quote(name)} cannot be a task's name. One starts with a letter, has up to 40 small "
            f"letters, digits, _ and -, and is not {', '.join(_FOLDERS)} or a device of Windows."
        )


def _is_slip(name: str, meant: str) -> bool:
    """Whether it differs by one letter, or by two in a long name. Digits and _ are no slip."""
    name = name[:50].lower()
    shared = sum(block.size for block in SequenceMatcher(None, name, meant).get_matching_blocks())
    unshared = len(name) + len(meant) - 2 * shared
    return name.isalpha() and unshared <= (4 if len(meant) > 8 else 2)
