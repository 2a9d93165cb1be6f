"""Metrics from noisy tallies: of the ensemble alone, in few bins, with the noise in the intervals.

Each further member, contrast or candidate would take its share of the budget from these.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from corneafed.common.arrays import Flags, Floats
from corneafed.data.cases import Target
from corneafed.data.folds import FOLDS, Folding
from corneafed.evaluation.bands import Cuts
from corneafed.evaluation.classification import FLOOR, METRICS, Tabulate, View, summarise
from corneafed.evaluation.ensemble import KeepVerdicts, Scorer, on_every_fold
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.interfaces import Fitted, Plan
from corneafed.evaluation.metrics import Metric, Tables, Z, measure, wilson
from corneafed.evaluation.regression import SumErrors, estimate_of
from corneafed.evaluation.results import (
    ClassResult,
    Errors,
    Estimate,
    Flow,
    NumberResult,
    Performance,
    Readings,
    Table,
)
from corneafed.federation.dp.accounting import Demand, NoisePlan
from corneafed.federation.query import Ask

_SHARE = 0.14
_REDRAWS = 200
_USELESS = 0.5  # a share with this margin either side could be anything
_FEWEST_BINS, _MOST_BINS = 5, 32


def metric_demands(targets: Sequence[Target], folding: Folding) -> dict[str, Demand]:
    times = sum(3 if target.numeric else 1 for target in targets)
    return {METRICS: Demand(_SHARE, times, folds=tuple(folding.scored))}


def evaluate_privately(
    ask: Ask, plan: Plan, fitted: Fitted, thresholds: Mapping[str, float] = {}
) -> dict[str, ClassResult | NumberResult]:
    """A numeric target with no threshold is decided at its top band's edge."""
    fusions = {name: Fusion(members=members) for name, members in fitted.targets.items() if members}
    ask.tell(KeepVerdicts(by_target={name: on_every_fold(each) for name, each in fusions.items()}))

    def result(target: Target) -> ClassResult | NumberResult:
        fusion, has_floor = fusions[target.name], target.name in fitted.floors
        if not target.numeric:
            return _classes(ask, plan, target, fusion, has_floor)
        edge = thresholds.get(target.name, target.edges[-2])
        return _numbers(ask, plan, target, fusion, has_floor, edge)

    return {target.name: result(target) for target in plan.targets if target.name in fusions}


def noisy_flow(plan: Plan) -> Flow:
    patients = round(plan.patients * FOLDS / len(plan.folding.training))
    return Flow(patients=patients, cases=patients, left_out={})


def spending(noise: NoisePlan, *, trained: bool) -> Table:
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
            (purpose, it.times * it.steps, it.noise, it.rate * len(it.folds) / FOLDS)
            for purpose, it in noise.allowances.items()
        ),
    )


def _classes(ask: Ask, plan: Plan, target: Target, fusion: Fusion, has_floor: bool) -> ClassResult:
    def perform(scorer: Scorer, purpose: str) -> Performance:
        view = View(target=target.name, scorer=scorer, classes=tuple(target.classes))
        return _perform(ask, plan, Tabulate(view=view, purpose=purpose))

    return ClassResult(
        target=target,
        fusion=fusion,
        ensemble=perform(on_every_fold(fusion), METRICS),
        without_patients=perform(FLOOR, FLOOR) if has_floor else None,
        members={},
        candidates=(),
        contrasts={},
    )


def _numbers(
    ask: Ask, plan: Plan, target: Target, fusion: Fusion, has_floor: bool, edge: float
) -> NumberResult:
    scorer = on_every_fold(fusion)
    decision = Cuts.decision(target, scorer, [edge] * len(scorer))
    readings = Readings(
        errors=_errors(ask, plan, target, scorer, METRICS),
        bands=_perform(ask, plan, Tabulate(view=Cuts.bands(target, scorer))),
        threshold=edge,
        decision=_perform(ask, plan, Tabulate(view=decision)),
    )
    return NumberResult(
        target=target,
        fusion=fusion,
        ensemble=readings,
        without_patients=_errors(ask, plan, target, FLOOR, FLOOR) if has_floor else None,
        members={},
        candidates=(),
    )


