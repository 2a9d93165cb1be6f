"""A job: which tasks to train, evaluate or describe, how, with whom, and under what privacy."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from corneafed.common.errors import InputError
from corneafed.common.job_details import JobDetails
from corneafed.common.plain_text import Line, Paragraph
from corneafed.common.plugin_loading import require
from corneafed.common.spec import Spec
from corneafed.common.text import quote, suggestion
from corneafed.common.validation import validate
from corneafed.common.yaml_file import read_yaml
from corneafed.data.cases import Target
from corneafed.data.exports.settings import TypedPath
from corneafed.evaluation.baseline_table import AGE, SEX
from corneafed.federation.dp.accounting import Budget
from corneafed.server.job_include import parse_include
from corneafed.studies.evaluation import evaluation_study
from corneafed.studies.plugin_use import plugins_in
from corneafed.studies.protocol import DescriptionStudy, Study, TrainingStudy
from corneafed.studies.recipes import DEFAULT, INLINE, load_recipe
from corneafed.studies.registry import is_written, settings_of, task_from, task_named, task_of
from corneafed.studies.saved_model import model_folder
from corneafed.tasks.base import Task
from corneafed.tasks.declared.declaration import Declaration, Keys, defined

MOST_TASKS = 16

_KEYS = {
    "train": ("recipe", *Declaration.model_fields, "include", "rules", "sensitivity", "sites"),
    "evaluate": ("model", "include", "sites"),
    "describe": (*Declaration.model_fields, "include", "rules", "sites"),
}
_Classes = Annotated[dict[Line, Paragraph | Literal[""] | None], Keys]


class _Entry(Spec):
    recipe: str | dict[str, Any] = DEFAULT
    classes: dict[str, _Classes] | None = None  # by target; its keys are the targets trained
    # With `classes`, these are the task's `Declaration`, which validates them.
    title: Any = None
    caution: Any = None
    inputs: Any = None
    numbers: Any = None
    include: dict[str, Any] = {}
    sites: tuple[str, ...] | None = None
    rules: dict[str, Any] = {}
    sensitivity: float | None = Field(None, gt=0, lt=1)
    model: TypedPath | None = None


class _JobFile(JobDetails):
    kind: Literal["train", "evaluate", "describe"] = "train"
    privacy: Budget | None  # of the whole job
    tasks: dict[str, _Entry | None] = Field(min_length=1, max_length=MOST_TASKS)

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
    def title(self) -> str:
        return self.entries[0].study.details.title or ""

    @property
    def exact(self) -> bool:
        return any(entry.study.privacy is None for entry in self.entries)


def load_job(path: Path, *, seed: int = 0) -> Job:
    return parse_job(read_yaml(path), source=str(path), beside=path.parent, seed=seed)


def parse_job(data: object, *, source: str, beside: Path, seed: int) -> Job:
    """Validate a job file's data. Errors name `source`, and relative paths start at `beside`."""
    file, entries = validate(_JobFile, data, source), []
    privacy = file.privacy and _divided_budget(file.privacy, len(file.tasks), source)
    details = JobDetails(**{name: getattr(file, name) for name in JobDetails.model_fields})
    for name, given in file.tasks.items():
        entry, where = given or _Entry(), f"{source}, task {quote(name)[1:-1]}"
        if unexpected := sorted(entry.model_fields_set - set(_KEYS[file.kind])):
            raise InputError(
                f"{where}: a job of kind {file.kind} takes no {unexpected[0]}; its tasks take "
                f"{', '.join(_KEYS[file.kind])}."
            )
        study: Study
        if file.kind == "evaluate":
            study, model = _evaluation(name, entry, privacy, where=where, beside=beside)
        else:
            study = _study(file.kind, name, entry, privacy, where=where, beside=beside, seed=seed)
            model = None
        include = parse_include(entry.include, task_of(study), where)
        plugins = study.plugins or plugins_in(study, name) or None
        require(plugins or {}, private=privacy is not None)
        study = study.model_copy(
            update={"details": details, "include": include, "plugins": plugins}
        )
        entries.append(JobEntry(study, entry.sites, model))
    return Job(tuple(entries))


