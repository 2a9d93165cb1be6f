"""What a run found. `metrics.json` is a `TaskResult`, and the report is drawn from it alone."""

from typing import Literal

from core.federation.budget import Budget
from core.federation.cases import Target
from core.learning.fusion import Fusion
from core.spec import Spec


class Estimate(Spec):
    """With its 95% interval."""

    value: float
    low: float
    high: float


class Rates(Spec):
    """None where there was no case to measure it on."""

    sensitivity: Estimate | None
    specificity: Estimate | None
    precision: Estimate | None
    f1: Estimate | None
    auc: Estimate | None


class Performance(Rates):
    """Its rates are those of the second of two classes, or the mean over three or more."""

    cases: int
    patients: int
    accuracy: Estimate | None
    balanced_accuracy: Estimate | None
    floor: float | None  # the accuracy of always guessing the commonest class
    auc_bound: float  # the most that binning the scores can have moved an AUC
    confusion: tuple[tuple[int, ...], ...]  # by true and predicted class
    by_class: dict[str, Rates]
    roc: dict[str, tuple[float, ...]]  # sensitivity at even steps of 1 − specificity


class Comparison(Spec):
    ensemble: Performance
    members: dict[str, Performance]


class Candidate(Spec):
    fusion: Fusion
    accuracy: float | None
    balanced_accuracy: float | None
    auc: float | None


class ClassResult(Comparison):
    target: Target
    fusion: Fusion  # the saved model's; each scored fold used the best on the other folds
    candidates: tuple[Candidate, ...]
    contrasts: dict[str, Comparison]
    without_patients: Performance | None = None  # of the model that a private run started from


class Errors(Spec):
    """In the target's own units. None where there were too few cases to measure it on."""

    cases: int
    patients: int
    mae: Estimate | None
    rmse: Estimate | None
    r2: Estimate | None
    floor_mae: float | None  # the errors of always guessing the mean
    floor_rmse: float | None


class Readings(Spec):
    """One set of estimates, read as numbers, as bands, and as a decision on the top band."""

    errors: Errors
    bands: Performance
    threshold: float  # the best on all choosing folds; each scored fold used the best without it
    decision: Performance


class NumberCandidate(Spec):
    fusion: Fusion
    mae: float
    rmse: float


class NumberResult(Spec):
    target: Target
    fusion: Fusion
    ensemble: Readings
    members: dict[str, Readings]
    candidates: tuple[NumberCandidate, ...]
    without_patients: Errors | None = None


class Table(Spec):
    title: str
    caption: str = ""
    header: tuple[str, ...]
    rows: tuple[tuple[str | int | float | Estimate | None, ...], ...]
    shown: int | None = None  # the report prints only this many rows


class Curves(Spec):
    title: str
    caption: str = ""
    x_label: str
    y_label: str
    lines: dict[str, tuple[tuple[float, float], ...]]


Exhibit = Table | Curves
"""What one task or method adds to the report."""


class Flow(Spec):
    """Pooled over the sites, before the minimum was applied."""

    patients: int
    cases: int
    left_out: dict[str, int]  # cases, by reason


class TaskResult(Spec):
    format: Literal[1] = 1
    version: str
    task: str
    title: str
    caution: str
    recipe: str
    synthetic: bool
    sites: tuple[str, ...]
    minimum: int
    privacy: Budget | None = None
    holds_out: bool
    flow: Flow
    notes: tuple[str, ...]
    targets: dict[str, ClassResult | NumberResult]
    exhibits: tuple[Exhibit, ...]
