"""The two figures by which groups of patients are compared."""

from collections.abc import Mapping
from typing import TypeVar

from corneafed.data.cases import Target
from corneafed.evaluation.classification import EvalSlice, evaluate_slices, finest
from corneafed.evaluation.ensemble import Scorer
from corneafed.evaluation.regression import measure_errors
from corneafed.evaluation.results import Errors, Performance, Scorecard
from corneafed.federation.query import Aggregator

K = TypeVar("K")


def figure_names(target: Target) -> tuple[str, str]:
    return ("MAE", "RMSE") if target.numeric else ("balanced accuracy", "AUC")


def scorecard(found: Performance | Errors) -> Scorecard:
    if isinstance(found, Errors):
        return Scorecard(patients=found.patients, figures=(found.mae, found.rmse))
    return Scorecard(patients=found.patients, figures=(found.balanced_accuracy, found.auc))


def scorecards(
    aggregator: Aggregator, scorers: Mapping[K, tuple[Target, Scorer]]
) -> dict[K, Scorecard]:
    slices = {
        key: EvalSlice(
            target=target.name,
            scorer=scorer,
            classes=tuple(target.classes),
            bins=finest(scorer),
        )
        for key, (target, scorer) in scorers.items()
        if not target.numeric
    }
    found: dict[K, Performance | Errors] = {**evaluate_slices(aggregator, slices)}
    for scale in {target.name: target for target, _ in scorers.values() if target.numeric}.values():
        found |= measure_errors(
            aggregator, scale, {k: s for k, (t, s) in scorers.items() if t == scale}
        )
    return {key: scorecard(each) for key, each in found.items()}
