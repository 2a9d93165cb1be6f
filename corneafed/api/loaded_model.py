"""A saved model that is loaded once and applied many times."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from corneafed.api.locations import SITE_FILE_SUFFIXES, Location, export_settings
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
from corneafed.studies.registry import task_of
from corneafed.studies.saved_model import load_model, model_folder

if TYPE_CHECKING:
    from corneafed.inference.local_server import LocalServer

ExamValue = Location | Sequence[Location] | float | bool | None


class LoadedModel:
    """A saved model, ready to predict. `corneafed.load` returns one, and lists its errors.

    Parameters
    ----------
    path : str or Path
        A run's folder, or the `model` folder inside it.
    site : str or Path, optional
        A site file whose device settings, such as colour scales, `examine` and `viewer` use.

    Attributes
    ----------
    folder : Path
        The folder that holds `model.json`.
    model : Model
        The members, targets, thresholds and privacy budget, as saved.
    task : Task
        The task that the model was trained for. Its `form` lists the columns of an exam.
    """

    def __init__(self, path: Location, *, site: Location | None = None) -> None:
        self.folder = model_folder(Path(path))
        self.model = load_model(self.folder)
        self.task = task_of(self.model)
        self._site = self._settings_in(site) if site else self.task.settings(export=Path())

    def predict(self, data: Location, *, progress: Progress = silent) -> PredictionTable:
        """Predict every case of an export, which needs no labels.

        Parameters
        ----------
        data : str or Path
            An export, or a site file (`.yaml`) that describes one.
        progress : callable, optional
            As in `corneafed.predict`.

        Returns
        -------
        PredictionTable

        Raises
        ------
        InputError
            If the export cannot be read or has problems.
        """
        settings = export_settings(self.task.name, data)
        return prediction.predict(self.model, self.folder, settings, Resources.default(progress))

    def examine(self, row: Mapping[str, ExamValue]) -> ExamResult:
        """Predict and explain one exam of one eye. Nothing is stored.

        Parameters
        ----------
        row : mapping of str to path, list of paths, number, str, bool or None
            Values by column, as in a row of `cases.csv`. For an input that is several files, list
            them all. None is a missing value.

        Returns
        -------
        ExamResult

        Raises
        ------
        InputError
            If a column is unknown, a value or file is invalid, the exam is empty or over 200 MB,
            or the task's rules leave it out.
        """
        file_columns = {field.column for field in self.task.form if isinstance(field, Files)}
        files: dict[str, list[File]] = {}
        cells: dict[str, str | bool] = {}
        for column, value in row.items():
            if column in file_columns and isinstance(value, str | Path | Sequence):
                paths = map(Path, [value] if isinstance(value, str | Path) else value)
                files[column] = [File(p.name, read_bytes(p, limit=MAX_EXAM_BYTES)) for p in paths]
            elif value is not None:
                cells[column] = value if isinstance(value, bool) else str(value)
        return examine(self.model, self.folder, Exam(files, cells), self._site)

    def viewer(self, *, port: int = 0) -> "LocalServer":
        """Return the server of `corneafed view`, bound to a port on loopback.

        Parameters
        ----------
        port : int, default=0
            0 takes any free port.

        Returns
        -------
        LocalServer
            Open its `url`, and call `serve_forever`. Another thread may call `shutdown`.

        Raises
        ------
        InputError
            If the port cannot be used, or the model's weights are damaged.

        Examples
        --------
        >>> with corneafed.load("run").viewer() as viewer:
        ...     print(viewer.url)
        ...     viewer.serve_forever()
        """
        from corneafed.inference.local_server import LocalServer
        from corneafed.inference.view.routes import view_routes

        warm_up(self.model, self.folder)
        routes = view_routes(self.model, self.folder, self._site)
        return LocalServer(routes, command="corneafed view", port=port)

    def _settings_in(self, site: Location) -> ExportSettings:
        if Path(site).suffix.lower() not in SITE_FILE_SUFFIXES:
            raise InputError(f"{site} is not a site file, whose name ends in .yaml.")
        return export_settings(self.task.name, site)
