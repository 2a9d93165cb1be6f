"""Reads the SUSTech-SYSU ulcer photos as they are published, or as repacked on Kaggle."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from corneafed.common.text import fold
from corneafed.data.cases import Case, Target
from corneafed.data.exports.added import NOTHING_ADDED, AddedColumns
from corneafed.data.exports.cases import CaseReader, gather, open_cases
from corneafed.data.exports.export import Export, Finding
from corneafed.data.exports.files import ExportFiles, sheets_in
from corneafed.data.exports.rows import Row
from corneafed.data.exports.settings import ExportSettings

IMAGE = "image"
# The label sheet, and the folder of photos beside it.
_RELEASES = {"category information.xlsx": "rawImages", "labels.csv": "images"}
_ALIASES = {IMAGE: ("name", ""), "pattern": ("category",)}
_PATTERNS = {"0": "point", "1": "mixed", "2": "flaky"}
_NO_PATIENTS = "the release has no patient ids, so each photo counts as a patient"


def read_release(
    settings: ExportSettings,
    *,
    targets: Sequence[Target],
    training: bool,
    added: AddedColumns = NOTHING_ADDED,
) -> Export | None:
    """Reads the export if it is laid out like that data set, and returns None otherwise."""
    sheets = [settings.export] if settings.export.is_file() else sheets_in(settings.export)
    if not settings.infer:  # no other file has a say in how the sheet is read
        sheets = [path for path in sheets if path.name.casefold() in _RELEASES]
    if settings.sheet or len(sheets) != 1 or sheets[0].name.casefold() not in _RELEASES:
        return None
    targets = targets if training else ()
    photos = settings.folder / _RELEASES[sheets[0].name.casefold()]
    sheet = open_cases(
        settings,
        [IMAGE, "pattern", "type", "grade", *added.recorded],
        {**added.aliases, **_ALIASES},
        sheets,
    )
    pattern = sheet.columns.get("pattern")
    if not (photos.is_dir() and pattern and fold(pattern.header) == "category"):
        return None
    words = {"pattern": _PATTERNS} | settings.words
    reader = CaseReader(settings.model_copy(update={"words": words}), [IMAGE], targets=targets)
    reader.files = ExportFiles(photos, infer=settings.infer)
    has_patients = "patient" in sheet.columns  # if someone has added them

    def build(row: Row) -> Case:
        case, name = reader.case(row), Path(row.raw(IMAGE)).stem
        return replace(case, id=name, patient=case.patient if has_patients else name)

    export = gather(
        settings,
        sheet,
        added.onto(build, sheet, settings),
        inputs=[IMAGE],
        targets=targets,
        training=training and has_patients,
    )
    if training and not has_patients:
        return replace(export, warnings=(Finding(sheet.path.name, _NO_PATIENTS),))
    return export
