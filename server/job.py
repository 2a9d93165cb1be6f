"""A job: which tasks to train, evaluate or describe, how, with whom, and under what privacy."""

import secrets
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from corneafed.common.errors import InputError
from corneafed.common.job_details import JobDetails
from corneafed.common.spec import Spec
from corneafed.common.text import quote, suggestion
from corneafed.common.validation import validate
from corneafed.common.yaml_file import read_yaml
from corneafed.data.cases import Target
from corneafed.data.exports.settings import TypedPath
from corneafed.evaluation.baseline_table import AGE, SEX
from corneafed.federation.dp.accounting import Budget
from corneafed.studies.evaluation import evaluation_study
from corneafed.studies.protocol import DescriptionStudy, Recipe, Study, TrainingStudy
from corneafed.studies.recipes import DEFAULT, load_recipe
from corneafed.studies.registry import task_named
from corneafed.studies.saved_model import model_folder
from corneafed.tasks.base import Task

_KEYS = {
    "train": ("recipe", "classes", "rules", "sensitivity", "sites"),
    "evaluate": ("model", "sites"),
    "describe": ("classes", "rules", "sites"),
}


class _Entry(Spec):
    recipe: str = DEFAULT
    classes: dict[str, dict[str, str]] | None = None  # by target; its keys are the targets trained
    sites: tuple[str, ...] | None = None
    rules: dict[str, Any] = {}
    sensitivity: float | None = Field(None, gt=0, lt=1)
    model: TypedPath | None = None


class _JobFile(JobDetails):
    kind: Literal["train", "evaluate", "describe"] = "train"
    privacy: Budget | None  # of the whole job
    tasks: dict[str, _Entry | None] = Field(min_length=1)

    @field_validator("privacy", mode="before")
    @classmethod
    def _expand_shorthand(cls, given: Any) -> Any:
        if given is None:
            raise ValueError("must be an ε, such as 3, or none")
        if isinstance(given, dict):
            return given
        return None if str(given).lower() == "none" else {"epsilon": given}


@dataclass(frozen=True)
class JobEntry:
    """One task of a job: its study, and the sites that are to run it."""

    study: Study
    sites: tuple[str, ...] | None  # None for every site that offers the task
    model: Path | None = None  # the folder of the model to evaluate


@dataclass(frozen=True)
class Job:
    """A parsed job file, with one entry for each task."""

    entries: tuple[JobEntry, ...]
    synthetic: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(8))  # a resumed job keeps its id

    @property
    def exact(self) -> bool:
        return any(entry.study.privacy is None for entry in self.entries)


def load_job(path: Path, *, seed: int = 0) -> Job:
    return parse_job(read_yaml(path), source=str(path), beside=path.parent, seed=seed)


def parse_job(data: object, *, source: str, beside: Path, seed: int) -> Job:
    """Validate a job file's data. Errors name `source`, and relative paths start at `beside`."""
    file, entries = validate(_JobFile, data, source), []
    privacy = file.privacy and _divided_budget(file.privacy, len(file.tasks), source)
    for name, given in file.tasks.items():
        task, entry, where = task_named(name), given or _Entry(), f"{source}, task {name}"
        if unexpected := sorted(entry.model_fields_set - set(_KEYS[file.kind])):
            raise InputError(
                f"{where}: a job of kind {file.kind} takes no {unexpected[0]}; its tasks take "
                f"{', '.join(_KEYS[file.kind])}."
            )
        if file.kind == "evaluate":
            entries.append(_evaluation(task, entry, privacy, where=where, beside=beside))
            continue
        targets = _targets(task, entry.classes, where) if entry.classes else task.targets
        rules = validate(task.rules, entry.rules, f"{where}, rules")
        common: dict[str, Any] = {"task": name, "targets": targets, "rules": rules}
        common |= {"seed": seed, "privacy": privacy}
        study: Study
        if file.kind == "describe":
            scales = (target.name for target in targets if target.numeric)
            reads = tuple(dict.fromkeys([AGE, SEX, *task.recorded(), *scales]))
            study = DescriptionStudy(**common, reads=reads)
        else:
            study = TrainingStudy(
                **common,
                recipe_name=Path(entry.recipe).name,
                recipe=_recipe(task, entry, privacy, where=where, beside=beside),
                sensitivity=entry.sensitivity,
            )
        entries.append(JobEntry(study, entry.sites))
    details = JobDetails(**{name: getattr(file, name) for name in JobDetails.model_fields})
    update = {"details": details}
    return Job(tuple(replace(e, study=e.study.model_copy(update=update)) for e in entries))


def _recipe(
    task: Task, entry: _Entry, privacy: Budget | None, *, where: str, beside: Path
) -> Recipe:
    recipe = load_recipe(task, entry.recipe, beside=beside)
    if privacy is None:
        return recipe
    if entry.sensitivity:
        raise InputError(f"{where}: a private job chooses no threshold, so remove sensitivity.")
    return recipe.model_copy(update={"learner": recipe.learner.with_dp(privacy)})


def _evaluation(
    task: Task, entry: _Entry, privacy: Budget | None, *, where: str, beside: Path
) -> JobEntry:
    if entry.model is None:
        raise InputError(f"{where}: name the folder of the model to evaluate, as `model`.")
    folder = model_folder(beside / entry.model.expanduser()).absolute()
    study = evaluation_study(folder, privacy=privacy)
    if study.task != task.name:
        raise InputError(f"{where}: the model in {folder} is for {study.task}.")
    return JobEntry(study, entry.sites, folder)


def _divided_budget(budget: Budget, tasks: int, source: str) -> Budget:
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
