"""The page, and the pieces that its script puts into it."""

import time
from collections.abc import Mapping
from importlib.resources import files

from corneafed.data.exports.settings import ExportSettings
from corneafed.data.form import Choice, Field, Files, Number, Switch
from corneafed.evaluation.analyses.operating_point import flag_classes
from corneafed.features.explanation.heat import RAMP, Explanation
from corneafed.inference.exam import MAX_EXAM_BYTES, TOO_LARGE, Exam
from corneafed.inference.exam_result import ExamResult, VoteStatus
from corneafed.inference.pages import templates
from corneafed.studies.registry import task_named
from corneafed.studies.saved_model import Model

_PACKAGE = "corneafed.inference.view"


def form(model: Model, site: ExportSettings) -> str:
    fields = _fields(model)
    kinds = {"uploads": Files, "numbers": Number, "choices": Choice, "switches": Switch}
    return _render(
        "view.html",
        {name: [f for f in fields if isinstance(f, kind)] for name, kind in kinds.items()}
        | {"model": model, "task": task_named(model.task), "site": site, "ramp": RAMP}
        | {"limit": MAX_EXAM_BYTES, "too_large": TOO_LARGE},
    )


def script() -> str:
    return files(_PACKAGE).joinpath("templates", "view.js").read_text("utf-8")


def result(model: Model, exam: Exam, result: ExamResult) -> str:
    numbers = [f for f in _fields(model) if isinstance(f, Number) and f.column in result.numbers]
    return _render(
        "result.html",
        {
            "model": model,
            "task": task_named(model.task),
            "exam": exam,
            "result": result,
            "numbers": numbers,
            "images": _by_picture(result.explanations),
            "untaught": _untaught(model),
            "counted": VoteStatus.COUNTED,
            "flag_classes": flag_classes,
            "percent": _percent,
            "now": time.strftime("%Y-%m-%d %H:%M"),
        },
    )


def problem(message: str) -> str:
    return _render("problem.html", {"lines": message.splitlines()})


def _fields(model: Model) -> list[Field]:
    """Without the numbers that no member of this model reads."""
    task = task_named(model.task)
    unread = set(task.inputs) - {name for each in model.members.values() for name in each.inputs()}
    return [field for field in task.form if isinstance(field, Files) or field.column not in unread]


def _untaught(model: Model) -> dict[str, dict[str, str]]:
    """By target, the task's usual classes that were left out of this model, with definitions."""
    usual, found = {each.name: each.classes for each in task_named(model.task).targets}, {}
    for target in model.targets:
        taught, classes = (
            {n for name in target.classes for n in name.split("+")},
            usual[target.name],
        )
        if taught < classes.keys():
            found[target.name] = {
                name: text for name, text in classes.items() if name not in taught
            }
    return found


def _by_picture(by_member: Mapping[str, list[Explanation]]) -> dict[str, dict[str, Explanation]]:
    """By picture and member."""
    found: dict[str, dict[str, Explanation]] = {}
    for member, explanations in by_member.items():
        for each in explanations:
            found.setdefault(each.picture, {}).setdefault(member, each)
    return found


def _percent(share: float) -> str:
    """No model is certain, so rounding must not make it look so."""
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{share:.0%}"


def _render(name: str, values: Mapping[str, object]) -> str:
    return templates(_PACKAGE).get_template(name).render(values)