def _errors(ask: Ask, plan: Plan, target: Target, scorer: Scorer, purpose: str) -> Errors:
    query = SumErrors(target=target.name, scorer=scorer, purpose=purpose)
    means, span = ask(query), float(np.ptp(target.edges))
    mae = rmse = None
    if means.cases >= plan.census.minimum:
        # Errors are within ±1, so the mean square is at least the variance of either mean's terms.
        noise = plan.deviation(query) / means.cases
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


def _perform(ask: Ask, plan: Plan, query: Tabulate) -> Performance:
    deviation, view, folding = plan.deviation(query), query.view, plan.folding
    scored = plan.census.patients(view.target).sum() * len(folding.scored) / len(folding.training)
    bins = np.clip(round(scored / len(view.classes) / deviation / 2), _FEWEST_BINS, _MOST_BINS)
    view = view.model_copy(update={"bins": int(bins), "coarse": True})
    tables = ask(query.model_copy(update={"view": view}))
    return performance(tables, view.classes, deviation=deviation, minimum=plan.census.minimum)


def performance(
    noisy: Tables, classes: tuple[str, ...], *, deviation: float, minimum: int
) -> Performance:
    """Cells below zero stay in the estimates, which would otherwise lean toward chance.

    A class whose count is under the minimum, or could be noise alone, is left out of every figure.
    """
    size, _, bins = noisy.histograms.shape
    whole = _reconciled(noisy, np.ones(size, bool))
    kept = whole.confusion.sum(axis=1) >= max(
        minimum, 2 * deviation / np.sqrt(1 / size + size / bins)
    )
    tables = _reconciled(noisy, kept)
    shown = Tables(confusion=tables.confusion.clip(0), histograms=tables.histograms.clip(0))
    rng = np.random.default_rng(0)  # it only draws again what the sites' noise could have been
    redrawn = []
    for _ in range(_REDRAWS):
        again = Tables(**{name: rng.normal(cells, deviation) for name, cells in shown})
        redrawn.append(measure(_reconciled(again, kept)))
    found, estimates = measure(tables), {}
    for name, metric in measure(shown).items():
        shifts = np.abs([each[name].value - metric.value for each in redrawn])
        noise = np.quantile(np.nan_to_num(shifts, nan=1), 0.95, axis=0)
        halves = np.hypot(noise, Z * _sampling_error(metric, shown))
        estimates[name] = [
            _around(value, half, cases)
            if kept.sum() > 1 and np.isfinite(value) and half < _USELESS
            else None
            for value, half, cases in zip(found[name].value, halves, found[name].cases, strict=True)
        ]
    count = max(tables.confusion.sum(), 0)
    summary = summarise(shown, classes, estimates, patients=count)
    return summary.model_copy(update={"cases": round(count)})


def _reconciled(tables: Tables, kept: Flags) -> Tables:
    """Every table counts each true class once. Make them agree on the best estimate of its size."""
    confusion, histograms = tables.confusion, tables.histograms
    size, _, bins = histograms.shape
    in_confusion, in_histograms = confusion.sum(axis=1), histograms.sum(axis=2)
    best = (in_confusion / size + in_histograms.sum(axis=0) / bins) / (1 / size + size / bins)
    return Tables(
        confusion=kept[:, None] * (confusion + (best - in_confusion)[:, None] / size),
        histograms=kept[:, None] * (histograms + (best - in_histograms)[..., None] / bins),
    )


def _sampling_error(metric: Metric, tables: Tables) -> Floats:
    """Clipping leaves each patient about one count. The histograms may be fully correlated."""
    in_confusion = np.sqrt((metric.by_confusion**2 * tables.confusion).sum(axis=(1, 2)))
    in_histograms = np.sqrt((metric.by_histograms**2 * tables.histograms).sum(axis=(2, 3)))
    return in_confusion + in_histograms.sum(axis=1)


def _around(value: float, half: float, cases: float) -> Estimate:
    value = min(max(value, 0), 1)
    # Where every case was right, the counts show no sampling error, yet there is one.
    low, high = wilson(value, 0, cases) if value in (0, 1) else (value, value)
    return estimate_of(np.clip([min(low, value - half), value, max(high, value + half)], 0, 1))
