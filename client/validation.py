"""A finished model scored on one export, on this machine. Nothing is sent anywhere."""

from dataclasses import replace
from pathlib import Path

from client.local_report import write_local_report
from client.policy import Policy
from client.reading import read_export, site_of, without
from client.state import SiteState
from client.trained import TrainingRecords
from core.federation.local import Local
from core.learning.finished import Finished
from core.learning.results import TaskResult
from core.learning.workbench import Workbench
from tasks.evaluation import evaluate, evaluation_study
from tasks.exports.settings import ExportSettings
from tasks.model import BACKBONES, load_model
from tasks.setting import TRAINED, Setting

_HERE = "this site"
_UNCHECKED = (
    "Nothing checked that these patients are new to the model. If some trained it, every figure "
    "is optimistic."
)


def validate(
    folder: Path,
    settings: ExportSettings,
    bench: Workbench,
    *,
    state: SiteState | None,
    mistakes: Path | None,
) -> TaskResult:
    """With a site's `state`, it leaves out those who trained the model there, or have withdrawn."""
    model, study = load_model(folder), evaluation_study(folder, privacy=None)
    export, trained = read_export(settings, study, bench.progress).sound(), None
    if state:
        export = without(export, state.withdrawals())
        trained = TrainingRecords(state.trained).of(study.model.weights)
        export = without(export, trained or (), TRAINED)
    setting = Setting((_HERE,), Policy().minimum_patients, local=True)
    bench = replace(bench, weights=folder / BACKBONES)
    site = site_of(export, export.labelled, study, bench, fold_key=b"", minimum=setting.minimum)
    site.keep(Finished(lambda: model))
    result = evaluate(Local(site), study, model, bench, setting)
    if mistakes:
        write_local_report(mistakes, site, study, name=_HERE, model=model, synthetic=False)
    note = "The patients who trained the model here were left out." if trained else _UNCHECKED
    return result.model_copy(update={"notes": (note, *result.notes)})
