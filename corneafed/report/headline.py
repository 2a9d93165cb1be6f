"""The few figures that answer "how good, and how sure", for the report and the terminal."""

from dataclasses import dataclass

from corneafed.evaluation.results import ClassResult, Estimate, NumberResult

NOT_MEASURED = "n/a"


@dataclass(frozen=True)
class Figure:
    """One headline metric. `remark` gives its baseline, or what it refers to."""

    name: str
    estimate: Estimate | None
    remark: str = ""

    @property
    def text(self) -> str:
        if (estimate := self.estimate) is None:
            return NOT_MEASURED
        return f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"


def headline(result: ClassResult | NumberResult) -> list[Figure]:
    """The headline figures of a target's result, the most important first."""
    return _number_figures(result) if isinstance(result, NumberResult) else _class_figures(result)


def _prior_only_remark(estimate: Estimate | None) -> str:
    return f"with no patient data: {Figure('', estimate).text}"


def _number_figures(result: NumberResult) -> list[Figure]:
    errors, decision = result.ensemble.errors, result.ensemble.decision
    prior_only = result.without_patients
    question = f"for {result.target.edges[-2]:g} or more"

    def mean_baseline(error: float | None) -> str:
        return "" if error is None else f"always guessing the mean: {error:.2f}"

    return [
        Figure(
            "MAE",
            errors.mae,
            _prior_only_remark(prior_only.mae) if prior_only else mean_baseline(errors.floor_mae),
        ),
        Figure("R²", errors.r2, mean_baseline(0)),
        Figure("RMSE", errors.rmse, mean_baseline(errors.floor_rmse)),
        Figure("sensitivity", decision.sensitivity, question),
        Figure("specificity", decision.specificity, question),
    ]


def _class_figures(result: ClassResult) -> list[Figure]:
    performance, classes = result.ensemble, len(result.target.classes)
    majority = (
        ""
        if performance.floor is None
        else f"always guessing the commonest class: {performance.floor:.2f}"
    )
    balanced, auc = f"chance: {1 / classes:.2f}", "chance: 0.50"
    if prior_only := result.without_patients:
        balanced, auc = (
            _prior_only_remark(prior_only.balanced_accuracy),
            _prior_only_remark(prior_only.auc),
        )
    return [
        Figure("balanced accuracy", performance.balanced_accuracy, balanced),
        Figure("AUC", performance.auc, auc),
        Figure("accuracy", performance.accuracy, majority),
    ]
