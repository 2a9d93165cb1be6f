"""Runs every analysis of an exact run, batching the queries into few round trips."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from corneafed.data.cases import Target
from corneafed.evaluation.analyses.calibration import Risks, calibration
from corneafed.evaluation.analyses.grid import CountGrid, grid
from corneafed.evaluation.analyses.operating_point import (
    OperatingThreshold,
    ThresholdedSlice,
    flag_classes,
)
from corneafed.evaluation.analyses.scorecards import scorecards
from corneafed.evaluation.analyses.sites import SiteFigures, WithoutSite
from corneafed.evaluation.analyses.subgroups import CheckGroups, CountGroups, Split, Within
from corneafed.evaluation.classification import EvalSlice, Tabulate, evaluate_slices
from corneafed.evaluation.ensemble import Scorer
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.results import (
    Analyses,
    ClassResult,
    NumberResult,
    OperatingPoint,
    Scorecard,
    Withheld,
)
from corneafed.federation.query import Aggregator, Query

_WITHHELD_FOR_DP = Withheld(
    why="It would have taken privacy budget from the model and its main figures."
)


@dataclass(frozen=True)
class ScoredEnsemble:
    """One target's ensemble and its headline result. The sites hold its predictions."""

    result: ClassResult | NumberResult
    by_fold: tuple[Fusion, ...]
    prevalence: tuple[float, ...] | None  # the class mix that risks refer to; None if no risks
    # The saved model's operating threshold, and the one for each fold.
    flag: tuple[OperatingThreshold, tuple[float, ...]] | None


def withheld_for_privacy(target: Target, *, flagged: bool = False) -> Analyses:
    """The analyses of a private run: each one that applies is marked as withheld.

    `flagged` says whether the target has an operating threshold.
    """
    return Analyses(
        calibration=None if target.numeric else _WITHHELD_FOR_DP,
        operating_point=_WITHHELD_FOR_DP if flagged else None,
        grid=_WITHHELD_FOR_DP if target.numeric else None,
        without_site=_WITHHELD_FOR_DP,
        sites=_WITHHELD_FOR_DP,
        subgroups={"age": _WITHHELD_FOR_DP, "sex": _WITHHELD_FOR_DP},
    )


def analyse(
    aggregator: Aggregator,
    scored: Mapping[str, ScoredEnsemble],
    *,
    sites: Sequence[str],
    minimum: int,
    leaves_sites_out: bool,
) -> dict[str, Analyses]:
    """Query the sites for every analysis, and return the results by target.

    `leaves_sites_out` says whether the sites hold leave-one-site-out predictions.
    """
    first = {
        name: _first_queries(name, ensemble, leaves_sites_out) for name, ensemble in scored.items()
    }
    answers = aggregator.sum_many(
        {(name, key): query for name in first for key, query in first[name].items()}
    )
    checks = {
        name: CheckGroups(count=first[name]["groups"], pooled=tuple(answers[name, "groups"]))
        for name in scored
    }
    splits = aggregator.sum_many(checks)
    cards = scorecards(
        aggregator,
        {
            (name, key): (ensemble.result.target, scorer)
            for name, ensemble in scored.items()
            for key, scorer in _scorers_to_compare(ensemble, splits[name], leaves_sites_out).items()
        },
    )
    points = _operating_points(aggregator, scored)

    def subgroups(name: str, factor: str) -> dict[str, Scorecard] | Withheld | None:
        if split := splits[name].get(factor):
            return {group: cards[name, group] for group in split.names()}
        why = f"A group had fewer than {minimum} patients of some class, in all or beyond one site."
        return None if checks[name].unrecorded(factor) == 1 else Withheld(why=why)

    analyses = {}
    for name, ensemble in scored.items():
        target, calibrated = ensemble.result.target, None
        if isinstance(ensemble.result, ClassResult) and ensemble.prevalence:
            calibrated = (
                calibration(answers[name, "risks"], overall, ensemble.prevalence, minimum=minimum)
                if (overall := ensemble.result.overall).patients >= minimum
                else Withheld(why=f"Fewer than {minimum} patients were scored.")
            )
        analyses[name] = Analyses(
            calibration=calibrated,
            grid=grid(target, answers[name, "grid"], minimum=minimum) if target.numeric else None,
            operating_point=points.get(name),
            without_site=cards.get((name, None)),
            sites=dict(zip(sites, answers[name, "site"], strict=True)),
            each_without_site=dict(
                zip(sites, answers.get((name, "site left out"), ()), strict=False)
            ),
            subgroups={factor: subgroups(name, factor) for factor in ("age", "sex")},
        )
    return analyses


def _first_queries(name: str, ensemble: ScoredEnsemble, leaves_sites_out: bool) -> dict[str, Any]:
    target = ensemble.result.target
    queries: dict[str, Query[Any]] = {
        "groups": CountGroups(target=name, by_fold=ensemble.by_fold),
        "site": SiteFigures(target=name, scorer=ensemble.by_fold),
    }
    if leaves_sites_out:
        queries["site left out"] = SiteFigures(
            target=name, scorer=WithoutSite(by_fold=ensemble.by_fold)
        )
    if target.numeric:
        queries["grid"] = CountGrid(target=name, scorer=ensemble.by_fold)
    elif ensemble.prevalence:
        risks = Risks(by_fold=ensemble.by_fold, prevalence=ensemble.prevalence)
        queries["risks"] = Tabulate(
            view=EvalSlice(target=name, scorer=risks, classes=(*target.classes,))
        )
    return queries


def _scorers_to_compare(
    ensemble: ScoredEnsemble, splits: Mapping[str, Split], leaves_sites_out: bool
) -> dict[str | None, Scorer]:
    """The scorer of each subgroup under its name, and of leave-one-site-out under None."""
    scorers: dict[str | None, Scorer] = {
        name: Within(by_fold=ensemble.by_fold, split=split, group=group)
        for split in splits.values()
        for group, name in enumerate(split.names())
    }
    return scorers | ({None: WithoutSite(by_fold=ensemble.by_fold)} if leaves_sites_out else {})


def _operating_points(
    aggregator: Aggregator, scored: Mapping[str, ScoredEnsemble]
) -> dict[str, OperatingPoint]:
    flags = {name: ensemble.flag for name, ensemble in scored.items() if ensemble.flag}
    slices = {
        name: ThresholdedSlice(
            target=name,
            scorer=scored[name].by_fold,
            classes=flag_classes(scored[name].result.target),
            thresholds=thresholds,
        )
        for name, (_, thresholds) in flags.items()
    }
    return {
        name: OperatingPoint(
            sensitivity=flags[name][0].sensitivity,
            threshold=flags[name][0].threshold,
            found=performance,
            claim=flags[name][0].claim(),
        )
        for name, performance in evaluate_slices(aggregator, slices).items()
    }
