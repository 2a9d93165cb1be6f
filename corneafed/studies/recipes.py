"""Finding and checking a recipe: one that a task ships, or a user's file."""

from itertools import pairwise
from pathlib import Path
from typing import Any

from corneafed.common.errors import InputError
from corneafed.common.spec import rewrite, within
from corneafed.common.text import quote, suggestion
from corneafed.common.validation import validate
from corneafed.common.yaml_file import read_yaml
from corneafed.features.backbone import Backbone
from corneafed.learners.gradient.server import server_optimiser
from corneafed.learners.gradient.settings import Training
from corneafed.studies.added_members import (
    LEARNERS,
    declared_recipe,
    with_added_members,
    with_categories_expanded,
    with_scales,
)
from corneafed.studies.protocol import Recipe
from corneafed.studies.registry import registry
from corneafed.tasks.base import Task
from corneafed.tasks.declared.declaration import Declaration

DEFAULT = "fast"
INLINE = "inline"  # the name of a recipe that is written out in its job


def load_recipe(
    task: Task,
    given: str | dict[str, Any],
    *,
    beside: Path = Path(),
    declaration: Declaration | None = None,
) -> Recipe:
    """Load one of the task's recipes by name, a recipe file relative to `beside`, or its data.

    `fast` and `finetune` take up the inputs of the job's `declaration`. Raises `InputError` if the
    recipe names an input, target or class that the task lacks.
    """
    name = given if isinstance(given, str) else INLINE
    if declaration and declaration.targets and name in LEARNERS:
        return declared_recipe(name, task, declaration)
    data: object = given
    path: Path | str = f"The recipe of {task.name}"
    if isinstance(given, str):
        path = _file(task, name, beside)
        data, beside = read_yaml(path), path.parent
    recipe = validate(Recipe, with_categories_expanded(data, task), str(path), registry())
    if declaration and name in LEARNERS:
        recipe = with_added_members(recipe, task, declaration)
    elif declaration:
        recipe = with_scales(recipe, task, declaration)
    for each in recipe.learner.inputs():
        if each not in task.inputs:
            raise InputError(
                f"{path}: {task.name} has no input {quote(each)}; it has "
                f"{', '.join(task.inputs)}{suggestion(each, task.inputs)}. The job can add "
                "one under `inputs`."
            )
    for training in within(recipe):
        if isinstance(training, Training):
            server_optimiser(training)  # raises now what the first round would
    neighbours = [(t.name, pair) for t in task.targets for pair in pairwise(t.classes)]
    for target, pair in recipe.merge.items():
        if (target, pair) not in neighbours:
            raise InputError(
                f"{path}: merge needs a target of {task.name} and two of its neighbouring classes, "
                f"in order, not {quote(target)} with {quote(pair[0])} and {quote(pair[1])}."
            )
    classes = [(t.name, each) for t in task.targets if not t.numeric for each in t.classes]
    for target, unwanted in recipe.leave_out.items():
        for each in unwanted:
            if (target, each) not in classes:
                raise InputError(
                    f"{path}: leave_out needs a target of {task.name} and some of its classes, "
                    f"not {quote(target)} with {quote(each)}."
                )
    return rewrite(recipe, Backbone, lambda each: each.beside(beside))


def _file(task: Task, name: str, beside: Path) -> Path:
    shipped = task.recipes()
    if not (path := shipped.get(name, beside / name)).is_file():
        own = list(shipped or LEARNERS)
        raise InputError(
            f"The recipe {quote(name)} is neither a file nor one of {task.name}'s own: "
            f"{', '.join(own)}{suggestion(name, own)}"
        )
    return path
