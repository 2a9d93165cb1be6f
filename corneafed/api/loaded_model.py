"""A saved model that is loaded once and applied many times."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from corneafed.api.arguments import as_type, checked
from corneafed.api.locations import Data, Document, Location, export_settings, is_document
from corneafed.api.tables import Tables
from corneafed.common.errors import InputError
from corneafed.common.progress import Progress, silent
from corneafed.common.resources import Resources
from corneafed.common.text import quote, read_bytes
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.form import Files
from corneafed.inference import prediction
from corneafed.inference.exam import MAX_EXAM_BYTES, Exam, File
from corneafed.inference.exam_result import ExamResult, examine, warm_up
from corneafed.inference.prediction import PredictionTable
from corneafed.report.notebook import Block, Displayed, Listing
from corneafed.studies.plugin_use import listed
from corneafed.studies.registry import task_of
from corneafed.studies.saved_model import load_model, model_folder

if TYPE_CHECKING:
    from corneafed.inference.local_server import LocalServer

ExamValue = Location | Sequence[Location] | float | bool | None


class LoadedModel(Displayed):
    """A saved model, ready to predict. `corneafed.load` returns one, and lists its errors.

    Parameters
    ----------
    path : str or Path
        A run's folder, or the `model` folder inside it.
    site : str, Path or dict, optional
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

    def __init__(self, path: Location, *, site: Document | None = None) -> None:
        self.folder = model_folder(Path(path))
        self.model = load_model(self.folder)
        self.task = task_of(self.model)
        self._site = self._settings_in(site) if site else self.task.settings(export=Path())

    @checked
    def predict(self, data: Data, *, progress: Progress = silent) -> PredictionTable:
        """Predict every case of an export, which needs no labels.

        Parameters
        ----------
        data : str, Path, dict or DataFrame
            As in `corneafed.check`.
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
        with Tables() as tables:
            settings = export_settings(self.task.name, data, tables)
            return prediction.predict(
                self.model, self.folder, settings, Resources.default(progress)
            )

    @checked
    def examine(self, row: Mapping[str, ExamValue]) -> ExamResult:
        """Predict and explain one exam of one eye. Nothing is stored.

        Parameters
        ----------
        row : mapping of str to path, list of paths, number, str, bool or None
            Values by column, as in a row of `cases.csv`. For an input that is several files, list
            them all. None or NaN is a missing value.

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
        for key, given in row.items():
            column = as_type(key, str, "A column of `row`")
            value = as_type(given, ExamValue, f"The value of {quote(column)}")
            if column in file_columns and isinstance(value, str | Path | Sequence):
                paths = map(Path, [value] if isinstance(value, str | Path) else value)
                files[column] = [File(p.name, read_bytes(p, limit=MAX_EXAM_BYTES)) for p in paths]
            elif value is not None and value == value:
                cells[column] = value if isinstance(value, bool) else str(value)
        return examine(self.model, self.folder, Exam(files, cells), self._site)

    @checked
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

    def _gist(self) -> str:
        members = ", ".join(self.model.members)
        return f"{self.task.name}, from {members}" + ", synthetic data" * self.model.synthetic

    def _blocks(self) -> Iterator[Block]:
        model = self.model
        yield f"{self.task.title}, in {self.folder}. For research use only. {self.task.caution}"
        if model.synthetic:
            yield "It was trained on synthetic data, and supports no clinical claim."
        if model.plugins:
            yield f"It needs {listed(model.plugins)}."
        targets = [(each.name, ", ".join(each.classes)) for each in model.targets]
        yield Listing(("Target", "Classes"), targets, whole=True)
        members = [(name, ", ".join(each.inputs())) for name, each in model.members.items()]
        yield Listing(("Member", "Reads"), members, whole=True)

    def _settings_in(self, site: Document) -> ExportSettings:
        if not is_document(site):
            raise InputError(f"{site} is not a site file, whose name ends in .yaml.")
        return export_settings(self.task.name, site)
