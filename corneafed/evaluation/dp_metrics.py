"""Evaluates a private run, from noisy counts in a few bins. A target's tables all agree.

Only the ensemble is evaluated: each member, contrast or candidate would take a share of the budget.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.data.cases import Target
from corneafed.data.folds import FOLDS, FoldScheme
from corneafed.evaluation.bands import BandSlice
from corneafed.evaluation.classification import METRICS, PRIOR_ONLY, EvalSlice, Tabulate
from corneafed.evaluation.dp_figures import private_errors, private_performance
from corneafed.evaluation.dp_tables import NoisyTables, refined
from corneafed.evaluation.ensemble import Ensemble, Scorer, on_every_fold
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.interfaces import FitContext
from corneafed.evaluation.regression import ErrorMeans, SumErrors
from corneafed.evaluation.results import (
    ClassResult,
    Errors,
    Flow,
    NumberPerformance,
    NumberResult,
    Performance,
    Table,
)
from corneafed.federation.dp.accounting import BudgetRequest, NoisePlan
from corneafed.federation.minimum.site import CountPatients
from corneafed.federation.query import Aggregator
from corneafed.federation.site_context import PATIENTS

_BUDGET_SHARE = 0.14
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
    sizes = max((context.cell_counts.patients(t.name) for t in context.targets), key=sum)
    counting = CountPatients(targets=tuple(t.name for t in context.targets), of=(PATIENTS,))
    scale = FOLDS / len(context.folding.training)
    patients, noise = round(sizes.sum() * scale), context.deviation(counting) * len(sizes) ** 0.5
    return Flow(patients=patients, cases=patients, left_out={}, noise=noise * scale)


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
    expected = _scored_share(context, context.cell_counts.patients(target.name))
    minimum = context.cell_counts.minimum
    classes = tuple(target.classes)

    def release(scorer: Scorer, purpose: str) -> NoisyTables:
        view = EvalSlice(target=target.name, scorer=scorer, classes=classes)
        return _release(aggregator, context, Tabulate(view=view, purpose=purpose))

    noisy = release(on_every_fold(fusion), METRICS)
    unit = _patients_per_count(context, noisy)
    sizes = noisy.scaled(unit).confusion().sum(axis=1)

    def evaluate(noisy: NoisyTables) -> Performance:
        noisy = noisy.scaled(unit)
        return private_performance(
            noisy, noisy.confusion(sizes), classes, expected=unit * expected, minimum=minimum
        )

    return ClassResult(
        target=target,
        fusion=fusion,
        ensemble=evaluate(noisy),
        without_patients=evaluate(release(PRIOR_ONLY, PRIOR_ONLY)) if has_prior_only else None,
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
    scorer, at_edge = on_every_fold(fusion), edge == target.edges[-2]
    expected = _scored_share(context, context.cell_counts.patients(target.name))
    minimum = context.cell_counts.minimum

    def release_errors(scorer: Scorer, purpose: str) -> tuple[ErrorMeans, float]:
        query = SumErrors(target=target.name, scorer=scorer, purpose=purpose)
        return aggregator.sum(query), context.deviation(query)

    noisy_errors = release_errors(scorer, METRICS)
    bands = _release(aggregator, context, Tabulate(view=BandSlice.bands(target, scorer)))
    view = BandSlice.decision(target, scorer, [edge] * len(scorer))
    decision = _release(aggregator, context, Tabulate(view=view))
    decision = replace(decision, mirrored=at_edge)
    unit = _patients_per_count(context, decision)
    bands, decision = bands.scaled(unit), decision.scaled(unit)
    # The decision has the least noise, so the bands are fitted to it.
    decided, in_top = decision.confusion(), np.eye(len(expected), dtype=int)[-1]
    coarse = decided if at_edge else decided.sum(axis=1, keepdims=True)
    banded = refined(bands.unbiased().confusion, coarse, in_top, in_top * at_edge)

    def errors(means: ErrorMeans, deviation: float) -> Errors:
        span, scored = float(np.ptp(target.edges)), round(decided.sum())
        found = private_errors(means, deviation, span, expected=expected.sum(), minimum=minimum)
        return found.model_copy(update={"cases": scored, "patients": scored})

    return NumberResult(
        target=target,
        fusion=fusion,
        ensemble=NumberPerformance(
            errors=errors(*noisy_errors),
            bands=private_performance(
                bands,
                banded,
                tuple(target.classes),
                expected=unit * expected,
                minimum=minimum,
            ),
            threshold=edge,
            decision=private_performance(
                decision,
                decided,
                view.classes,
                expected=unit * np.bincount(in_top, expected),
                minimum=minimum,
            ),
        ),
        without_patients=errors(*release_errors(PRIOR_ONLY, PRIOR_ONLY))
        if has_prior_only
        else None,
        members={},
        candidates=(),
    )


def _release(aggregator: Aggregator, context: FitContext, query: Tabulate) -> NoisyTables:
    deviation, view = context.deviation(query), query.view
    scored = _scored_share(context, context.cell_counts.patients(view.target).sum())
    bins = np.clip(round(float(scored) / len(view.classes) / deviation / 2), _MIN_BINS, _MAX_BINS)
    view = view.model_copy(update={"bins": int(bins), "coarse": True})
    tables = aggregator.sum(query.model_copy(update={"view": view}))
    return NoisyTables(tables, deviation, mirrored=len(view.classes) == 2)


def _scored_share(context: FitContext, training_patients: Ints) -> Floats:
    """How many patients to expect in the scored folds."""
    return training_patients * len(context.folding.scored) / len(context.folding.training)


def _patients_per_count(context: FitContext, noisy: NoisyTables) -> float:
    """The factor, at most 1, that keeps the scored patients within the run's patients.

    Noise can put them over, and so can patients whose cases fall in different cells.
    """
    patients = noisy_flow(context).patients
    return float(patients / max(noisy.sizes.sum(), patients))
