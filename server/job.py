"""A job: which tasks to train, how, with whom, and under what privacy."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from core.errors import InputError
from core.federation.budget import Budget
from core.federation.cases import Target
from core.spec import Spec
from tasks.catalogue import task_named
from tasks.exports.text import quote, suggestion
from tasks.recipes import DEFAULT, load_recipe
from tasks.study import Study
from tasks.task import Task
from tasks.yaml_file import read_yaml, validate


class _Entry(Spec):
    recipe: str = DEFAULT
    classes: dict[str, dict[str, str]] | None = None  # by target; its keys are the targets trained
    sites: tuple[str, ...] | None = None
    rules: dict[str, Any] = {}
    sensitivity: float | None = Field(None, gt=0, lt=1)


class _JobFile(Spec):
    privacy: Budget | None  # of the whole job
    tasks: dict[str, _Entry | None] = Field(min_length=1)

    @field_validator("privacy", mode="before")
    @classmethod
    def _stated_in_short(cls, given: Any) -> Any:
        if given is None:
            raise ValueError("must be an ε, such as 3, or none")
        if isinstance(given, dict):
            return given
        return None if str(given).lower() == "none" else {"epsilon": given}


@dataclass(frozen=True)
class Assignment:
    study: Study
    sites: tuple[str, ...] | None  # None for every site that offers the task


@dataclass(frozen=True)
class Job:
    assignments: tuple[Assignment, ...]
    synthetic: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(8))  # the same again to resume it


def load_job(path: Path, *, seed: int = 0) -> Job:
    return parse_job(read_yaml(path), source=str(path), beside=path.parent, seed=seed)


def parse_job(data: object, *, source: str, beside: Path, seed: int) -> Job:
    file, assignments = validate(_JobFile, data, source), []
    privacy = file.privacy and _part(file.privacy, len(file.tasks), source)
    for name, given in file.tasks.items():
        task, entry, where = task_named(name), given or _Entry(), f"{source}, task {name}"
        recipe = load_recipe(task, entry.recipe, beside=beside)
        if privacy and entry.sensitivity:
            raise InputError(f"{where}: a private job chooses no threshold, so remove sensitivity.")
        if privacy:
            recipe = recipe.model_copy(update={"learner": recipe.learner.private(privacy)})
        study = Study(
            task=name,
            targets=_targets(task, entry.classes, where) if entry.classes else task.targets,
            rules=validate(task.rules, entry.rules, f"{where}, rules"),
            recipe_name=Path(entry.recipe).name,
            recipe=recipe,
            seed=seed,
            privacy=privacy,
            sensitivity=entry.sensitivity,
        )
        assignments.append(Assignment(study, entry.sites))
    return Job(tuple(assignments))


def _part(budget: Budget, tasks: int, source: str) -> Budget:
    """One patient may be in every task, so the tasks divide the job's budget evenly."""
    part = {name: whole / tasks for name, whole in budget}
    return validate(Budget, part, f"{source}, with its privacy divided among {tasks} tasks,")


def _targets(task: Task, classes: dict[str, dict[str, str]], where: str) -> tuple[Target, ...]:
    usual = {target.name: target for target in task.targets}
    for name in classes:
        if name not in usual:
            raise InputError(
                f"{where}: {quote(name)} is not a target; it has {', '.join(usual)}"
                f"{suggestion(name, list(usual))}"
            )
    return tuple(
        validate(Target, dict(usual[name]) | {"classes": defined}, f"{where}, target {name}")
        for name, defined in classes.items()
    )
