"""Settings of a site file that have no effect on a task."""

from collections.abc import Iterator, Sequence

from corneafed.common.errors import InputError
from corneafed.common.text import fold, quote, suggestion
from corneafed.data.cases import Target
from corneafed.data.exports.cases import COMMON_COLUMNS
from corneafed.data.exports.export import Export
from corneafed.data.exports.settings import EVERY_COLUMN, UNKNOWN, ExportSettings
from corneafed.data.exports.words import no_such_meaning, refuse_words
from corneafed.data.form import Files, Number, Switch
from corneafed.devices.pentacam.settings import PentacamSettings
from corneafed.devices.pentacam.table_indices import TABLE_INDICES
from corneafed.devices.pentacam.tables import IDENTITY
from corneafed.tasks.base import Task


def unused_settings(
    task: Task, settings: ExportSettings, export: Export, targets: Sequence[Target]
) -> Iterator[str]:
    """Name each column or class in `settings` that the task lacks, unless it is `job_only`."""
    refuse_words(settings, (each.column for each in task.form if isinstance(each, Number | Files)))
    fields = (each.column for each in task.form if not isinstance(each, Switch))
    own = dict.fromkeys([*COMMON_COLUMNS, *fields, *(t.name for t in (*targets, *task.targets))])
    known = {*own, *settings.job_only}
    if export.header:
        known |= export.header.wanted.keys() | (export.header.optional - TABLE_INDICES.keys())
    if isinstance(settings, PentacamSettings):
        known |= {*IDENTITY, "name"}
    coded = settings.codes.keys() - {EVERY_COLUMN}
    for key, names in ("columns", settings.columns), ("words", settings.words), ("missing", coded):
        for name in sorted(set(names) - known):
            advice = suggestion(name, own) or f"; it has {', '.join(own)}"
            yield f"`{key}` names {quote(name)}, which {task.name} lacks{advice}"
    for target in (each for each in targets if not each.numeric):
        standard = (name for t in task.targets if t.name == target.name for name in t.classes)
        classes = set(map(fold, [*target.classes, *standard, *settings.job_only, UNKNOWN]))
        for word, meanings in settings.meanings(target.name).items():
            if classes.isdisjoint(map(fold, meanings)):
                yield no_such_meaning(target.name, word, meanings[0], list(target.classes))


def refuse_unused_settings(
    task: Task, settings: ExportSettings, export: Export, targets: Sequence[Target]
) -> None:
    """Raise `InputError` for any. A job's run must not, since they may be for another job."""
    if causes := list(unused_settings(task, settings, export, targets)):
        advice = (
            "Correct or remove each. If only some jobs have that column or class, list its name "
            "under `job_only`."
        )
        lines = [f"Some settings for {task.name} can have no effect:", *causes]
        raise InputError("\n  ".join(lines) + f"\n{advice}")
