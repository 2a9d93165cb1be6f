"""Metrics of a private run, from noisy counts in a few bins. The intervals include the noise.

Only the ensemble is evaluated: each member, contrast or candidate would take a share of the budget.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from corneafed.common.arrays import Bools, Floats
from corneafed.data.cases import Target
from corneafed.data.folds import FOLDS, FoldScheme
from corneafed.evaluation.bands import BandSlice
from corneafed.evaluation.classification import METRICS, PRIOR_ONLY, EvalSlice, Tabulate, summarise
from corneafed.evaluation.ensemble import Ensemble, Scorer, on_every_fold
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.interfaces import FitContext
from corneafed.evaluation.metrics import Metric, MetricTables, Z, compute_metrics, wilson
from corneafed.evaluation.regression import SumErrors, estimate_of
from corneafed.evaluation.results import (
    ClassResult,
    Errors,
    Estimate,
    Flow,
    NumberPerformance,
    NumberResult,
    Performance,
    Table,
)
from corneafed.federation.dp.accounting import BudgetRequest, NoisePlan
from corneafed.federation.query import Aggregator

_BUDGET_SHARE = 0.14
_REDRAWS = 200
_MAX_HALF_WIDTH = 0.5  # a proportion with this half-width could be anything
_MIN_BINS, _MAX_BINS = 5, 32


def metric_budget_requests(
    targets: Sequence[Target], folding: FoldScheme
) -> dict[str, BudgetRequest]:
    """The budget that the metrics need: one noisy sum per class target, three per numeric one."""
    times = sum(3 if target.numeric else 1 for target in targets)
    return {METRICS: BudgetRequest(_BUDGET_SHARE, times, folds=tuple(folding.scored))}


def evaluate_with_dp(
    aggregator: Aggregator,
    context: FitContext,
    ensembles: Mapping[str, Ensemble],
    thresholds: Mapping[str, float],
    prior_only: Collection[str],
) -> dict[str, ClassResult | NumberResult]:
    """Evaluate each ensemble, and the prior-only baseline of the targets in `prior_only`.

    A numeric target with no entry in `thresholds` is decided at its top band's edge.
    """

    def result(target: Target) -> ClassResult | NumberResult:
        fusion, has_prior_only = ensembles[target.name].best, target.name in prior_only
        if not target.numeric:
            return _class_result(aggregator, context, target, fusion, has_prior_only)
        edge = thresholds.get(target.name, target.edges[-2])
        return _number_result(aggregator, context, target, fusion, has_prior_only, edge)

    return {target.name: result(target) for target in context.targets if target.name in ensembles}


def noisy_flow(context: FitContext) -> Flow:
    """The patient flow of a private run, scaled up from the noisy count of training patients."""
    patients = round(context.patients * FOLDS / len(context.folding.training))
    return Flow(patients=patients, cases=patients, left_out={})


def budget_table(noise: NoisePlan, *, trained: bool) -> Table:
    """The report's table of how the privacy budget was spent."""
    who = "The sites shared the noise" if noise.shared else "Each site added its own noise"
    spared = (
        " To spare the budget, no ensemble or threshold was chosen on patients: members are fused "
        "by their mean."
    )
    return Table(
        title="How the privacy budget was spent",
        caption=f"{who}. Noise is its standard deviation over the most that one patient can add."
        + (spared if trained else ""),
        header=("Purpose", "Noisy sums", "Noise", "Share of patients in each"),
        rows=tuple(
            (
                purpose,
                allocation.times * allocation.steps,
                allocation.noise,
                allocation.rate * len(allocation.folds) / FOLDS,
            )
            for purpose, allocation in noise.allocations.items()
        ),
    )


def _class_result(
    aggregator: Aggregator,
    context: FitContext,
    target: Target,
    fusion: Fusion,
    has_prior_only: bool,
) -> ClassResult:
    def evaluate(scorer: Scorer, purpose: str) -> Performance:
        view = EvalSlice(target=target.name, scorer=scorer, classes=tuple(target.classes))
        return _evaluate_slice(aggregator, context, Tabulate(view=view, purpose=purpose))

    return ClassResult(
        target=target,
        fusion=fusion,
        ensemble=evaluate(on_every_fold(fusion), METRICS),
        without_patients=evaluate(PRIOR_ONLY, PRIOR_ONLY) if has_prior_only else None,
        members={},
        candidates=(),
        contrasts={},
    )


def _number_result(
    aggregator: Aggregator,
    context: FitContext,
    target: Target,
    fusion: Fusion,
    has_prior_only: bool,
    edge: float,
) -> NumberResult:
    scorer = on_every_fold(fusion)
    decision = BandSlice.decision(target, scorer, [edge] * len(scorer))
    ensemble = NumberPerformance(
        errors=_errors(aggregator, context, target, scorer, METRICS),
        bands=_evaluate_slice(aggregator, context, Tabulate(view=BandSlice.bands(target, scorer))),
        threshold=edge,
        decision=_evaluate_slice(aggregator, context, Tabulate(view=decision)),
    )
    return NumberResult(
        target=target,
        fusion=fusion,
        ensemble=ensemble,
        without_patients=_errors(aggregator, context, target, PRIOR_ONLY, PRIOR_ONLY)
        if has_prior_only
        else None,
        members={},
        candidates=(),
    )


