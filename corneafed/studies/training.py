"""A training study, from first count to final metrics, for any task and learner."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.common.spec import within
from corneafed.common.version import VERSION
from corneafed.evaluation.analyses.calibration import CountPrevalence
from corneafed.evaluation.analyses.main_table import why_no_other_rows, with_federated_only
from corneafed.evaluation.analyses.operating_point import choose_thresholds
from corneafed.evaluation.appearance import Appearance, learn_appearances
from corneafed.evaluation.dp_metrics import noisy_flow
from corneafed.evaluation.ensemble import Ensemble, calibrate_ensembles, choose_ensembles
from corneafed.evaluation.evaluator import DecisionRules, evaluate_predictions
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.interfaces import FitContext, Fitted
from corneafed.evaluation.normal_ranges import normal_ranges
from corneafed.evaluation.results import NumberResult, TaskResult
from corneafed.features.joined import parts_of
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.federation.minimum.site import COUNTS
from corneafed.federation.query import Aggregator
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.local_baseline import TrainAlone
from corneafed.studies.plugin_use import plugins_in
from corneafed.studies.protocol import TrainingStudy
from corneafed.studies.registry import task_of
from corneafed.studies.run_context import RunContext
from corneafed.studies.saved_model import Model


@dataclass(frozen=True)
class Learnt:
    """A trained ensemble, whose predictions the sites hold."""

    fit: FitContext  # of the last fit, if there were two
    fitted: Fitted
    rules: DecisionRules
    notes: tuple[str, ...]


def learn(
    aggregator: Aggregator,
    study: TrainingStudy,
    resources: Resources,
    context: RunContext,
    checkpoints: Path | None = None,
) -> Learnt:
    """Apply the minimum cell size, fit the members, and fuse them."""
    learner, noise, minimum = study.recipe.learner, context.deviations, context.minimum
    apply_minimum = partial(
        suppress_small_cells,
        aggregator,
        study.targets,
        learner.counted(),
        minimum=minimum,
        merges=study.recipe.merge,
        leave_out=study.recipe.leave_out,
        noise=noise.get(COUNTS),
    )
    cell_counts = apply_minimum()
    reference = task_of(study).reference() if noise else ()
    fit = FitContext(
        cell_counts, study.folding, resources, study.seed, checkpoints, noise, reference
    )
    fitted = learner.fit(aggregator, replace(fit, apply_minimum=apply_minimum))
    if not fitted.members:
        raise InputError(" ".join(["Nothing could be trained.", *cell_counts.notes, *fitted.notes]))
    fit = fitted.last_fit or fit
    rules = _fixed_rules(fitted) if noise else _chosen_rules(aggregator, fit, fitted, study)
    notes = () if fit.folding.starts_over else cell_counts.notes
    return Learnt(fit, fitted, rules, (*notes, *fitted.notes))


def train(
    aggregator: Aggregator,
    study: TrainingStudy,
    resources: Resources,
    context: RunContext,
    checkpoints: Path | None = None,
) -> tuple[Model, TaskResult]:
    """Train an ensemble, and evaluate it.

    The learner may save its progress in `checkpoints`, so that an interrupted run can resume.
    """
    noise, sites, minimum = context.deviations, context.sites, context.minimum
    flow = context.flow(aggregator, study)
    learnt = learn(aggregator, study, resources, context, checkpoints)
    fit, fitted, rules = learnt.fit, learnt.fitted, learnt.rules
    absent = why_no_other_rows(private=bool(noise), sites=len(sites), folding=fit.folding)
    if not absent:
        aggregator.notify(_train_alone(study, fitted))
    evaluation = evaluate_predictions(
        aggregator,
        fit.targets,
        rules,
        sites=sites,
        minimum=minimum,
        dp=fit if noise else None,
        leave_sites_out=not absent,
        prior_only=fitted.prior_only,
    )
    results, patients = evaluation.results, fit.cell_counts.patients
    encoders = parts_of(*(each for member in fitted.members.values() for each in member.encoders()))
    model = Model(
        version=VERSION,
        task=study.task,
        declaration=study.declaration,
        synthetic=context.synthetic,
        privacy=study.privacy,
        rules=study.rules,
        measures=study.measures,
        reconciles=True,
        targets=tuple(result.target for result in results.values()),
        declared=study.targets,
        renamed=fit.cell_counts.renamed,
        sites=sites,
        preparer=fitted.preparer,
        members=fitted.members,
        fusions={target: result.fusion for target, result in results.items()},
        guarded=tuple(name for name in study.recipe.guarded if name in fitted.members),
        appearances={} if noise else _appearances(aggregator, fit, fitted, study),
        normal_ranges=normal_ranges(aggregator, fit, encoders),
        thresholds={
            target: result.ensemble.threshold
            for target, result in results.items()
            if isinstance(result, NumberResult)
        },
        prevalence=dict(rules.prevalence),
        flags={name: flag for name, (flag, _) in rules.flags.items()},
    )
    model = model.model_copy(update={"plugins": plugins_in(model, study.task) or None})
    return model, context.result(
        study,
        flow=evaluation.completed(flow) if flow else noisy_flow(fit),
        notes=learnt.notes,
        trained={
            name: dict(zip(result.target.classes, patients(name).tolist(), strict=True))
            for name, result in results.items()
            if not noise
        },
        targets=results,
        analyses={
            name: with_federated_only(each, results[name], absent) if absent else each
            for name, each in evaluation.analyses.items()
        },
        exhibits=fitted.exhibits,
        holds_out=fit.folding.holds_out,
    )


def _train_alone(study: TrainingStudy, fitted: Fitted) -> TrainAlone:
    learners = (each for each in within(study.recipe.learner) if isinstance(each, ClosedForm))
    members = {name: encoder for each in learners for name, encoder in each.members.items()}
    trained = {name: encoder for name, encoder in members.items() if name in fitted.members}
    return TrainAlone(members=trained, fusion=study.recipe.fusion)


def _appearances(
    aggregator: Aggregator, fit: FitContext, fitted: Fitted, study: TrainingStudy
) -> dict[str, Appearance]:
    task = task_of(study)
    read = {name for member in fitted.members.values() for name in member.inputs()}
    read_as = {source: name for name, source in task.sources.items() if name in read}
    return learn_appearances(aggregator, fit, [n for n in task.pictures if n in read], read_as)


def _fixed_rules(fitted: Fitted) -> DecisionRules:
    """A private run has no budget for choosing, so it takes the mean of its members."""
    return DecisionRules(
        {
            target: Ensemble.fixed(Fusion(members=members), members)
            for target, members in fitted.targets.items()
            if members
        }
    )


def _chosen_rules(
    aggregator: Aggregator, fit: FitContext, fitted: Fitted, study: TrainingStudy
) -> DecisionRules:
    ensembles = choose_ensembles(aggregator, fit, fitted.targets, study.recipe.fusion)
    ensembles = calibrate_ensembles(aggregator, fit, ensembles)
    targets = [target for target in fit.targets if target.name in ensembles]
    mixes = {
        target.name: CountPrevalence(target=target.name) for target in targets if not target.numeric
    }
    prevalence, sensitivity = aggregator.sum_many(mixes), study.sensitivity
    flags = choose_thresholds(aggregator, targets, ensembles, sensitivity) if sensitivity else {}
    return DecisionRules(ensembles, prevalence=prevalence, flags=flags)
