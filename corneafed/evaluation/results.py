"""What a run found. `metrics.json` is a `TaskResult`, and the report is drawn from it alone."""

from typing import Literal

from corneafed.common.spec import Spec
from corneafed.data.cases import Target
from corneafed.evaluation.fusion import Fusion
from corneafed.federation.dp.accounting import Budget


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
    precision_recall: dict[str, tuple[float, ...]]  # precision at even steps of recall, after 0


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

    @property
    def overall(self) -> Performance:
        return self.ensemble


class Errors(Spec):
    """In the target's own units. None where there were too few cases to measure it on."""

    cases: int
    patients: int
    mae: Estimate | None
    rmse: Estimate | None
    r2: Estimate | None
    floor_mae: float | None  # the errors of always guessing the mean
    floor_rmse: float | None


class NumberPerformance(Spec):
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
    ensemble: NumberPerformance
    members: dict[str, NumberPerformance]
    candidates: tuple[NumberCandidate, ...]
    without_patients: Errors | None = None

    @property
    def overall(self) -> Errors:
        return self.ensemble.errors


class Withheld(Spec):
    """Stands for a figure that the privacy rules do not let out."""

    why: str


class Reliability(Spec):
    """Of a group of cases: their mean risk of a class, and the share who have it."""

    cases: int
    risk: float
    observed: Estimate


class Calibration(Spec):
    prevalence: dict[str, float]  # the mix of classes to which the risks refer
    overall: dict[str, Reliability]
    curves: dict[str, tuple[Reliability, ...]]
    brier: float
    brier_floor: float  # of giving every case the observed mix


class OperatingPoint(Spec):
    sensitivity: float  # the one that was wanted
    threshold: float  # the saved model's; each scored fold used one chosen without it
    found: Performance


class ValueGrid(Spec):
    edges: tuple[float, ...]
    patients: tuple[tuple[int | None, ...], ...]  # by true and predicted cell; None if too few


class Scorecard(Spec):
    patients: int | None = None
    figures: tuple[Estimate | None, ...]  # balanced accuracy and AUC, or MAE and RMSE


class Analyses(Spec):
    """Of one ensemble. None where an analysis does not apply, or a site withheld its figures."""

    calibration: Calibration | Withheld | None = None
    operating_point: OperatingPoint | Withheld | None = None
    grid: ValueGrid | Withheld | None = None
    without_site: Scorecard | Withheld | None = None  # pooled over the sites, each left out in turn
    sites: dict[str, Scorecard | None] | Withheld
    each_without_site: dict[str, Scorecard | None] = {}
    subgroups: dict[str, dict[str, Scorecard] | Withheld | None]  # None if it is not recorded


class Table(Spec):
    title: str
    caption: str = ""
    header: tuple[str, ...]
    rows: tuple[tuple[str | int | float | Estimate | Withheld | None, ...], ...]
    shown: int | None = None  # the report prints only this many rows


class Curves(Spec):
    title: str
    caption: str = ""
    x_label: str
    y_label: str
    lines: dict[str, tuple[tuple[float, float], ...]]


ReportItem = Table | Curves
"""What one task or method adds to the report."""


class Flow(Spec):
    """Pooled over the sites, before the minimum was applied."""

    patients: int
    cases: int
    left_out: dict[str, int]  # cases, by reason


class Provenance(Spec):
    """What it takes to repeat a run, besides the patients."""

    libraries: dict[str, str]  # their versions at the coordinator
    seed: int
    weights: tuple[tuple[str, str], ...]  # each network's name, and the SHA-256 of its weights
    recipe: str | None = None  # as YAML


class TaskResult(Spec):
    format: Literal[1] = 1
    kind: str = "train"  # or evaluate, or describe
    version: str
    task: str
    title: str
    caution: str
    recipe: str | None = None
    synthetic: bool
    sites: tuple[str, ...]
    local: bool = False  # computed at one site, with nothing sent
    minimum: int
    privacy: Budget | None = None
    holds_out: bool = False
    flow: Flow
    trained: dict[str, dict[str, int]] = {}  # patients by target and class
    notes: tuple[str, ...]
    targets: dict[str, ClassResult | NumberResult]
    analyses: dict[str, Analyses]
    exhibits: tuple[ReportItem, ...]
    provenance: Provenance
