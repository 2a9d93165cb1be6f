"""One study from first count to final metrics. It is the same for every task and engine."""

from collections.abc import Sequence
from pathlib import Path

from core.errors import InputError
from core.federation.budget import Demand, NoisePlan, calibrate
from core.federation.census import COUNTS
from core.federation.minimum import settle
from core.federation.query import Ask
from core.learning.classification import evaluate_classes
from core.learning.ensemble import choose_ensembles
from core.learning.flow import CountFlow
from core.learning.fusion import Search
from core.learning.learner import Fitted, Plan
from core.learning.private.evaluation import (
    evaluate_privately,
    metric_demands,
    noisy_flow,
    spending,
)
from core.learning.regression import evaluate_numbers
from core.learning.results import ClassResult, NumberResult, TaskResult
from core.learning.workbench import Workbench
from core.version import VERSION
from tasks.catalogue import task_named
from tasks.model import Model
from tasks.study import Study

UNLABELLED = "no label"
_COUNTS_SHARE = 0.04


def plan_noise(study: Study, *, shared: bool) -> NoisePlan | None:
    """All that `train` will release, if the study is private."""
    if study.privacy is None:
        return None
    demands = {COUNTS: Demand(_COUNTS_SHARE, folds=tuple(study.folding.training))}
    demands |= study.recipe.learner.demands(
        study.targets, study.folding, task_named(study.task).reference()
    )
    demands |= metric_demands(study.targets, study.folding)
    return calibrate(study.privacy, demands, shared=shared)


def train(
    ask: Ask,
    study: Study,
    bench: Workbench,
    *,
    sites: Sequence[str],
    minimum: int,
    synthetic: bool,
    checkpoints: Path | None = None,
    noise: NoisePlan | None = None,
) -> tuple[Model, TaskResult]:
    task, learner = task_named(study.task), study.recipe.learner
    deviations = noise.in_totals(sites=len(sites)) if noise else {}
    flow = None if noise else ask(CountFlow(reasons=(*task.reasons, UNLABELLED)))
    census = settle(
        ask,
        study.targets,
        learner.counted(),
        minimum=minimum,
        merges=study.recipe.merge,
        leave_out=study.recipe.leave_out,
        noise=deviations.get(COUNTS),
    )
    reference = task.reference() if noise else ()
    plan = Plan(census, study.folding, bench, study.seed, checkpoints, deviations, reference)
    fitted = learner.fit(ask, plan)
    if not fitted.members:
        raise InputError(" ".join(["Nothing could be trained.", *census.notes, *fitted.notes]))
    if noise:
        results = evaluate_privately(ask, plan, fitted)
    else:
        results = _evaluate(ask, plan, fitted, study.recipe.fusion)
    model = Model(
        version=VERSION,
        task=task.name,
        synthetic=synthetic,
        privacy=study.privacy,
        rules=study.rules,
        targets=tuple(found.target for found in results.values()),
        preparer=fitted.preparer,
        members=fitted.members,
        fusions={target: found.fusion for target, found in results.items()},
        guarded=tuple(name for name in study.recipe.guarded if name in fitted.members),
        thresholds={
            target: found.ensemble.threshold
            for target, found in results.items()
            if isinstance(found, NumberResult)
        },
    )
    return model, TaskResult(
        version=VERSION,
        task=task.name,
        title=task.title,
        caution=task.caution,
        recipe=study.recipe_name,
        synthetic=synthetic,
        sites=tuple(sites),
        minimum=minimum,
        privacy=study.privacy,
        holds_out=learner.holds_out,
        flow=flow or noisy_flow(plan),
        notes=(*study.rules.notes(), *census.notes, *fitted.notes),
        targets=results,
        exhibits=(*fitted.exhibits, *([spending(noise)] if noise else [])),
    )


def _evaluate(
    ask: Ask, plan: Plan, fitted: Fitted, search: Search
) -> dict[str, ClassResult | NumberResult]:
    ensembles = choose_ensembles(ask, plan, fitted.targets, search)
    targets = [target for target in plan.targets if target.name in ensembles]
    return {
        **evaluate_classes(ask, [each for each in targets if not each.numeric], ensembles),
        **evaluate_numbers(ask, [each for each in targets if each.numeric], ensembles),
    }