def _errors(
    aggregator: Aggregator, context: FitContext, target: Target, scorer: Scorer, purpose: str
) -> Errors:
    query = SumErrors(target=target.name, scorer=scorer, purpose=purpose)
    means, span = aggregator.sum(query), float(np.ptp(target.edges))
    mae = rmse = None
    if means.cases >= context.cell_counts.minimum:
        # Errors lie within ±1, so the mean square bounds the variance of |error| and of error².
        noise = context.deviation(query) / means.cases
        half = Z * np.sqrt(noise**2 * (1 + means.absolute**2) + means.squared / means.cases)
        around = np.array([-half, 0, half])
        mae = estimate_of(span * (means.absolute + around).clip(0, 1))
        rmse = estimate_of(
            span * (max(means.squared, means.absolute**2) + around).clip(0, 1) ** 0.5
        )
    count = round(means.cases)
    return Errors(
        cases=count, patients=count, mae=mae, rmse=rmse, r2=None, floor_mae=None, floor_rmse=None
    )


def _evaluate_slice(aggregator: Aggregator, context: FitContext, query: Tabulate) -> Performance:
    deviation, view, folding = context.deviation(query), query.view, context.folding
    scored = (
        context.cell_counts.patients(view.target).sum()
        * len(folding.scored)
        / len(folding.training)
    )
    bins = np.clip(round(scored / len(view.classes) / deviation / 2), _MIN_BINS, _MAX_BINS)
    view = view.model_copy(update={"bins": int(bins), "coarse": True})
    tables = aggregator.sum(query.model_copy(update={"view": view}))
    return performance(
        tables, view.classes, deviation=deviation, minimum=context.cell_counts.minimum
    )


def performance(
    noisy: MetricTables, classes: tuple[str, ...], *, deviation: float, minimum: int
) -> Performance:
    """Metrics and intervals from tables with noise of standard deviation `deviation` per cell.

    Negative cells stay in the estimates, because clipping them would bias the estimates toward
    chance. A class whose count is under the minimum, or could be noise alone, is left out of every
    figure.
    """
    size, _, bins = noisy.histograms.shape
    all_classes = _reconciled(noisy, np.ones(size, bool))
    kept = all_classes.confusion.sum(axis=1) >= max(
        minimum, 2 * deviation / np.sqrt(1 / size + size / bins)
    )
    tables = _reconciled(noisy, kept)
    clipped = MetricTables(confusion=tables.confusion.clip(0), histograms=tables.histograms.clip(0))
    rng = np.random.default_rng(0)  # safe to seed: it only simulates noise, for the intervals
    redrawn = []
    for _ in range(_REDRAWS):
        simulated = MetricTables(**{name: rng.normal(cells, deviation) for name, cells in clipped})
        redrawn.append(compute_metrics(_reconciled(simulated, kept)))
    metrics, estimates = compute_metrics(tables), {}
    for name, metric in compute_metrics(clipped).items():
        shifts = np.abs([each[name].value - metric.value for each in redrawn])
        noise = np.quantile(np.nan_to_num(shifts, nan=1), 0.95, axis=0)
        half_widths = np.hypot(noise, Z * _sampling_error(metric, clipped))
        estimates[name] = [
            _estimate_around(value, half, cases)
            if kept.sum() > 1 and np.isfinite(value) and half < _MAX_HALF_WIDTH
            else None
            for value, half, cases in zip(
                metrics[name].value, half_widths, metrics[name].cases, strict=True
            )
        ]
    count = max(tables.confusion.sum(), 0)
    summary = summarise(clipped, classes, estimates, patients=count)
    return summary.model_copy(update={"cases": round(count)})


def _reconciled(tables: MetricTables, kept: Bools) -> MetricTables:
    """Make the tables agree on each true class's size, which every table counts once."""
    confusion, histograms = tables.confusion, tables.histograms
    size, _, bins = histograms.shape
    in_confusion, in_histograms = confusion.sum(axis=1), histograms.sum(axis=2)
    best = (in_confusion / size + in_histograms.sum(axis=0) / bins) / (1 / size + size / bins)
    return MetricTables(
        confusion=kept[:, None] * (confusion + (best - in_confusion)[:, None] / size),
        histograms=kept[:, None] * (histograms + (best - in_histograms)[..., None] / bins),
    )


def _sampling_error(metric: Metric, tables: MetricTables) -> Floats:
    """The standard error, taking one count per patient (as clipping about leaves).

    The parts are added linearly, because the histograms may be fully correlated.
    """
    in_confusion = np.sqrt((metric.by_confusion**2 * tables.confusion).sum(axis=(1, 2)))
    in_histograms = np.sqrt((metric.by_histograms**2 * tables.histograms).sum(axis=(2, 3)))
    return in_confusion + in_histograms.sum(axis=1)


def _estimate_around(value: float, half: float, cases: float) -> Estimate:
    value = min(max(value, 0), 1)
    # At 0 or 1 the estimated sampling error is zero, so fall back on Wilson's interval.
    low, high = wilson(value, 0, cases) if value in (0, 1) else (value, value)
    return estimate_of(np.clip([min(low, value - half), value, max(high, value + half)], 0, 1))
