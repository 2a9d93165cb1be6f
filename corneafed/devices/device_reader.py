"""The interface through which a task reads a tomographer's exams, whichever device it is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.cornea.value_map import VALUE_INPUTS, ValueMap
from corneafed.data.cases import Case, ImageInput, Target
from corneafed.data.exports.added import NOTHING_ADDED, AddedColumns
from corneafed.data.exports.cases import CaseReader, gather, open_cases
from corneafed.data.exports.export import Export, LeftOut
from corneafed.data.exports.quantities import Quantity
from corneafed.data.exports.rows import Row
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.sheet import Sheet
from corneafed.devices.map_faults import map_or_fault

Original = Callable[[ImageInput], ImageInput]
"""Gives a case's image as the reader made it, for a task that has wrapped it."""


class ReaderSettings(ExportSettings):
    """The settings of an export that a `DeviceReader` reads. A reader adds its own to these."""

    reader: str | None = None  # None for the task's own


class Exams(Protocol):
    """One export, opened by a reader, for a task that goes through its rows."""

    case_reader: CaseReader

    @property
    def inputs(self) -> list[str]:
        """The columns of which the sheet needs at least one."""

    @property
    def joins(self) -> bool:
        """Whether the device's files can give a row the numbers that it lacks."""

    def open(self, columns: Iterable[str], aliases: Mapping[str, Sequence[str]] = {}) -> Sheet:
        """Open the sheet, with `columns` in addition to those that every exam may have."""

    def build(self, row: Row) -> Case | LeftOut:
        """The case for a row, completed from its exam. Faults go into `row.problems`."""

    def with_warnings(self, export: Export) -> Export:
        """`export`, with the findings that concern no one row."""


class DeviceReader(ABC):
    """Reads one device's exams. A site file chooses it by name, as an export's `reader`."""

    name: ClassVar[str]
    settings: ClassVar[type[ReaderSettings]] = ReaderSettings

    @abstractmethod
    def exams(
        self,
        settings: Any,
        maps: Sequence[str],
        numbers: Mapping[str, Quantity],
        targets: Sequence[Target] = (),
    ) -> Exams:
        """Open an export, to read these maps, numbers and labels from it."""

    def read(
        self,
        settings: Any,
        *,
        maps: Sequence[str],
        numbers: Mapping[str, Quantity],
        targets: Sequence[Target],
        training: bool,
        added: AddedColumns = NOTHING_ADDED,
    ) -> Export:
        """Read one case for each row of the sheet. Labels are read only when `training`."""
        targets = targets if training else ()
        return read_rows(
            self.exams(settings, maps, numbers, targets), settings, targets, training, added
        )

    def measure(
        self,
        export: Export,
        settings: Any,
        inputs: Collection[str],
        resources: Resources,
        original: Original,
    ) -> Export:
        """As `Task.measure`. By default, a map has values if it was read as values."""

        def measured(case: Case) -> Case:
            values = {
                VALUE_INPUTS[name]: image
                for name in VALUE_INPUTS
                if VALUE_INPUTS[name] in inputs and name in case.images
                if isinstance(image := original(case.images[name]), ValueMap)
            }
            images = {**case.images, **values}
            return replace(case, images=images, derived=case.derived.union(values))

        return replace(export, cases=tuple(map(measured, export.cases)))


def read_rows(
    exams: Exams,
    settings: ExportSettings,
    targets: Sequence[Target],
    training: bool,
    added: AddedColumns,
) -> Export:
    """Build one case from each row of the export's sheet."""
    sheet = exams.open([*(target.name for target in targets), *added.recorded])
    build = added.onto(exams.build, sheet, settings)
    return exams.with_warnings(
        gather(settings, sheet, build, inputs=exams.inputs, targets=targets, training=training)
    )


class ExamFileReader(DeviceReader):
    """Reads a device that writes a file for each exam, which a column of the sheet names."""

    column: ClassVar[str] = "exam"

    @abstractmethod
    def values(self, file: Path, settings: Any) -> Mapping[str, float | Floats]:
        """The exam's indices and maps, by input. Whatever it raises is a problem of that row.

        A map is `(141, 141)` at 0.1 mm, in D or µm, with rows from y = 7 down to -7, columns from
        x = -7 to 7, and NaN where nothing was measured. Names that the job lacks are ignored.
        """

    def exams(
        self,
        settings: Any,
        maps: Sequence[str],
        numbers: Mapping[str, Quantity],
        targets: Sequence[Target] = (),
    ) -> Exams:
        return _ExamFiles(self, settings, maps, numbers, targets)


class _ExamFiles:
    """A value in the row takes precedence over the file's."""

    joins = True

    def __init__(
        self,
        reader: ExamFileReader,
        settings: ExportSettings,
        maps: Sequence[str],
        numbers: Mapping[str, Quantity],
        targets: Sequence[Target],
    ) -> None:
        self.case_reader = CaseReader(settings, (), numbers, targets)
        self.inputs = [reader.column, *numbers]
        self._reader, self._settings, self._maps, self._numbers = reader, settings, maps, numbers

    def open(self, columns: Iterable[str], aliases: Mapping[str, Sequence[str]] = {}) -> Sheet:
        return open_cases(self._settings, [*self.inputs, *columns], aliases)

    def build(self, row: Row) -> Case:
        case, column = self.case_reader.case(row), self._reader.column
        if not (file := row.file(column, self.case_reader.files)):
            return case
        try:
            given = dict(self._reader.values(file, self._settings))
            grids = {n: np.asarray(given[n], float) for n in self._maps if n in given}
            numbers = {n: float(given[n]) for n in self._numbers if n in given}
        except Exception as error:  # in a private run, one patient's file must not stop the site
            row.reject(column, f"cannot be read by {self._reader.name}: {error!r}")
            return case
        images, kept = {}, {}
        for name, grid in grids.items():
            if isinstance(checked := map_or_fault(name, grid), str):
                row.reject(column, f"has a {name} map that cannot be used: {checked}")
            else:
                images[name] = checked
        for name, number in numbers.items():
            if name in case.numbers or np.isnan(number):
                continue
            quantity = self._numbers[name]
            kept[name] = abs(number) if quantity.magnitude else number
            if fault := quantity.fault(kept[name]):
                row.reject(column, f"has {number:g} for {name}, which {fault}")
        return replace(case, images=images, numbers={**kept, **case.numbers})

    def with_warnings(self, export: Export) -> Export:
        return export
