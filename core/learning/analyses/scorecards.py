"""The two figures by which groups of patients are compared."""

from collections.abc import Mapping
from typing import TypeVar

from core.federation.cases import Target
from core.federation.query import Ask
from core.learning.classification import View, finest, perform
from core.learning.ensemble import Scorer
from core.learning.regression import measure_errors
from core.learning.results import Errors, Performance, Scorecard

K = TypeVar("K")


def figure_names(target: Target) -> tuple[str, str]:
    return ("MAE", "RMSE") if target.numeric else ("balanced accuracy", "AUC")


def scorecard(found: Performance | Errors) -> Scorecard:
    if isinstance(found, Errors):
        return Scorecard(patients=found.patients, figures=(found.mae, found.rmse))
    return Scorecard(patients=found.patients, figures=(found.balanced_accuracy, found.auc))


def scorecards(ask: Ask, scorers: Mapping[K, tuple[Target, Scorer]]) -> dict[K, Scorecard]:
    views = {
        key: View(
            target=target.name,
            scorer=scorer,
            classes=tuple(target.classes),
            bins=finest(scorer),
        )
        for key, (target, scorer) in scorers.items()
        if not target.numeric
    }
    found: dict[K, Performance | Errors] = {**perform(ask, views)}
    for scale in {target.name: target for target, _ in scorers.values() if target.numeric}.values():
        found |= measure_errors(ask, scale, {k: s for k, (t, s) in scorers.items() if t == scale})
    return {key: scorecard(each) for key, each in found.items()}
