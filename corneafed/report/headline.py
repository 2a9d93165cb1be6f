"""The few figures that answer "how good, and how sure", for the report and the terminal."""

from dataclasses import dataclass, replace

from corneafed.evaluation.results import (
    Approach,
    ClassResult,
    Detection,
    Errors,
    Estimate,
    NumberResult,
    Performance,
    TaskResult,
    Withheld,
)
from corneafed.report.approaches import site_effect, without_site
from corneafed.report.wording import NOT_MEASURED, WITHHELD, estimate_text

_SWAMPED = "A figure is withheld when the noise of differential privacy would swamp it."


@dataclass(frozen=True)
class Figure:
    """One headline metric. `remark` gives its baseline, or what it refers to."""

    name: str
    estimate: Estimate | None
    remark: str = ""
    missing: str = NOT_MEASURED  # what stands in for no estimate

    @property
    def text(self) -> str:
        return estimate_text(self.estimate) if self.estimate else self.missing


@dataclass(frozen=True)
class Remark:
    """Sentences that go with the headline. A warning says that it may mislead."""

    text: str
    warns: bool = False


def opening(run: TaskResult, target: str) -> list[Figure]:
    """A target's headline with leave-one-site-out beside it, and its rates as a test."""
    result, detection = run.targets[target], run.analyses[target].detection
    first, *rest = headline(result)
    if isinstance(result, ClassResult):
        rest[1:1] = _rates(result, detection)
    missing = WITHHELD if run.privacy else NOT_MEASURED
    figures = [replace(each, missing=missing) for each in (first, *rest)]
    if left_out := without_site(run, target):
        estimate = None if isinstance(left_out, Withheld) else left_out.figures[0]
        remark = f"{first.name} at an unseen site"
        figures.insert(1, Figure(Approach.WITHOUT_SITE, estimate, remark, "not measured"))
    return figures


def remarks(run: TaskResult, target: str) -> list[Remark]:
    """What a reader must know before relying on a target's `opening`."""
    found, figures = [], opening(run, target)
    if any(each.text == WITHHELD for each in figures):
        found.append(Remark(why_withheld(run.targets[target]), warns=True))
    if figures[0].estimate and (effect := site_effect(run, target)):
        found.append(Remark(*effect))
    if mixed_up := run.analyses[target].mislabelled_sites:
        found.append(
            Remark(
                f"At {mixed_up} of {len(run.sites)} sites the labels look mixed up: classes may be "
                "swapped or shifted, or a device may read differently. Each such site is told in "
                "its own report, and is not named here. Ask every site to look before you rely on "
                "these figures.",
                warns=True,
            )
        )
    return found


def why_withheld(result: ClassResult | NumberResult) -> str:
    """Why a private run withholds some of a target's figures."""
    parts: list[Errors | Performance] = (
        [result.ensemble.errors, result.ensemble.decision, result.ensemble.bands]
        if isinstance(result, NumberResult)
        else [result.ensemble]
    )
    return next((each.withheld for each in parts if each.withheld), _SWAMPED)


def _rates(result: ClassResult, detection: Detection | Withheld | None) -> list[Figure]:
    first, *others = result.target.classes
    if isinstance(detection, Detection):
        rates = detection.sensitivity, detection.specificity
    else:  # telling the first class from the rest is the same test, seen from its other side
        rates = (
            result.ensemble.by_class[first].specificity,
            result.ensemble.by_class[first].sensitivity,
        )
    positive = f"class {' or '.join(others)}" if len(others) < 3 else f"any class but {first}"
    return [
        Figure("sensitivity", rates[0], f"for {positive}"),
        Figure("specificity", rates[1], f"against class {first}"),
    ]


def headline(result: ClassResult | NumberResult) -> list[Figure]:
    """The headline figures of a target's result, the most important first."""
    return _number_figures(result) if isinstance(result, NumberResult) else _class_figures(result)


def _prior_only_remark(estimate: Estimate | None) -> str:
    return f"with no patient data: {estimate_text(estimate)}" if estimate else ""


def _number_figures(result: NumberResult) -> list[Figure]:
    errors, decision = result.ensemble.errors, result.ensemble.decision
    prior_only = result.without_patients
    question = f"for {result.target.edges[-2]:g} or more"
    unit = f"in {result.target.unit}" if result.target.unit else ""

    def mean_baseline(error: float | None) -> str:
        return "" if error is None else f"always guessing the mean: {error:.2f}"

    def in_units(remark: str) -> str:
        return "; ".join(filter(None, (unit, remark)))

    return [
        Figure(
            "MAE",
            errors.mae,
            in_units(
                _prior_only_remark(prior_only.mae if prior_only else None)
                or mean_baseline(errors.floor_mae)
            ),
        ),
        Figure("R²", errors.r2, mean_baseline(0)),
        Figure("RMSE", errors.rmse, in_units(mean_baseline(errors.floor_rmse))),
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
            _prior_only_remark(prior_only.balanced_accuracy) or balanced,
            _prior_only_remark(prior_only.auc) or auc,
        )
    return [
        Figure("balanced accuracy", performance.balanced_accuracy, balanced),
        Figure("AUC", performance.auc, auc),
        Figure("accuracy", performance.accuracy, majority),
    ]
