"""Evaluates a run's predictions, in the same way for a newly trained model and a saved one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from corneafed.data.cases import Target
from corneafed.evaluation.analyses.analysis import ScoredEnsemble, analyse, withheld_for_privacy
from corneafed.evaluation.analyses.operating_point import OperatingThreshold
from corneafed.evaluation.case_outcomes import CountCaseOutcomes
from corneafed.evaluation.classification import evaluate_classes
from corneafed.evaluation.dp_metrics import evaluate_with_dp
from corneafed.evaluation.ensemble import Ensemble, KeepEnsemblePredictions
from corneafed.evaluation.interfaces import FitContext
from corneafed.evaluation.regression import evaluate_numbers
from corneafed.evaluation.results import Analyses, ClassResult, Flow, NumberResult
from corneafed.federation.query import Aggregator


@dataclass(frozen=True)
class DecisionRules:
    """How members' predictions become decisions. Every field is keyed by target."""

    ensembles: Mapping[str, Ensemble]
    # For numeric targets, the estimate from which a case is put in the top band. If it is absent,
    # an exact run chooses it and a private run uses the band's edge.
    thresholds: Mapping[str, float] = field(default_factory=dict)
    prevalence: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    # The saved model's operating threshold, and the one for each fold.
    flags: Mapping[str, tuple[OperatingThreshold, tuple[float, ...]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    """The headline results and the further analyses, by target."""

    results: dict[str, ClassResult | NumberResult]
    analyses: dict[str, Analyses]
    outcomes: dict[str, dict[str, int]] = field(default_factory=dict)  # as in `Flow`

    def completed(self, flow: Flow) -> Flow:
        """The flow from the run's start, with what became of its cases."""
        return flow.model_copy(update={"outcomes": self.outcomes})


def evaluate_predictions(
    aggregator: Aggregator,
    targets: Sequence[Target],
    rules: DecisionRules,
    *,
    sites: Sequence[str],
    minimum: int,
    dp: FitContext | None,
    leave_sites_out: bool = False,
    prior_only: Collection[str] = (),
) -> Evaluation:
    """Score the predictions that the sites hold, for each target that has an ensemble.

    `dp` is the context of a private run, and None in an exact one. `prior_only` names the targets
    for which the sites also hold the predictions of a model that saw no patient. With
    `leave_sites_out` they hold those of the main table's other rows.
    """
    ensembles = rules.ensembles
    targets = [target for target in targets if target.name in ensembles]
    by_fold = {name: ensemble.by_fold for name, ensemble in ensembles.items()}
    aggregator.notify(KeepEnsemblePredictions(by_target=by_fold))
    if dp:
        results = evaluate_with_dp(aggregator, dp, ensembles, rules.thresholds, prior_only)
        withheld = {
            name: withheld_for_privacy(result, flagged=name in rules.flags)
            for name, result in results.items()
        }
        return Evaluation(results, withheld)
    numeric = [target for target in targets if target.numeric]
    results = {
        **evaluate_classes(aggregator, [each for each in targets if not each.numeric], ensembles),
        **evaluate_numbers(aggregator, numeric, ensembles, fixed=rules.thresholds),
    }
    scored = {
        name: ScoredEnsemble(
            result, by_fold[name], rules.prevalence.get(name), rules.flags.get(name)
        )
        for name, result in results.items()
    }
    analyses = analyse(
        aggregator, scored, sites=sites, minimum=minimum, leaves_sites_out=leave_sites_out
    )
    outcomes = aggregator.sum_many({name: CountCaseOutcomes(target=name) for name in results})
    return Evaluation(results, analyses, outcomes)
