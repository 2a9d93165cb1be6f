"""All the analyses of an exact run, in few exchanges."""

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
from corneafed.evaluation.analyses.sites import OwnFigures, WithoutSite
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

_PRIVATE = Withheld(why="It would have taken privacy budget from the model and its main figures.")


@dataclass(frozen=True)
class Scored:
    """One target's ensemble, as the sites hold its outputs."""

    result: ClassResult | NumberResult
    by_fold: tuple[Fusion, ...]
    prevalence: tuple[float, ...] | None  # to which its risks refer, if it gives any
    flag: tuple[OperatingThreshold, tuple[float, ...]] | None  # with each fold's threshold


def withheld_for_privacy(target: Target, *, flagged: bool = False) -> Analyses:
    return Analyses(
        calibration=None if target.numeric else _PRIVATE,
        operating_point=_PRIVATE if flagged else None,
        grid=_PRIVATE if target.numeric else None,
        without_site=_PRIVATE,
        sites=_PRIVATE,
        subgroups={"age": _PRIVATE, "sex": _PRIVATE},
    )


def analyse(
    aggregator: Aggregator,
    scored: Mapping[str, Scored],
    *,
    sites: Sequence[str],
    minimum: int,
    leaves_sites_out: bool,
) -> dict[str, Analyses]:
    first = {name: _first_queries(name, it, leaves_sites_out) for name, it in scored.items()}
    answers = aggregator.sum_many(
        {(name, key): it for name in first for key, it in first[name].items()}
    )
    checks = {
        name: CheckGroups(count=first[name]["groups"], pooled=tuple(answers[name, "groups"]))
        for name in scored
    }
    splits = aggregator.sum_many(checks)
    cards = scorecards(
        aggregator,
        {
            (name, key): (it.result.target, scorer)
            for name, it in scored.items()
            for key, scorer in _compared(it, splits[name], leaves_sites_out).items()
        },
    )
    points = _operating_points(aggregator, scored)

    def subgroups(name: str, factor: str) -> dict[str, Scorecard] | Withheld | None:
        if split := splits[name].get(factor):
            return {group: cards[name, group] for group in split.names()}
        why = f"A group had fewer than {minimum} patients of some class, in all or beyond one site."
        return None if checks[name].unrecorded(factor) == 1 else Withheld(why=why)

    found = {}
    for name, it in scored.items():
        target, calibrated = it.result.target, None
        if isinstance(it.result, ClassResult) and it.prevalence:
            calibrated = (
                calibration(answers[name, "risks"], whole, it.prevalence, minimum=minimum)
                if (whole := it.result.overall).patients >= minimum
                else Withheld(why=f"Fewer than {minimum} patients were scored.")
            )
        found[name] = Analyses(
            calibration=calibrated,
            grid=grid(target, answers[name, "grid"], minimum=minimum) if target.numeric else None,
            operating_point=points.get(name),
            without_site=cards.get((name, None)),
            sites=dict(zip(sites, answers[name, "own"], strict=True)),
            each_without_site=dict(
                zip(sites, answers.get((name, "own without"), ()), strict=False)
            ),
            subgroups={factor: subgroups(name, factor) for factor in ("age", "sex")},
        )
    return found


def _first_queries(name: str, it: Scored, leaves_sites_out: bool) -> dict[str, Any]:
    target = it.result.target
    queries: dict[str, Query[Any]] = {
        "groups": CountGroups(target=name, by_fold=it.by_fold),
        "own": OwnFigures(target=name, scorer=it.by_fold),
    }
    if leaves_sites_out:
        queries["own without"] = OwnFigures(target=name, scorer=WithoutSite(by_fold=it.by_fold))
    if target.numeric:
        queries["grid"] = CountGrid(target=name, scorer=it.by_fold)
    elif it.prevalence:
        risks = Risks(by_fold=it.by_fold, prevalence=it.prevalence)
        queries["risks"] = Tabulate(
            view=EvalSlice(target=name, scorer=risks, classes=(*target.classes,))
        )
    return queries


def _compared(
    it: Scored, splits: Mapping[str, Split], leaves_sites_out: bool
) -> dict[str | None, Scorer]:
    """Each subgroup under its name, and leave-one-site-out under None."""
    scorers: dict[str | None, Scorer] = {
        name: Within(by_fold=it.by_fold, split=split, group=group)
        for split in splits.values()
        for group, name in enumerate(split.names())
    }
    return scorers | ({None: WithoutSite(by_fold=it.by_fold)} if leaves_sites_out else {})


def _operating_points(
    aggregator: Aggregator, scored: Mapping[str, Scored]
) -> dict[str, OperatingPoint]:
    flags = {name: it.flag for name, it in scored.items() if it.flag}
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
        name: OperatingPoint(**dict(flags[name][0]), found=found)
        for name, found in evaluate_slices(aggregator, slices).items()
    }
