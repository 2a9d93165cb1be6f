"""The few figures that answer "how good, and how sure", for the report and the terminal."""

from dataclasses import dataclass

from corneafed.evaluation.results import ClassResult, Estimate, NumberResult

NOT_MEASURED = "n/a"


@dataclass(frozen=True)
class Figure:
    name: str
    estimate: Estimate | None
    remark: str = ""

    @property
    def text(self) -> str:
        if (it := self.estimate) is None:
            return NOT_MEASURED
        return f"{it.value:.2f} ({it.low:.2f} to {it.high:.2f})"


def headline(result: ClassResult | NumberResult) -> list[Figure]:
    return _of_numbers(result) if isinstance(result, NumberResult) else _of_classes(result)


def _without_patients(estimate: Estimate | None) -> str:
    return f"with no patient data: {Figure('', estimate).text}"


def _of_numbers(result: NumberResult) -> list[Figure]:
    errors, decision = result.ensemble.errors, result.ensemble.decision
    start = result.without_patients
    question = f"for {result.target.edges[-2]:g} or more"

    def guess(floor: float | None) -> str:
        return "" if floor is None else f"always guessing the mean: {floor:.2f}"

    return [
        Figure(
            "MAE", errors.mae, _without_patients(start.mae) if start else guess(errors.floor_mae)
        ),
        Figure("R²", errors.r2, guess(0)),
        Figure("RMSE", errors.rmse, guess(errors.floor_rmse)),
        Figure("sensitivity", decision.sensitivity, question),
        Figure("specificity", decision.specificity, question),
    ]


def _of_classes(result: ClassResult) -> list[Figure]:
    found, classes = result.ensemble, len(result.target.classes)
    floor = "" if found.floor is None else f"always guessing the commonest class: {found.floor:.2f}"
    balanced, auc = f"chance: {1 / classes:.2f}", "chance: 0.50"
    if start := result.without_patients:
        balanced, auc = _without_patients(start.balanced_accuracy), _without_patients(start.auc)
    return [
        Figure("balanced accuracy", found.balanced_accuracy, balanced),
        Figure("AUC", found.auc, auc),
        Figure("accuracy", found.accuracy, floor),
    ]
