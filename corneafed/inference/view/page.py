"""The HTML of the view page, and of the fragments that its script inserts."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Self

from corneafed.data.cases import Target
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.form import EYE, Choice, Field, Files, Number, Switch, Text, with_identity
from corneafed.evaluation.analyses.operating_point import flag_classes
from corneafed.features.explanation.heat import RAMP, Explanation
from corneafed.inference.exam import MAX_EXAM_BYTES, TOO_LARGE, Exam
from corneafed.inference.exam_inputs import ExamInput
from corneafed.inference.exam_result import ExamResult, VoteStatus
from corneafed.inference.pages import templates
from corneafed.inference.view.reasons_table import reason_rows
from corneafed.inference.view.sorting import MOST_FILES
from corneafed.inference.view.wording import for_the_page
from corneafed.studies.model_origin import ModelOrigin
from corneafed.studies.registry import task_of
from corneafed.studies.saved_model import DESCRIPTION, Model, fingerprint

_PACKAGE = "corneafed.inference.view"


@dataclass(frozen=True)
class ModelLabel:
    """What tells one model from another, on screen and on paper."""

    title: str
    date: str  # of its run or, for a model of 0.3.0 or earlier, of its file
    id: str  # likewise

    @classmethod
    def of(cls, model: Model, folder: Path) -> Self:
        saved = time.localtime((folder / DESCRIPTION).stat().st_mtime)
        title, origin = task_of(model).title, ModelOrigin.load(folder)
        if origin.job_id and origin.date:
            return cls(title, origin.date, origin.job_id)
        return cls(title, time.strftime("%Y-%m-%d", saved), fingerprint(folder)[:8])

    def __str__(self) -> str:
        return f"{self.title}, saved {self.date}, id {self.id}"


def form(model: Model, label: ModelLabel, site: ExportSettings) -> str:
    """Render the whole page, with an empty form."""
    fields = _fields(model)
    kinds = {"uploads": Files, "numbers": Number, "choices": Choice, "switches": Switch}
    kinds |= {"texts": Text}
    return _render(
        "view.html",
        {name: [f for f in fields if isinstance(f, kind)] for name, kind in kinds.items()}
        | {"model": model, "task": task_of(model), "site": site, "ramp": RAMP}
        | {"label": label, "limit": MAX_EXAM_BYTES, "too_large": TOO_LARGE, "most": MOST_FILES},
    )


def script() -> str:
    return files(_PACKAGE).joinpath("templates", "view.js").read_text("utf-8")


def result(model: Model, label: ModelLabel, exam: Exam, result: ExamResult) -> str:
    """Render the fragment that shows one exam's result."""
    fields = _fields(model)
    counted = {
        target: [name for name, vote in votes.items() if vote.status is VoteStatus.COUNTED]
        for target, votes in result.votes.items()
    }
    return _render(
        "result.html",
        {
            "model": model,
            "task": task_of(model),
            "label": label,
            "eye": EYE.options.get(result.eye or ""),
            "result": result,
            "uploads": [field for field in fields if isinstance(field, Files)],
            "switches": [f for f in fields if isinstance(f, Switch) and exam.cells.get(f.column)],
            "used": _grouped(result.used),
            "unused": _grouped(result.unused),
            "why": for_the_page(result.withheld or "", fields),
            "warnings": for_the_page("\n".join(result.warnings), fields),
            "reasons": {name: reason_rows(each) for name, each in result.reasons.items()},
            "images": {
                target: _by_image({m: result.explanations.get(m, []) for m in members})
                for target, members in counted.items()
            },
            "missing_classes": _missing_classes(model),
            "counted": VoteStatus.COUNTED,
            "distrusted": VoteStatus.DISTRUSTED,
            "flag_classes": flag_classes,
            "percent": _percent,
            "estimate": _estimate,
            "now": time.strftime("%Y-%m-%d %H:%M"),
        },
    )


def problem(message: str, fields: Sequence[Field]) -> str:
    """Render the fragment that shows an error."""
    return _render("problem.html", {"lines": for_the_page(message, fields)})


def _fields(model: Model) -> list[Field]:
    """Return the task's form fields, without the numbers that no member reads."""
    task = task_of(model)
    unread = set(task.inputs) - set(model.inputs())
    return [f for f in with_identity(task.form) if isinstance(f, Files) or f.column not in unread]


def _missing_classes(model: Model) -> dict[str, dict[str, str]]:
    """Return the task's default classes that the model lacks, with definitions, by target."""
    defaults = {target.name: target.classes for target in task_of(model).targets}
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


def _estimate(target: Target, value: float) -> str:
    """To about a hundredth of the target's range, with at least one decimal."""
    decimals = math.ceil(2 - math.log10(target.edges[-1] - target.edges[0]))
    return f"{value:.{max(decimals, 1)}f}"


def _percent(share: float) -> str:
    """No model is certain, so rounding must not make it look so."""
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{share:.0%}"


def _grouped(inputs: Sequence[ExamInput]) -> dict[tuple[str, str | None], list[str]]:
    """The inputs in words, by their source and cause, so that a screen is named once."""
    grouped: dict[tuple[str, str | None], list[str]] = {}
    for each in inputs:
        grouped.setdefault((each.source, each.cause), []).append(
            f"{each.label} {each.value}".strip()
        )
    return grouped


def _render(name: str, values: Mapping[str, object]) -> str:
    return templates(_PACKAGE).get_template(name).render(values)