def _study(
    kind: str,
    name: str,
    entry: _Entry,
    privacy: Budget | None,
    *,
    where: str,
    beside: Path,
    seed: int,
) -> Study:
    declaration = _declaration(name, entry, where)
    task = task_from(name, declaration)
    redefined = entry.classes and is_written(name)
    common: dict[str, Any] = {
        "task": name,
        "declaration": declaration,
        "targets": _targets(task, entry.classes or {}, where) if redefined else task.targets,
        "rules": validate(task.rules, entry.rules, f"{where}, rules"),
        "seed": seed,
        "privacy": privacy,
    }
    if kind == "describe":
        scales = (target.name for target in common["targets"] if target.numeric)
        reads = tuple(dict.fromkeys([AGE, SEX, *task.recorded(), *scales]))
        return DescriptionStudy(**common, reads=reads)
    recipe = load_recipe(task, entry.recipe, beside=beside, declaration=declaration)
    recipe_name = Path(entry.recipe).name if isinstance(entry.recipe, str) else INLINE
    read = task.given(recipe.learner.inputs())
    if unread := [n for n in task.added.inputs if n not in read and n not in entry.include]:
        raise InputError(
            f"{where}: the recipe {quote(recipe_name)} does not read {', '.join(unread)}, and "
            "sites give no column for nothing. Remove it from `inputs`, name it in a recipe file, "
            "or use fast or finetune."
        )
    if privacy:
        if entry.sensitivity:
            raise InputError(f"{where}: a private job chooses no threshold, so remove sensitivity.")
        recipe = recipe.model_copy(update={"learner": recipe.learner.with_dp(privacy)})
    return TrainingStudy(
        **common, recipe_name=recipe_name, recipe=recipe, sensitivity=entry.sensitivity
    )


def _declaration(name: str, entry: _Entry, where: str) -> Declaration | None:
    given = entry.model_dump(include=set(Declaration.model_fields), exclude_defaults=True)
    if not is_written(name):
        return validate(Declaration, given, where) if given else None
    given.pop("classes", None)  # which redefine the task's own targets
    declaration, own = validate(Declaration, given, where), task_named(name).inputs
    inputs = {n: each for n, each in declaration.inputs.items() if each or n not in own}
    declaration = declaration.model_copy(update={"inputs": inputs})
    return None if declaration == Declaration() else declaration


def _evaluation(
    name: str, entry: _Entry, privacy: Budget | None, *, where: str, beside: Path
) -> tuple[Study, Path]:
    settings_of(name)
    if entry.model is None:
        raise InputError(f"{where}: name the folder of the model to evaluate, as `model`.")
    folder = model_folder(beside / entry.model.expanduser()).absolute()
    study = evaluation_study(folder, privacy=privacy)
    if study.task != name:
        raise InputError(f"{where}: the model in {folder} is for {study.task}.")
    return study, folder


def _divided_budget(budget: Budget, tasks: int, source: str) -> Budget:
    """One patient may be in every task, so the tasks divide the job's budget evenly."""
    part = {name: whole / tasks for name, whole in budget}
    return validate(Budget, part, f"{source}, with its privacy divided among {tasks} tasks,")


def _targets(task: Task, classes: dict[str, _Classes], where: str) -> tuple[Target, ...]:
    usual = {target.name: target for target in task.targets}
    for name in classes:
        if name not in usual:
            raise InputError(
                f"{where}: {quote(name)} is not a target; it has {', '.join(usual)}"
                f"{suggestion(name, list(usual))}"
            )
    return tuple(
        validate(Target, dict(usual[name]) | {"classes": defined(own)}, f"{where}, target {name}")
        for name, own in classes.items()
    )
