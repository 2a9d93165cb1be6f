"""A job: which tasks to train, how, with whom, and under what privacy."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from core.errors import InputError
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


class _JobFile(Spec):
    privacy: Literal["none"]
    tasks: dict[str, _Entry | None] = Field(min_length=1)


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
    assignments = []
    for name, given in validate(_JobFile, data, source).tasks.items():
        task, entry, where = task_named(name), given or _Entry(), f"{source}, task {name}"
        study = Study(
            task=name,
            targets=_targets(task, entry.classes, where) if entry.classes else task.targets,
            rules=validate(task.rules, entry.rules, f"{where}, rules"),
            recipe_name=Path(entry.recipe).name,
            recipe=load_recipe(task, entry.recipe, beside=beside),
            seed=seed,
        )
        assignments.append(Assignment(study, entry.sites))
    return Job(tuple(assignments))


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
