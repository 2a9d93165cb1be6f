"""Evaluates a saved model on one export, on this machine. Nothing is sent anywhere."""

from dataclasses import replace
from pathlib import Path

from corneafed.client.export_loading import read_export, reviewed, site_of, without
from corneafed.client.local_report import write_local_report
from corneafed.client.policy import Policy
from corneafed.client.state import SiteState
from corneafed.client.training_records import TrainingRecords
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.summaries import summaries_from
from corneafed.evaluation.analyses.sites import SITE_POSITION, SitePosition
from corneafed.evaluation.results import TaskResult
from corneafed.evaluation.saved_model_scoring import SAVED_MODEL
from corneafed.federation.local_aggregator import LocalAggregator
from corneafed.studies.evaluation import evaluate, evaluation_study
from corneafed.studies.run_context import TRAINED, RunContext
from corneafed.studies.saved_model import BACKBONES, load_model

_HERE = "this site"
_UNCHECKED = (
    "Nothing checked that these patients are new to the model. If some trained it, every figure "
    "is optimistic."
)


def validate(
    folder: Path,
    settings: ExportSettings,
    resources: Resources,
    *,
    state: SiteState | None,
    mistakes: Path | None,
) -> TaskResult:
    """Evaluate the model in `folder`, and write a local report to `mistakes` if that is given.

    With a site's `state`, patients who trained the model there or have withdrawn are left out.
    """
    model, study = load_model(folder), evaluation_study(folder, privacy=None)
    with summaries_from(resources.cache):
        export, trained = read_export(settings, study, resources.progress).validated(), None
    if state:
        export = without(export, state.withdrawals())
        trained = TrainingRecords(state.trained).of(study.model.sha256)
        labelled, export = export.labelled, without(export, trained or (), TRAINED)
        if labelled and not export.labelled:
            raise InputError(
                f"No case could be scored: {state.folder} records that every labelled patient in "
                "this export trained the model. Give an export of new patients."
            )
    export = reviewed(export, settings, study, resources)
    context = RunContext((_HERE,), Policy().minimum_patients, local=True)
    resources = replace(resources, weights=folder / BACKBONES)
    site = site_of(export, export.labelled, study, resources, fold_key=b"", minimum=context.minimum)
    site.state[SAVED_MODEL] = lambda: model
    site.state[SITE_POSITION] = SitePosition(position=0, sites=1, opts_in=False)
    result = evaluate(LocalAggregator(site), study, model, resources, context)
    if mistakes:
        write_local_report(mistakes, site, study, name=_HERE, model=model, synthetic=False)
    note = "The patients who trained the model here were left out." if trained else _UNCHECKED
    return result.model_copy(update={"notes": (note, *result.notes)})
