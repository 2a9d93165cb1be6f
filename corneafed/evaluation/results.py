"""The results of a run. `metrics.json` is a `TaskResult`, and the report is drawn from it alone."""

from enum import StrEnum
from typing import Literal

from corneafed.common.job_details import JobDetails
from corneafed.common.spec import Spec
from corneafed.data.cases import Target
from corneafed.evaluation.fusion import Fusion
from corneafed.federation.dp.accounting import Budget


class Estimate(Spec):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


class Rates(Spec):
    """One-against-rest metrics. Each is None where there was no case to measure it on."""

    sensitivity: Estimate | None
    specificity: Estimate | None
    precision: Estimate | None
    f1: Estimate | None
    auc: Estimate | None


class Performance(Rates):
    """The classification metrics of one scorer.

    The inherited rates are those of the second of two classes, or the macro average of three or
    more.
    """

    cases: int
    patients: int
    accuracy: Estimate | None
    balanced_accuracy: Estimate | None
    floor: float | None  # the accuracy of the majority baseline
    auc_bound: float  # the most that binning the scores can have moved an AUC
    confusion: tuple[tuple[int, ...], ...]  # by true and predicted class
    by_class: dict[str, Rates]
    roc: dict[str, tuple[float, ...]]  # sensitivity at even steps of 1 − specificity
    precision_recall: dict[str, tuple[float, ...]]  # precision at even steps of recall, after 0
    noise: float = 0  # if above 0, every count is an estimate, with about this standard deviation
    withheld: str = ""  # in a private run, why the figures that are None are not given


class Comparison(Spec):
    """The performance of an ensemble beside that of each of its members."""

    ensemble: Performance
    members: dict[str, Performance]


class Candidate(Spec):
    """The figures, without intervals, of one fusion that competed for a class target."""

    fusion: Fusion
    accuracy: float | None
    balanced_accuracy: float | None
    auc: float | None


class ClassResult(Comparison):
    """The result for a class target."""

    target: Target
    fusion: Fusion  # the saved model's; each scored fold used the best on the other folds
    candidates: tuple[Candidate, ...]
    contrasts: dict[str, Comparison]
    without_patients: Performance | None = None  # the prior-only baseline of a private run

    @property
    def overall(self) -> Performance:
        return self.ensemble


class Errors(Spec):
    """Regression metrics in the target's units. Each is None where there were too few cases."""

    cases: int
    patients: int
    mae: Estimate | None
    rmse: Estimate | None
    r2: Estimate | None
    floor_mae: float | None  # the errors of always predicting the mean
    floor_rmse: float | None
    noise: float = 0  # as in `Performance`
    withheld: str = ""


class NumberPerformance(Spec):
    """One scorer's estimates, evaluated as numbers, as bands, and as a top-band decision."""

    errors: Errors
    bands: Performance
    threshold: float  # the best on all choosing folds; each scored fold used the best without it
    decision: Performance


class NumberCandidate(Spec):
    """The errors, without intervals, of one fusion that competed for a numeric target."""

    fusion: Fusion
    mae: float
    rmse: float


class NumberResult(Spec):
    """The result for a numeric target."""

    target: Target
    fusion: Fusion
    ensemble: NumberPerformance
    members: dict[str, NumberPerformance]
    candidates: tuple[NumberCandidate, ...]
    without_patients: Errors | None = None  # the prior-only baseline of a private run

    @property
    def overall(self) -> Errors:
        return self.ensemble.errors


class Withheld(Spec):
    """A placeholder for a figure that the privacy rules do not release."""

    why: str


class Reliability(Spec):
    """A point of a reliability curve: a group's mean risk of a class, and its observed share."""

    cases: int
    risk: float
    observed: Estimate


class Calibration(Spec):
    """How well the predicted risks match the observed classes. Each dict is keyed by class."""

    prevalence: dict[str, float]  # the class mix that the risks refer to
    overall: dict[str, Reliability]
    curves: dict[str, tuple[Reliability, ...]]
    brier: float
    brier_floor: float  # the Brier score of giving every case the observed class mix
    # Of a logistic regression of the outcome on the risk's logit: the slope (ideally 1), and the
    # intercept with the slope held at 1 (ideally 0). None where the fit has no finite solution.
    slope: dict[str, Estimate | None] = {}
    intercept: dict[str, Estimate | None] = {}


class OperatingPoint(Spec):
    """The threshold chosen for a requested sensitivity, and the performance that it gave."""

    sensitivity: float  # the requested sensitivity; `found` has the measured one
    threshold: float  # the saved model's; each scored fold used one chosen without it
    found: Performance
    claim: str = ""  # what the cases behind the threshold can show of its sensitivity
    # At `threshold` itself, on the scored cases.
    specificity: Estimate | None = None


class ThresholdRow(Spec):
    """The rates of flagging every case whose score reaches `threshold`."""

    threshold: float
    sensitivity: Estimate | None
    specificity: Estimate | None
    ppv: Estimate | None
    npv: Estimate | None


