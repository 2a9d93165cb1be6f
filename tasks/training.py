"""One study from first count to final metrics. It is the same for every task and engine."""

from collections.abc import Sequence
from pathlib import Path

from core.errors import InputError
from core.federation.minimum import settle
from core.federation.query import Ask
from core.learning.classification import evaluate_classes
from core.learning.ensemble import choose_ensembles
from core.learning.flow import CountFlow
from core.learning.learner import Plan
from core.learning.regression import evaluate_numbers
from core.learning.results import TaskResult
from core.learning.workbench import Workbench
from core.version import VERSION
from tasks.catalogue import task_named
from tasks.model import Model
from tasks.study import Study

UNLABELLED = "no label"


def train(
    ask: Ask,
    study: Study,
    bench: Workbench,
    *,
    sites: Sequence[str],
    minimum: int,
    synthetic: bool,
    checkpoints: Path | None = None,
) -> tuple[Model, TaskResult]:
    task, learner = task_named(study.task), study.recipe.learner
    flow = ask(CountFlow(reasons=(*task.reasons, UNLABELLED)))
    census = settle(
        ask,
        study.targets,
        learner.counted(),
        minimum=minimum,
        merges=study.recipe.merge,
        leave_out=study.recipe.leave_out,
    )
    plan = Plan(census, study.folding, bench, study.seed, checkpoints)
    fitted = learner.fit(ask, plan)
    if not fitted.members:
        raise InputError(" ".join(["Nothing could be trained.", *census.notes, *fitted.notes]))
    ensembles = choose_ensembles(ask, plan, fitted.targets, study.recipe.fusion)
    targets = tuple(target for target in plan.targets if target.name in ensembles)
    classes = evaluate_classes(ask, [each for each in targets if not each.numeric], ensembles)
    numbers = evaluate_numbers(ask, [each for each in targets if each.numeric], ensembles)
    model = Model(
        version=VERSION,
        task=task.name,
        synthetic=synthetic,
        rules=study.rules,
        targets=targets,
        preparer=fitted.preparer,
        members=fitted.members,
        fusions={target: ensemble.best for target, ensemble in ensembles.items()},
        guarded=tuple(name for name in study.recipe.guarded if name in fitted.members),
        thresholds={target: found.ensemble.threshold for target, found in numbers.items()},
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
        holds_out=learner.holds_out,
        flow=flow,
        notes=(*study.rules.notes(), *census.notes, *fitted.notes),
        targets={**classes, **numbers},
        exhibits=fitted.exhibits,
    )
