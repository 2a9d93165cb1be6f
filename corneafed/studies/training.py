"""One study from first count to final metrics. It is the same for every task and engine."""

from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.resources import Workbench
from corneafed.common.version import VERSION
from corneafed.evaluation.analyses.analysis import Scored, analyse, withheld_for_privacy
from corneafed.evaluation.analyses.calibration import CountMix
from corneafed.evaluation.analyses.operating_point import choose_flags
from corneafed.evaluation.classification import evaluate_classes
from corneafed.evaluation.dp_metrics import (
    evaluate_privately,
    noisy_flow,
)
from corneafed.evaluation.ensemble import KeepVerdicts, calibrate_ensembles, choose_ensembles
from corneafed.evaluation.interfaces import Fitted, Plan
from corneafed.evaluation.regression import evaluate_numbers
from corneafed.evaluation.results import ClassResult, NumberResult, TaskResult
from corneafed.federation.minimum.coordinator import settle
from corneafed.federation.minimum.site import COUNTS
from corneafed.federation.query import Ask
from corneafed.studies.protocol import TrainingStudy
from corneafed.studies.registry import task_named
from corneafed.studies.run_context import Setting
from corneafed.studies.saved_model import Model


def train(
    ask: Ask,
    study: TrainingStudy,
    bench: Workbench,
    setting: Setting,
    checkpoints: Path | None = None,
) -> tuple[Model, TaskResult]:
    learner, noise = study.recipe.learner, setting.deviations
    sites, minimum = setting.sites, setting.minimum
    flow = setting.flow(ask, study)
    census = settle(
        ask,
        study.targets,
        learner.counted(),
        minimum=minimum,
        merges=study.recipe.merge,
        leave_out=study.recipe.leave_out,
        noise=noise.get(COUNTS),
    )
    reference = task_named(study.task).reference() if noise else ()
    plan = Plan(census, study.folding, bench, study.seed, checkpoints, noise, reference)
    fitted = learner.fit(ask, plan)
    if not fitted.members:
        raise InputError(" ".join(["Nothing could be trained.", *census.notes, *fitted.notes]))
    if noise:
        scored, results = {}, evaluate_privately(ask, plan, fitted)
        analyses = {name: withheld_for_privacy(found.target) for name, found in results.items()}
    else:
        scored = _evaluate(ask, plan, fitted, study)
        results = {name: each.result for name, each in scored.items()}
        by_site = len(sites) > 1 and not learner.holds_out
        analyses = analyse(ask, scored, sites=sites, minimum=minimum, leaves_sites_out=by_site)
    model = Model(
        version=VERSION,
        task=study.task,
        synthetic=setting.synthetic,
        privacy=study.privacy,
        rules=study.rules,
        targets=tuple(found.target for found in results.values()),
        declared=study.targets,
        renamed=census.renamed,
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
    return model, setting.result(
        study,
        flow=flow or noisy_flow(plan),
        notes=(*census.notes, *fitted.notes),
        trained={
            name: dict(zip(it.result.target.classes, census.patients(name).tolist(), strict=True))
            for name, it in scored.items()
        },
        targets=results,
        analyses=analyses,
        exhibits=fitted.exhibits,
    )


def _evaluate(ask: Ask, plan: Plan, fitted: Fitted, study: TrainingStudy) -> dict[str, Scored]:
    ensembles = choose_ensembles(ask, plan, fitted.targets, study.recipe.fusion)
    ensembles = calibrate_ensembles(ask, plan, ensembles)
    targets = [target for target in plan.targets if target.name in ensembles]
    classes = [target for target in targets if not target.numeric]
    ask.tell(KeepVerdicts(by_target={name: each.by_fold for name, each in ensembles.items()}))
    mixes = ask.each({target.name: CountMix(target=target.name) for target in classes})
    flags = choose_flags(ask, targets, ensembles, study.sensitivity) if study.sensitivity else {}
    results: dict[str, ClassResult | NumberResult] = {
        **evaluate_classes(ask, classes, ensembles),
        **evaluate_numbers(ask, [each for each in targets if each.numeric], ensembles),
    }
    return {
        name: Scored(found, ensembles[name].by_fold, mixes.get(name), flags.get(name))
        for name, found in results.items()
    }