class NetBenefit(Spec):
    """A point of a decision curve, in true positives per case. Flagging nobody has 0."""

    risk: float  # from which a case is flagged
    model: float
    flag_all: float


class Detection(Spec):
    """The ensemble as a test for `positive`: every class after the first, or the top band."""

    negative: str
    positive: str
    # Of the model's own answer, as in the confusion matrix.
    sensitivity: Estimate | None
    specificity: Estimate | None
    # On the scale of `OperatingPoint.threshold`: a probability, or a numeric target's units.
    thresholds: tuple[ThresholdRow, ...] = ()
    decision_curve: tuple[NetBenefit, ...] = ()  # empty for a numeric target
    withheld: str = ""  # why there are no thresholds and no curve


class ValueGrid(Spec):
    """A two-dimensional histogram of predicted against true values."""

    edges: tuple[float, ...]
    patients: tuple[tuple[int | None, ...], ...]  # by true and predicted cell; None if too few


class Scorecard(Spec):
    """The two figures by which sites and subgroups are compared."""

    patients: int | None = None
    figures: tuple[Estimate | None, ...]  # balanced accuracy and AUC, or MAE and RMSE


class Approach(StrEnum):
    """The rows of the main table, in order: what each site's patients were scored by."""

    ALONE = "each site alone"
    FEDERATED = "federated"
    WITHOUT_SITE = "leave-one-site-out"
    POOLED = "trained on the pooled data"  # only in a simulation


class ApproachResult(Scorecard):
    """A row of the main table, from counts summed over the sites."""

    # Each figure less the federated model's, on the cases that both answer. Empty in that row.
    differences: tuple[Estimate | None, ...] = ()
    # By the interval of the first difference: "same" means that no difference was shown.
    verdict: Literal["better", "worse", "same"] | None = None
    note: str = ""  # whole sentences, such as how many patients this row could not score


class Analyses(Spec):
    """The further analyses of one ensemble.

    None marks an analysis that does not apply, or a site that withheld its figures.
    """

    calibration: Calibration | Withheld | None = None
    operating_point: OperatingPoint | Withheld | None = None
    grid: ValueGrid | Withheld | None = None
    without_site: Scorecard | Withheld | None = None  # pooled over the sites, each left out in turn
    sites: dict[str, Scorecard | None] | Withheld
    each_without_site: dict[str, Scorecard | None] = {}
    subgroups: dict[str, dict[str, Scorecard] | Withheld | None]  # by factor; None if unrecorded
    mislabelled_sites: int | None = None  # how many sites' labels look swapped or shifted
    # The main table, keyed by `Approach`. `Withheld` says why a row is absent.
    approaches: dict[str, ApproachResult | Withheld] = {}
    detection: Detection | Withheld | None = None


class Table(Spec):
    """A table for the report."""

    title: str
    caption: str = ""
    header: tuple[str, ...]
    rows: tuple[tuple[str | int | float | Estimate | Withheld | None, ...], ...]
    shown: int | None = None  # the report prints only this many rows


class Curves(Spec):
    """A line chart for the report. `lines` holds each line's (x, y) points under its name."""

    title: str
    caption: str = ""
    x_label: str
    y_label: str
    lines: dict[str, tuple[tuple[float, float], ...]]


ReportItem = Table | Curves
"""What a task or a learner adds to the report."""


class Flow(Spec):
    """Counts of patients and cases, pooled over the sites, before the minimum was applied."""

    patients: int
    cases: int
    left_out: dict[str, int]  # cases, by reason
    # Of `cases`, in an exact evaluation: those that got no answer, by reason; and those with an
    # unfamiliar input, whether or not they were answered.
    withheld: dict[str, int] = {}
    unfamiliar: int = 0
    noise: float = 0  # if above 0, the counts are estimates, with about this standard deviation
    # In an exact run, by target: what became of `cases`. The counts add up to `cases`.
    outcomes: dict[str, dict[str, int]] = {}
    # Of `cases`, those left to another site that has a file of their patient. None if not sought.
    copies: int | None = None

    @property
    def rows(self) -> int:
        """The rows of all the exports."""
        return self.cases + sum(self.left_out.values())


class Provenance(Spec):
    """What it takes to repeat a run, besides the patients."""

    libraries: dict[str, str]  # versions at the coordinator, by name
    seed: int
    weights: tuple[tuple[str, str], ...]  # each network's name, and the SHA-256 of its weights
    recipe: str | None = None  # as YAML


class TaskResult(Spec):
    """Everything that one run reports: the content of `metrics.json`."""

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
    simulated: bool = False  # every site ran on one machine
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
    job_id: str | None = None  # the start of the job's hash, which sites approve
    date: str | None = None  # of the run, as YYYY-MM-DD
    job_tasks: int | None = None  # how many the job ran; in a private job, each costs `privacy`
    details: JobDetails = JobDetails()

    def __repr__(self) -> str:
        """Its fields would fill many screens."""
        return f"<TaskResult: {self.kind} {self.task}, targets {list(self.targets)}>"
