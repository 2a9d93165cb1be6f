"""Pooled classification metrics of members and ensembles, from summed counts and histograms."""

from collections.abc import Mapping, Sequence
from typing import Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from corneafed.common.arrays import Floats, Ints
from corneafed.common.spec import Variant
from corneafed.data.cases import Target
from corneafed.evaluation.ensemble import (
    DerivedOutputs,
    Ensemble,
    Scorer,
    on_every_fold,
    outputs_of,
)
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.metrics import (
    MetricTables,
    bin_of,
    binning_bound,
    coarse_bin_of,
    compute_metrics,
    one_against_rest,
    wilson,
)
from corneafed.evaluation.predictions import eval_mask
from corneafed.evaluation.results import (
    Candidate,
    ClassResult,
    Comparison,
    Estimate,
    Performance,
    Rates,
)
from corneafed.federation.contributions import Contributions, Rows, Tally, by_patient
from corneafed.federation.query import Aggregator, Bound, Statistic
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext

K = TypeVar("K")

METRICS, PRIOR_ONLY = "metrics", "no-patient-data floor"  # purposes in a private run
BINS = 512
_CANDIDATE_BINS = 128  # there are many candidates, and they get no interval
_ROC_STEPS = np.linspace(0, 1, 51)  # coarse, so that the report holds no point per patient
_RECALL_STEPS = np.linspace(0.05, 1, 20)

TRAINED_ON_EACH_OTHER = StateKey[bool]("predictions are leave-one-patient-out")


class EvalSlice(Variant):
    """What to evaluate: one scorer's predictions, on the scored folds, among some classes."""

    kind = "view"

    target: str
    scorer: Scorer
    classes: tuple[str, ...]
    bins: int = Field(BINS, ge=3, le=BINS)
    coarse: bool = False  # use a few bins centred on chance, for counts that get DP noise

    @model_validator(mode="after")
    def _check_bins(self) -> Self:
        if self.bins > max_bins(self.scorer):
            raise ValueError(f"those scores may have {max_bins(self.scorer)} bins at most")
        return self

    def cells(self, site: SiteContext) -> tuple[Ints, Ints, Ints, Ints]:
        """Each evaluated case's patient, true class, predicted class and score bins.

        The first three arrays are `(cases,)`, and the bins are `(cases, classes)`.
        """
        outputs = outputs_of(self.scorer, site, self.target)
        columns = [list(site.targets[self.target].classes).index(name) for name in self.classes]
        is_class = site.classes(self.target)[:, None] == columns
        cases = eval_mask(site, self.target, outputs, site.folding.scored) & is_class.any(axis=1)
        weights = outputs[cases][:, columns] + np.finfo(float).tiny
        binning = coarse_bin_of if self.coarse else bin_of
        bins = binning(weights / weights.sum(axis=1, keepdims=True), self.bins)
        return site.patients[cases], is_class[cases].argmax(axis=1), weights.argmax(axis=1), bins


def max_bins(scorer: Scorer) -> int:
    """The most bins that a histogram of this scorer's predictions may have."""
    return (isinstance(scorer, DerivedOutputs) and scorer.most_bins) or BINS


class Tabulate(Statistic[MetricTables]):
    """Sums the confusion matrix and the score histograms of one slice."""

    kind = "tabulate"

    view: EvalSlice
    purpose: str = METRICS

    def bound(self) -> Bound:
        return Bound(self.purpose, (1 + len(self.view.classes)) ** 0.5)

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        patients, truth, predicted, bins = self.view.cells(site)
        size = len(self.view.classes)
        scored_class = np.tile(np.arange(size), len(truth))
        return [
            Tally(patients, (truth, predicted), (size, size)),
            Tally(
                patients.repeat(size),
                (scored_class, truth.repeat(size), bins.ravel()),
                (size, size, self.view.bins),
            ),
        ]

    def read(self, totals: Sequence[Floats]) -> MetricTables:
        return MetricTables(confusion=totals[0], histograms=totals[1])


class Influence(Statistic[Performance]):
    """Sums each patient's squared influence on each metric, which gives the intervals."""

    kind = "influence"
    wide = True

    view: EvalSlice
    tables: MetricTables

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        patients, truth, predicted, bins = self.view.cells(site)
        scored_class = np.arange(len(self.view.classes))
        contributions, metrics = [], compute_metrics(self.tables)
        inflation = _inflation(site, metrics["macro_auc"].value[0])
        for metric in metrics.values():
            by_case = metric.by_confusion[:, truth, predicted]
            by_case += metric.by_histograms[:, scored_class, truth[:, None], bins].sum(axis=-1)
            distinct, influence = by_patient(patients, np.nan_to_num(by_case.T))
            contributions.append(Rows(distinct, inflation * influence**2))
        return [Rows(distinct, np.ones(len(distinct))), *contributions]

    def read(self, totals: Sequence[Floats]) -> Performance:
        patients, *variances = totals
        confusion, classes = self.tables.confusion, self.view.classes
        independent = patients / max(confusion.sum(), 1)
        estimates = {
            name: list(map(_estimate, metric.value, variance, metric.cases * independent))
            for (name, metric), variance in zip(
                compute_metrics(self.tables).items(), variances, strict=True
            )
        }
        return summarise(self.tables, classes, estimates, patients=float(patients))


def _inflation(site: SiteContext, auc: float) -> float:
    """The factor on a variance, where each scored patient trained the others' models.

    With no signal, each pair of patients then enters a figure twice, which doubles its variance. A
    stronger signal leaves less to such pairs.
    """
    if site.folding.holds_out or not site.state.get(TRAINED_ON_EACH_OTHER):
        return 1
    return 1 + float(np.interp(np.nan_to_num(auc), (0.5, 1), (1, 0))) ** 2


