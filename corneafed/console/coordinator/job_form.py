"""Turns the values of the job form into the content of a job file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from starlette.datastructures import ImmutableMultiDict

from corneafed.common.errors import InputError
from corneafed.common.job_details import JobDetails
from corneafed.common.stored import Stored
from corneafed.common.text import quote
from corneafed.console.folder import ConsoleFolder
from corneafed.data.cases import Target
from corneafed.studies.registry import installed

Values = ImmutableMultiDict[str, str]

OWN = "own"  # in the form's names, the task that the job declares
INPUT_ROWS = 6


class _SavedForm(Stored):
    values: tuple[tuple[str, str], ...]


def save_form(folder: ConsoleFolder, job: str, values: Values) -> None:
    _SavedForm(values=tuple(values.multi_items())).save(_file(folder, job))


def saved_form(folder: ConsoleFolder, job: str) -> Values | None:
    """Return the form that the job with this id was written in, if it was."""
    file = _file(folder, job)
    return ImmutableMultiDict(_SavedForm.load(file).values) if file.exists() else None


def job_id(text: str) -> str:
    """Return an id that came back from a page, since it will name files."""
    if not re.fullmatch("[0-9a-f]{16}", text):
        raise InputError(f"{quote(text)} is not the id of a job.")
    return text


def class_lines(target: Target) -> str:
    return "\n".join(f"{name}: {definition}" for name, definition in target.classes.items())


def job_content(values: Values, models: Mapping[str, tuple[str, Path]]) -> dict[str, Any]:
    """Return what `parse_job` takes. `models` gives the task and folder of each that is offered."""
    form = {name: value.strip() for name, value in values.items() if value.strip()}
    kind = form.get("kind", "train")
    shared = _filled(include=_include(form))
    if not form.get("every_site"):
        if not (sites := values.getlist("site")):
            raise InputError("Tick the hospitals that are to take part.")
        shared["sites"] = sites
    if kind == "evaluate":
        if form.get("model") not in models:
            raise InputError("Choose the model to test.")
        task, folder = models[form["model"]]
        tasks = {task: {"model": str(folder)}}
    else:
        tasks = dict(_task(form, name, trains=kind == "train") for name in values.getlist("task"))
    if not tasks:
        raise InputError("Tick at least one task.")
    return {
        **_filled(**{name: form.get(name) for name in JobDetails.model_fields}),
        "kind": kind,
        "privacy": "none"
        if form.get("privacy") == "none"
        else _number(form.get("epsilon", ""), "ε"),
        "tasks": {name: entry | shared for name, entry in tasks.items()},
    }


def _task(form: Mapping[str, str], name: str, *, trains: bool) -> tuple[str, dict[str, Any]]:
    own = {k.partition(".")[2]: v for k, v in form.items() if k.startswith(f"{name}.")}
    entry = _filled(inputs=_inputs(own))
    if trains:
        sensitivity = own.get("sensitivity") and _number(own["sensitivity"], "The sensitivity")
        entry |= _filled(recipe=own.get("recipe"), sensitivity=sensitivity)
    if name in installed():
        targets = installed()[name].targets
        classes = {each.name: _classes(own.get(f"classes.{each.name}", "")) for each in targets}
        changed = any(list(classes[t.name].items()) != list(t.classes.items()) for t in targets)
        if changed and not any(classes.values()):
            raise InputError(f"{installed()[name].title} needs the classes of some target.")
        return name, entry | _filled(classes=changed and _filled(**classes))
    if "name" not in own or "target" not in own:
        raise InputError("Give the study's own task a name, and say what it predicts.")
    target, lines = own["target"].lower(), own.get("classes", "")
    entry |= _filled(title=own.get("title"))
    if scale := own.get("scale"):
        if lines:
            raise InputError(f"Give {quote(target)} classes or a range, not both.")
        entry["numbers"] = {target: _filled(unit=own.get("unit"), range=_range(scale))}
    else:
        entry["classes"] = {target: _classes(lines)}
    return own["name"].lower(), entry


def _inputs(own: Mapping[str, str]) -> dict[str, Any]:
    inputs: dict[str, Any] = {}
    for row in range(INPUT_ROWS):
        name, kind, allowed, unit = (
            own.get(f"input.{row}.{part}", "") for part in ("name", "type", "allowed", "unit")
        )
        if not name:
            continue
        if name.lower() in inputs:
            raise InputError(f"Two inputs are named {quote(name)}.")
        inputs[name.lower()] = described = {"type": kind}
        if kind == "number":
            described |= _filled(range=allowed and _range(allowed), unit=unit)
        elif kind == "category":
            described |= _filled(values=[e.strip() for e in allowed.split(",") if e.strip()])
    return inputs


def _include(form: Mapping[str, str]) -> dict[str, Any]:
    ends = {name: [form.get(f"{name}_from"), form.get(f"{name}_to")] for name in ("age", "date")}
    ranges = {name: pair for name, pair in ends.items() if any(pair)}
    return _filled(**ranges, sex=form.get("sex"), eyes=form.get("one_eye") and "one")


def _classes(lines: str) -> dict[str, str]:
    classes: dict[str, str] = {}
    for line in filter(str.strip, lines.splitlines()):
        name, _, definition = map(str.strip, line.partition(":"))
        if not (name and definition):
            raise InputError(f"Write {quote(line)} as a class's name, a colon, and its definition.")
        if name in classes:
            raise InputError(f"Two classes are named {quote(name)}.")
        classes[name] = definition
    return classes


def _range(text: str) -> list[str]:
    if len(ends := text.split(" to ")) != 2:
        raise InputError(f"Write a number's range like “0 to 12”, not {quote(text)}.")
    return [_number(each, "Each end of a range") for each in ends]


def _number(text: str, what: str) -> str:
    """Accept a decimal comma, unless it could just as well mark thousands."""
    if not re.fullmatch(r"-?(\d+(\.\d+|,\d\d?)?|0,\d+|\.\d+)", text := text.strip()):
        raise InputError(f"{what} should be a number, such as 3 or 0.95, not {quote(text)}.")
    return text.replace(",", ".")


def _filled(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


def _file(folder: ConsoleFolder, job: str) -> Path:
    return folder.own / "forms" / f"{job_id(job)}.json"
