"""A model that is loaded once and asked many times."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from corneafed.api.locations import SITE_FILE, Location, export_settings
from corneafed.common.errors import InputError
from corneafed.common.progress import Progress, silent
from corneafed.common.resources import Resources
from corneafed.common.text import read_bytes
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.form import Files
from corneafed.inference import prediction
from corneafed.inference.exam import MAX_EXAM_BYTES, Exam, File
from corneafed.inference.exam_result import ExamResult, examine, warm_up
from corneafed.inference.prediction import PredictionTable
from corneafed.inference.view.server import Viewer
from corneafed.studies.registry import task_named
from corneafed.studies.saved_model import load_model, model_folder

Given = Location | Sequence[Location] | float | bool | None


class LoadedModel:
    def __init__(self, path: Location, *, site: Location | None = None) -> None:
        self.folder = model_folder(Path(path))
        self.model = load_model(self.folder)
        self.task = task_named(self.model.task)
        self._site = self._settings_in(site) if site else self.task.settings(export=Path())

    def predict(self, data: Location, *, progress: Progress = silent) -> PredictionTable:
        """`data` is an export, or a site file that describes one."""
        settings = export_settings(self.task.name, data)
        return prediction.predict(self.model, self.folder, settings, Resources.default(progress))

    def examine(self, row: Mapping[str, Given]) -> ExamResult:
        """`row` is like one of `cases.csv`. Where an input is several files, list them all."""
        uploads = {field.column for field in self.task.form if isinstance(field, Files)}
        files: dict[str, list[File]] = {}
        cells: dict[str, str | bool] = {}
        for column, value in row.items():
            if column in uploads and isinstance(value, str | Path | Sequence):
                paths = map(Path, [value] if isinstance(value, str | Path) else value)
                files[column] = [File(p.name, read_bytes(p, limit=MAX_EXAM_BYTES)) for p in paths]
            elif value is not None:
                cells[column] = value if isinstance(value, bool) else str(value)
        return examine(self.model, self.folder, Exam(files, cells), self._site)

    def viewer(self, *, port: int = 0) -> Viewer:
        """The page's server, bound and ready: open its `url`, and call `serve_forever`."""
        warm_up(self.model, self.folder)
        return Viewer(self.model, self.folder, self._site, port=port)

    def _settings_in(self, site: Location) -> ExportSettings:
        if Path(site).suffix.lower() not in SITE_FILE:
            raise InputError(f"{site} is not a site file, whose name ends in .yaml.")
        return export_settings(self.task.name, site)