def summarise(
    tables: MetricTables,
    classes: tuple[str, ...],
    estimates: Mapping[str, Sequence[Estimate | None]],
    *,
    patients: float,
) -> Performance:
    """Assemble a `Performance`. `estimates` needs every key that `compute_metrics` returns."""
    confusion = tables.confusion
    by_class = {
        name: Rates(**{rate: estimates[rate][k] for rate in Rates.model_fields})
        for k, name in enumerate(classes)
    }
    macro = Rates(**{rate: estimates[f"macro_{rate}"][0] for rate in Rates.model_fields})
    histograms = {
        name: (positives, negatives)
        for name, positives, negatives in zip(classes, *one_against_rest(tables), strict=True)
        if positives.any() and negatives.any()
    }
    return Performance(
        **dict(by_class[classes[1]] if len(classes) == 2 else macro),
        cases=round(confusion.sum()),
        patients=round(patients),
        accuracy=estimates["accuracy"][0],
        balanced_accuracy=macro.sensitivity,
        floor=confusion.sum(axis=1).max() / confusion.sum() if confusion.any() else None,
        auc_bound=binning_bound(tables),
        confusion=np.rint(confusion).astype(int).tolist(),
        by_class=by_class,
        roc={name: _roc(*each) for name, each in histograms.items()},
        precision_recall={name: _precision_recall(*each) for name, each in histograms.items()},
    )


def widened(performance: Performance, other: Performance) -> Performance:
    """The performance with each interval widened to take in that of `other`."""

    def hull(ours: Rates, theirs: Rates) -> dict[str, Estimate]:
        return {
            name: Estimate(value=a.value, low=min(a.low, b.low), high=max(a.high, b.high))
            for (name, a), (_, b) in zip(ours, theirs, strict=True)
            if isinstance(a, Estimate) and isinstance(b, Estimate)
        }

    by_class = {
        name: rates.model_copy(update=hull(rates, other.by_class[name]))
        for name, rates in performance.by_class.items()
    }
    return performance.model_copy(update={**hull(performance, other), "by_class": by_class})


def evaluate_slices(aggregator: Aggregator, slices: Mapping[K, EvalSlice]) -> dict[K, Performance]:
    """Metrics with intervals for each slice, in two round trips: counts, then influences."""
    tables = aggregator.sum_many({key: Tabulate(view=view) for key, view in slices.items()})
    return aggregator.sum_many(
        {key: Influence(view=view, tables=tables[key]) for key, view in slices.items()}
    )


def evaluate_classes(
    aggregator: Aggregator, targets: Sequence[Target], ensembles: Mapping[str, Ensemble]
) -> dict[str, ClassResult]:
    """Evaluate each class target's ensemble, members, candidate fusions and contrasts."""
    performances = evaluate_slices(
        aggregator,
        {
            (target.name, classes, member): EvalSlice(
                target=target.name, scorer=scorer, classes=classes
            )
            for target in targets
            for classes in (tuple(target.classes), *_contrasts(target))
            for member, scorer in ensembles[target.name].scorers().items()
        },
    )
    candidate_tables = aggregator.sum_many(
        {
            (target.name, fusion): Tabulate(
                view=EvalSlice(
                    target=target.name,
                    scorer=on_every_fold(fusion),
                    classes=tuple(target.classes),
                    bins=_CANDIDATE_BINS,
                )
            )
            for target in targets
            for fusion in ensembles[target.name].candidates
        }
    )

    def compare(target: str, classes: tuple[str, ...]) -> Comparison:
        members = {name: performances[target, classes, name] for name in ensembles[target].members}
        return Comparison(ensemble=performances[target, classes, None], members=members)

    return {
        target.name: ClassResult(
            **dict(compare(target.name, tuple(target.classes))),
            target=target,
            fusion=ensembles[target.name].best,
            candidates=tuple(
                _candidate(fusion, candidate_tables[target.name, fusion])
                for fusion in ensembles[target.name].candidates
            ),
            contrasts={" against ".join(p): compare(target.name, p) for p in _contrasts(target)},
        )
        for target in targets
    }


def _contrasts(target: Target) -> list[tuple[str, str]]:
    return [pair for pair in target.contrasts if set(pair) < set(target.classes)]


def _estimate(value: float, variance: float, cases: float) -> Estimate | None:
    if np.isnan(value):
        return None
    low, high = wilson(value, variance, cases)
    return Estimate(value=value, low=low, high=high)


def _candidate(fusion: Fusion, tables: MetricTables) -> Candidate:
    metrics = compute_metrics(tables)
    accuracy, balanced, auc = (
        None if np.isnan(value := metrics[name].value[0]) else value
        for name in ("accuracy", "macro_sensitivity", "macro_auc")
    )
    return Candidate(fusion=fusion, accuracy=accuracy, balanced_accuracy=balanced, auc=auc)


def _roc(positives: Floats, negatives: Floats) -> tuple[float, ...]:
    false, true = (np.append(0, h[::-1].cumsum()) / h.sum() for h in (negatives, positives))
    return tuple(np.interp(_ROC_STEPS, false, true).round(3).tolist())


def _precision_recall(positives: Floats, negatives: Floats) -> tuple[float, ...]:
    """At each step, the precision of the highest threshold that reaches that recall."""
    true, false = positives[::-1].cumsum(), negatives[::-1].cumsum()
    reached = np.searchsorted(true / true[-1], _RECALL_STEPS - 1e-9)
    return tuple((true[reached] / (true + false)[reached]).round(3).tolist())
