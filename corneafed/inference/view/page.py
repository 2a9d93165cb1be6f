"""The HTML of the view page, and of the fragments that its script inserts."""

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
    """Render the whole page, with an empty form."""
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
    """Render the fragment that shows one exam's result."""
    numbers = [f for f in _fields(model) if isinstance(f, Number) and f.column in result.numbers]
    return _render(
        "result.html",
        {
            "model": model,
            "task": task_named(model.task),
            "exam": exam,
            "result": result,
            "numbers": numbers,
            "images": _by_image(result.explanations),
            "missing_classes": _missing_classes(model),
            "counted": VoteStatus.COUNTED,
            "flag_classes": flag_classes,
            "percent": _percent,
            "amount": _amount,
            "now": time.strftime("%Y-%m-%d %H:%M"),
        },
    )


def problem(message: str) -> str:
    """Render the fragment that shows an error."""
    return _render("problem.html", {"lines": message.splitlines()})


def _fields(model: Model) -> list[Field]:
    """Return the task's form fields, without the numbers that no member reads."""
    task = task_named(model.task)
    unread = set(task.inputs) - set(model.inputs())
    return [field for field in task.form if isinstance(field, Files) or field.column not in unread]


def _missing_classes(model: Model) -> dict[str, dict[str, str]]:
    """Return the task's default classes that the model lacks, with definitions, by target."""
    defaults = {target.name: target.classes for target in task_named(model.task).targets}
    missing = {}
    for target in model.targets:
        trained = {part for name in target.classes for part in name.split("+")}
        classes = defaults[target.name]
        if trained < classes.keys():
            missing[target.name] = {name: classes[name] for name in classes if name not in trained}
    return missing


def _by_image(by_member: Mapping[str, list[Explanation]]) -> dict[str, dict[str, Explanation]]:
    """Regroup explanations by input image, and then by member."""
    grouped: dict[str, dict[str, Explanation]] = {}
    for member, explanations in by_member.items():
        for explanation in explanations:
            grouped.setdefault(explanation.image, {}).setdefault(member, explanation)
    return grouped


def _percent(share: float) -> str:
    """No model is certain, so rounding must not make it look so."""
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{share:.0%}"


def _amount(value: float, unit: str) -> str:
    """To the precision that a device prints."""
    return f"{value:z.{ {'µm': 0, 'years': 0, 'D': 1}.get(unit, 2) }f}"


def _render(name: str, values: Mapping[str, object]) -> str:
    return templates(_PACKAGE).get_template(name).render(values)
