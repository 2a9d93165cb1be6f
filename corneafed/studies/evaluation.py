"""Validates a saved model, across sites or on one export. Nothing is fitted or chosen."""

from dataclasses import replace
from pathlib import Path

from corneafed.common.blobs import BlobRef
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.common.spec import find, unpack
from corneafed.data.folds import FOLDS
from corneafed.evaluation.dp_metrics import noisy_flow
from corneafed.evaluation.ensemble import Ensemble
from corneafed.evaluation.evaluator import DecisionRules, evaluate_predictions
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.interfaces import FitContext
from corneafed.evaluation.results import Flow, TaskResult
from corneafed.evaluation.saved_model_scoring import FUSED, ScoreSavedModel
from corneafed.features.backbone import Backbone
from corneafed.federation.dp.accounting import Budget
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.federation.minimum.site import COUNTS, RedefineClasses
from corneafed.federation.query import Aggregator
from corneafed.studies.plugin_use import plugins_in, usable_model
from corneafed.studies.protocol import EvaluationStudy
from corneafed.studies.registry import registry
from corneafed.studies.run_context import RunContext, count_flow
from corneafed.studies.saved_model import BACKBONES, Model, fingerprint, load_model, packed

_FUSED = Fusion(members=(FUSED,))


def evaluation_study(folder: Path, *, privacy: Budget | None) -> EvaluationStudy:
    """Return the study that evaluates the model saved in `folder`."""
    model = load_model(folder)
    return EvaluationStudy(
        task=model.task,
        declaration=model.declaration,
        plugins=plugins_in(model, model.task) or None,
        targets=model.declared or model.targets,
        rules=model.rules,
        seed=0,
        privacy=privacy,
        measures=model.measures,
        model=BlobRef(sha256=fingerprint(folder)),
        backbones=tuple(find(model, Backbone)),
        reads=model.inputs(),
        trained_at=model.sites,
    )


def store_model(study: EvaluationStudy, folder: Path, store: Path) -> None:
    """Copy the model and its backbones into the weights store, which sites receive files from."""
    if BlobRef.store(packed(folder), store) != study.model:
        raise InputError(f"The model in {folder} has changed since the job was read.")
    for backbone in study.backbones:
        backbone.copy_weights(folder / BACKBONES, store)


def load_stored_model(study: EvaluationStudy, store: Path) -> Model:
    """Load the study's model from the weights store, by its hash."""
    model = unpack(Model, study.model.read(store, "The model's files"), registry(), usable_model)
    if not plugins_in(model, model.task).keys() <= (study.plugins or {}).keys():
        raise InputError("The model needs a plug-in that its job does not name.")
    return model


def evaluate(
    aggregator: Aggregator,
    study: EvaluationStudy,
    model: Model,
    resources: Resources,
    context: RunContext,
) -> TaskResult:
    """Run an evaluation study, with the model's own fusion and thresholds."""
    flow = context.flow(aggregator, study)
    # Only now, or two runs' counts would show what the model made of a patient whom one lacks.
    aggregator.notify(ScoreSavedModel())
    scored = count_flow(aggregator, study) if flow else None
    notes = [*_unanswered(scored), *_caveats(study, model)]
    if flow and scored:
        if scored.cases == sum(scored.withheld.values()) > 0:
            raise InputError(f"No case could be scored. {notes[0]}")
        if scored.withheld and not context.local:
            aggregator.notify(ScoreSavedModel(answered_only=True))
        flow = flow.model_copy(update=scored.model_dump(include={"withheld", "unfamiliar"}))
    aggregator.notify(RedefineClasses(targets=model.targets, renamed=model.renamed))
    if not context.local:
        cell_counts = suppress_small_cells(
            aggregator,
            model.targets,
            study.reads,
            minimum=context.minimum,
            noise=context.deviations.get(COUNTS),
            keep_classes=True,
        )
        notes += ["Each site left out the patients that it had trained this model on."]
        notes += cell_counts.notes
    aggregator.notify(ScoreSavedModel())
    dp = None
    if flow is None:
        noise = context.deviations
        dp = FitContext(cell_counts, study.folding, resources, study.seed, noise=noise)
        flow = noisy_flow(dp)
    sites, minimum = context.sites, context.minimum
    evaluation = evaluate_predictions(
        aggregator, model.targets, _decision_rules(model), sites=sites, minimum=minimum, dp=dp
    )
    if not (dp or any(each.overall.cases for each in evaluation.results.values())):
        raise InputError(_no_cases_message(context))
    results = {
        target: result.model_copy(update={"fusion": model.fusions[target]})
        for target, result in evaluation.results.items()
    }
    context = replace(context, synthetic=context.synthetic or model.synthetic)
    return context.result(
        study,
        flow=evaluation.completed(flow),
        notes=notes,
        targets=results,
        analyses=evaluation.analyses,
    )


def _decision_rules(model: Model) -> DecisionRules:
    return DecisionRules(
        {target.name: Ensemble.fixed(_FUSED, list(model.members)) for target in model.targets},
        model.thresholds,
        model.prevalence,
        {name: (flag, (flag.threshold,) * FOLDS) for name, flag in model.flags.items()},
    )


def _unanswered(flow: Flow | None) -> list[str]:
    if flow is None:
        return [
            "Cases that the model gave no answer for are in no figure. A private run does not "
            "count them apart: they are among the patients who were usable but not scored. Each "
            "site can count its own with `corneafed evaluate`."
        ]
    notes = []
    if withheld := sum(flow.withheld.values()):
        reasons = "; ".join(f"{why}: {count}" for why, count in flow.withheld.items())
        notes.append(
            f"{withheld} of {flow.cases} cases got no answer, and are in no figure ({reasons}). "
            "`corneafed predict` gives each one's reason."
        )
    if flow.unfamiliar:
        notes.append(
            f"{flow.unfamiliar} of {flow.cases} cases had an input unlike those that the model was "
            "trained on. The members that read it did not vote."
        )
    return notes


def _caveats(study: EvaluationStudy, model: Model) -> list[str]:
    notes = []
    if model.synthetic:
        notes.append("The model was trained on synthetic data.")
    known = {target.name: target.classes for target in model.targets}
    for target in study.targets:
        renamed = model.renamed.get(target.name, {})
        if lacking := [
            c for c in target.classes if renamed.get(c, c) not in known.get(target.name, ())
        ]:
            notes.append(
                f"{target.name}: the model has no class {' or '.join(lacking)}, so such cases "
                "are in no figure."
            )
    return notes


def _no_cases_message(context: RunContext) -> str:
    if context.local:
        return "No case could be scored: none has both a label and an input that the model reads."
    return (
        "No patient could be scored. Those who trained the model are left out, and a class needs "
        f"at least {context.minimum} new patients with a label and the model's inputs."
    )
