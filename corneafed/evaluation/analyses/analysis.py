"""Runs every analysis of an exact run, batching the queries into few round trips."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from corneafed.evaluation.analyses.alone import Alone, CheckAlone, CountAlone
from corneafed.evaluation.analyses.calibration import Risks, calibration
from corneafed.evaluation.analyses.detection import RISKS, CountFlagged, detection, table_thresholds
from corneafed.evaluation.analyses.grid import CountGrid, grid
from corneafed.evaluation.analyses.main_table import (
    WITHHELD_FOR_DP,
    main_table,
    row_alone,
    row_without_site,
)
from corneafed.evaluation.analyses.mix_ups import CountMixUps
from corneafed.evaluation.analyses.operating_point import (
    OperatingThreshold,
    ThresholdedSlice,
    flag_classes,
)
from corneafed.evaluation.analyses.paired import paired_differences
from corneafed.evaluation.analyses.recalibration import RefineCalibration
from corneafed.evaluation.analyses.scorecards import scorecards
from corneafed.evaluation.analyses.sites import SiteFigures, WithoutSite
from corneafed.evaluation.analyses.subgroups import CheckGroups, CountGroups, Split, Within
from corneafed.evaluation.classification import EvalSlice, Tabulate, evaluate_slices
from corneafed.evaluation.ensemble import DerivedOutputs, Scorer
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.results import (
    Analyses,
    Approach,
    Calibration,
    ClassResult,
    Detection,
    NumberResult,
    OperatingPoint,
    Scorecard,
    Withheld,
)
from corneafed.federation.query import Aggregator, Query

_Answers = Mapping[tuple[str, str | int], Any]  # by target and key


@dataclass(frozen=True)
class ScoredEnsemble:
    """One target's ensemble and its headline result. The sites hold its predictions."""

    result: ClassResult | NumberResult
    by_fold: tuple[Fusion, ...]
    prevalence: tuple[float, ...] | None  # the class mix that risks refer to; None if no risks
    # The saved model's operating threshold, and the one for each fold.
    flag: tuple[OperatingThreshold, tuple[float, ...]] | None


