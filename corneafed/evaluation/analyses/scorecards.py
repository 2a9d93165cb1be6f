"""The two figures by which groups of patients are compared."""

from collections.abc import Mapping
from typing import TypeVar

from corneafed.data.cases import Target
from corneafed.evaluation.classification import EvalSlice, evaluate_slices, max_bins
from corneafed.evaluation.ensemble import Scorer
from corneafed.evaluation.regression import measure_errors
from corneafed.evaluation.results import Errors, Performance, Scorecard
from corneafed.federation.query import Aggregator

K = TypeVar("K")


def figure_names(target: Target) -> tuple[str, str]:
    """The names of the two figures in this target's `Scorecard`."""
    return ("MAE", "RMSE") if target.numeric else ("balanced accuracy", "AUC")


def scorecard(performance: Performance | Errors) -> Scorecard:
    if isinstance(performance, Errors):
        return Scorecard(patients=performance.patients, figures=(performance.mae, performance.rmse))
    return Scorecard(
        patients=performance.patients, figures=(performance.balanced_accuracy, performance.auc)
    )


def scorecards(
    aggregator: Aggregator, scorers: Mapping[K, tuple[Target, Scorer]]
) -> dict[K, Scorecard]:
    """Evaluate each scorer on its target, and return its scorecard under the same key."""
    slices = {
        key: EvalSlice(
            target=target.name,
            scorer=scorer,
            classes=tuple(target.classes),
            bins=max_bins(scorer),
        )
        for key, (target, scorer) in scorers.items()
        if not target.numeric
    }
    results: dict[K, Performance | Errors] = {**evaluate_slices(aggregator, slices)}
    for numeric in {
        target.name: target for target, _ in scorers.values() if target.numeric
    }.values():
        results |= measure_errors(
            aggregator, numeric, {k: s for k, (t, s) in scorers.items() if t == numeric}
        )
    return {key: scorecard(each) for key, each in results.items()}
