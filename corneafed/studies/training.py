"""One study from first count to final metrics. It is the same for every task and engine."""

from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.common.version import VERSION
from corneafed.evaluation.analyses.analysis import Scored, analyse, withheld_for_privacy
from corneafed.evaluation.analyses.calibration import CountMix
from corneafed.evaluation.analyses.operating_point import choose_thresholds
from corneafed.evaluation.classification import evaluate_classes
from corneafed.evaluation.dp_metrics import (
    evaluate_privately,
    noisy_flow,
)
from corneafed.evaluation.ensemble import KeepVerdicts, calibrate_ensembles, choose_ensembles
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.evaluation.regression import evaluate_numbers
from corneafed.evaluation.results import ClassResult, NumberResult, TaskResult
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.federation.minimum.site import COUNTS
from corneafed.federation.query import Aggregator
from corneafed.studies.protocol import TrainingStudy
from corneafed.studies.registry import task_named
from corneafed.studies.run_context import RunContext
from corneafed.studies.saved_model import Model


def train(
    aggregator: Aggregator,
    study: TrainingStudy,
    resources: Resources,
    context: RunContext,
    checkpoints: Path | None = None,
) -> tuple[Model, TaskResult]:
    learner, noise = study.recipe.learner, context.deviations
    sites, minimum = context.sites, context.minimum
    flow = context.flow(aggregator, study)
    cell_counts = suppress_small_cells(
        aggregator,
        study.targets,
        learner.counted(),
        minimum=minimum,
        merges=study.recipe.merge,
        leave_out=study.recipe.leave_out,
        noise=noise.get(COUNTS),
    )
    reference = task_named(study.task).reference() if noise else ()
    plan = FitContext(
        cell_counts, study.folding, resources, study.seed, checkpoints, noise, reference
    )
    fitted = learner.fit(aggregator, plan)
    if not fitted.members:
        raise InputError(" ".join(["Nothing could be trained.", *cell_counts.notes, *fitted.notes]))
    if noise:
        scored, results = {}, evaluate_privately(aggregator, plan, fitted)
        analyses = {name: withheld_for_privacy(found.target) for name, found in results.items()}
    else:
        scored = _evaluate(aggregator, plan, fitted, study)
        results = {name: each.result for name, each in scored.items()}
        by_site = len(sites) > 1 and not learner.holds_out
        analyses = analyse(
            aggregator, scored, sites=sites, minimum=minimum, leaves_sites_out=by_site
        )
    model = Model(
        version=VERSION,
        task=study.task,
        synthetic=context.synthetic,
        privacy=study.privacy,
        rules=study.rules,
        targets=tuple(found.target for found in results.values()),
        declared=study.targets,
        renamed=cell_counts.renamed,
        sites=sites,
        preparer=fitted.preparer,
        members=fitted.members,
        fusions={target: found.fusion for target, found in results.items()},
        guarded=tuple(name for name in study.recipe.guarded if name in fitted.members),
        thresholds={
            target: found.ensemble.threshold
            for target, found in results.items()
            if isinstance(found, NumberResult)
        },
        prevalence={name: each.prevalence for name, each in scored.items() if each.prevalence},
        flags={name: each.flag[0] for name, each in scored.items() if each.flag},
    )
    return model, context.result(
        study,
        flow=flow or noisy_flow(plan),
        notes=(*cell_counts.notes, *fitted.notes),
        trained={
            name: dict(
                zip(it.result.target.classes, cell_counts.patients(name).tolist(), strict=True)
            )
            for name, it in scored.items()
        },
        targets=results,
        analyses=analyses,
        exhibits=fitted.exhibits,
    )


def _evaluate(
    aggregator: Aggregator, plan: FitContext, fitted: Fitted, study: TrainingStudy
) -> dict[str, Scored]:
    ensembles = choose_ensembles(aggregator, plan, fitted.targets, study.recipe.fusion)
    ensembles = calibrate_ensembles(aggregator, plan, ensembles)
    targets = [target for target in plan.targets if target.name in ensembles]
    classes = [target for target in targets if not target.numeric]
    aggregator.notify(
        KeepVerdicts(by_target={name: each.by_fold for name, each in ensembles.items()})
    )
    mixes = aggregator.sum_many({target.name: CountMix(target=target.name) for target in classes})
    flags = (
        choose_thresholds(aggregator, targets, ensembles, study.sensitivity)
        if study.sensitivity
        else {}
    )
    results: dict[str, ClassResult | NumberResult] = {
        **evaluate_classes(aggregator, classes, ensembles),
        **evaluate_numbers(aggregator, [each for each in targets if each.numeric], ensembles),
    }
    return {
        name: Scored(found, ensembles[name].by_fold, mixes.get(name), flags.get(name))
        for name, found in results.items()
    }