def withheld_for_privacy(result: ClassResult | NumberResult, *, flagged: bool = False) -> Analyses:
    """The analyses of a private run: each one that applies is marked as withheld.

    `flagged` says whether the target has an operating threshold.
    """
    target = result.target
    return Analyses(
        detection=detection(result).model_copy(update={"withheld": WITHHELD_FOR_DP.why}),
        calibration=None if target.numeric else WITHHELD_FOR_DP,
        operating_point=WITHHELD_FOR_DP if flagged else None,
        grid=WITHHELD_FOR_DP if target.numeric else None,
        without_site=WITHHELD_FOR_DP,
        sites=WITHHELD_FOR_DP,
        subgroups={"age": WITHHELD_FOR_DP, "sex": WITHHELD_FOR_DP},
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

    `leaves_sites_out` says whether the sites hold the predictions of the main table:
    leave-one-site-out, and those of their local baselines.
    """
    first = {
        name: _first_queries(name, ensemble, leaves_sites_out) for name, ensemble in scored.items()
    }
    answers: dict[tuple[str, str | int], Any] = aggregator.sum_many(
        {(name, key): query for name in first for key, query in first[name].items()}
    )
    second = {name: _second_queries(name, first[name], answers) for name in scored}
    answers |= aggregator.sum_many(
        {(name, key): query for name in second for key, query in second[name].items()}
    )
    splits = {name: answers[name, "splits"] for name in scored}
    others = {
        (name, approach): (ensemble.result.target, scorer)
        for name, ensemble in scored.items()
        if leaves_sites_out
        for approach, scorer in _other_approaches(ensemble, answers[name, "alone passes"]).items()
    }
    groups = {
        (name, key): (ensemble.result.target, scorer)
        for name, ensemble in scored.items()
        for key, scorer in _subgroup_scorers(ensemble, splits[name]).items()
    }
    cards = scorecards(aggregator, {**groups, **others})
    differences = paired_differences(aggregator, others)
    points = _operating_points(aggregator, scored, answers)

    def subgroups(name: str, factor: str) -> dict[str, Scorecard] | Withheld | None:
        if split := splits[name].get(factor):
            return {group: cards[name, group] for group in split.names()}
        why = f"A group had fewer than {minimum} patients of some class, in all or beyond one site."
        return None if second[name]["splits"].unrecorded(factor) == 1 else Withheld(why=why)

    analyses = {}
    for name, ensemble in scored.items():
        result, target, approaches = ensemble.result, ensemble.result.target, {}
        alone, without_site = (name, Approach.ALONE), (name, Approach.WITHOUT_SITE)
        if leaves_sites_out:
            counts = answers[name, "alone"]
            approaches = main_table(
                result,
                row_alone(
                    target, cards.get(alone), differences.get(alone, ()), counts, minimum=minimum
                ),
                row_without_site(result, cards[without_site], differences[without_site]),
            )
        analyses[name] = Analyses(
            approaches=approaches,
            detection=_detection(name, ensemble, answers, minimum),
            calibration=_calibration(name, ensemble, answers, minimum),
            grid=grid(target, answers[name, "grid"], minimum=minimum) if target.numeric else None,
            operating_point=points.get(name),
            without_site=cards.get(without_site),
            sites=dict(zip(sites, answers[name, "site"], strict=True)),
            each_without_site=dict(
                zip(sites, answers.get((name, "site left out"), ()), strict=False)
            ),
            subgroups={factor: subgroups(name, factor) for factor in ("age", "sex")},
            mislabelled_sites=answers[name, "mix-ups"],
        )
    return analyses


def _first_queries(name: str, ensemble: ScoredEnsemble, leaves_sites_out: bool) -> dict[str, Any]:
    target = ensemble.result.target
    queries: dict[str, Query[Any]] = {
        "groups": CountGroups(target=name, by_fold=ensemble.by_fold),
        "site": SiteFigures(target=name, scorer=ensemble.by_fold),
        "mix-ups": CountMixUps.of(ensemble.result, ensemble.by_fold),
        "thresholds": CountFlagged(
            target=name, scorer=ensemble.by_fold, thresholds=table_thresholds(target)
        ),
    }
    if ensemble.flag:
        queries["saved threshold"] = CountFlagged(
            target=name, scorer=ensemble.by_fold, thresholds=(ensemble.flag[0].threshold,)
        )
    if leaves_sites_out:
        queries["alone"] = CountAlone(target=name, scorer=Alone(by_fold=ensemble.by_fold))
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
        queries["decisions"] = CountFlagged(target=name, scorer=risks, thresholds=RISKS)
    return queries


def _second_queries(name: str, first: Mapping[str, Any], answers: _Answers) -> dict[str | int, Any]:
    """The queries that need the first answers. A calibration line's key is its class's position."""
    queries: dict[str | int, Query[Any]] = {
        "splits": CheckGroups(count=first["groups"], pooled=tuple(answers[name, "groups"]))
    }
    if counts := answers.get((name, "alone")):
        queries["alone passes"] = CheckAlone(
            count=first["alone"], patients=counts.patients, sites=counts.sites
        )
    if "risks" in first:
        lines = RefineCalibration.of(name, first["risks"].view.scorer, answers[name, "risks"])
        queries.update(lines.items())
    return queries


def _subgroup_scorers(ensemble: ScoredEnsemble, splits: Mapping[str, Split]) -> dict[str, Scorer]:
    return {
        name: Within(by_fold=ensemble.by_fold, split=split, group=group)
        for split in splits.values()
        for group, name in enumerate(split.names())
    }


def _other_approaches(ensemble: ScoredEnsemble, alone_passes: bool) -> dict[str, DerivedOutputs]:
    scorers: dict[str, DerivedOutputs] = {
        Approach.WITHOUT_SITE: WithoutSite(by_fold=ensemble.by_fold)
    }
    return scorers | ({Approach.ALONE: Alone(by_fold=ensemble.by_fold)} if alone_passes else {})


def _calibration(
    name: str, ensemble: ScoredEnsemble, answers: _Answers, minimum: int
) -> Calibration | Withheld | None:
    if not (isinstance(ensemble.result, ClassResult) and ensemble.prevalence):
        return None
    if (overall := ensemble.result.overall).patients < minimum:
        return Withheld(why=f"Fewer than {minimum} patients were scored.")
    curves = calibration(answers[name, "risks"], overall, ensemble.prevalence, minimum=minimum)
    lines = {c: answers.get((name, position)) for position, c in enumerate(overall.by_class)}
    return curves.model_copy(
        update={
            "slope": {c: line and line.slope for c, line in lines.items()},
            "intercept": {c: line and line.intercept for c, line in lines.items()},
        }
    )


def _detection(name: str, ensemble: ScoredEnsemble, answers: _Answers, minimum: int) -> Detection:
    table = answers[name, "thresholds"]
    if table.patients.min() < minimum:
        why = f"Fewer than {minimum} patients were scored on one side."
        return detection(ensemble.result).model_copy(update={"withheld": why})
    return detection(ensemble.result, table, answers.get((name, "decisions")))


def _operating_points(
    aggregator: Aggregator, scored: Mapping[str, ScoredEnsemble], answers: _Answers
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
            specificity=answers[name, "saved threshold"].rows()[0].specificity,
        )
        for name, performance in evaluate_slices(aggregator, slices).items()
    }
