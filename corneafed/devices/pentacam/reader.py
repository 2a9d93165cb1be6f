"""Reads cases from a Pentacam export: a sheet that names files, or one beside device files."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.text import fold, quote
from corneafed.cornea.topography import MAPS
from corneafed.data.cases import Case, Target
from corneafed.data.exports.added import NOTHING_ADDED, AddedColumns
from corneafed.data.exports.cases import CaseReader, open_cases
from corneafed.data.exports.dicom_cells import check_dicom
from corneafed.data.exports.export import Export, Finding, LeftOut
from corneafed.data.exports.files import IMAGE_SUFFIXES, file_name, sheets_in
from corneafed.data.exports.quantities import Quantity
from corneafed.data.exports.rows import Column, Row
from corneafed.data.exports.sheet import Sheet
from corneafed.devices.device_reader import read_rows
from corneafed.devices.pentacam.folder import (
    DeviceExam,
    DeviceFolder,
    ExamIndex,
    file_key,
    is_device_file,
)
from corneafed.devices.pentacam.joining import Ambiguous, NoExam, exams_of, listed
from corneafed.devices.pentacam.matrices import KIND, Matrices
from corneafed.devices.pentacam.own_exams import OwnExams
from corneafed.devices.pentacam.readings import Readings, failed_status
from corneafed.devices.pentacam.screen import Screens
from corneafed.devices.pentacam.settings import PentacamSettings
from corneafed.devices.pentacam.tables import COLUMNS, IDENTITY, STATUS

SCREEN, MATRICES = "screen", "matrices"
FAILED_QUALITY = "failed the device's quality check"

_NOT_OWN = (
    "it has no input, and no exam is surely its patient's. A private run takes no name on trust: "
    "give the device's patient id, the exam's file, or its eye, date and time beside the name"
)
_COLUMNS = {**COLUMNS, "name": ("patient name",)}


def read_exams(
    settings: PentacamSettings,
    *,
    images: Sequence[str],
    numbers: Mapping[str, Quantity],
    targets: Sequence[Target],
    training: bool,
    added: AddedColumns = NOTHING_ADDED,
) -> Export:
    """Reads one case per row of the sheet or, if there is no sheet, per exam of the device."""
    targets = targets if training else ()
    reader = ExamReader(settings, images, numbers, targets)
    has_sheet = settings.sheet or reader.sheets or (training and reader.table_as_sheet)
    if reader.device.exams and not has_sheet:
        export = reader.without_sheet(training=training)
        return replace(export, cases=tuple(map(added.with_demographics, export.cases)))
    return read_rows(reader, settings, targets, training, added)


class ExamReader:
    """Builds cases from the rows of a sheet and the device's exams that match them.

    A value in the row takes precedence, then the exam's tables, its matrices and its screen.
    """

    def __init__(
        self,
        settings: PentacamSettings,
        images: Sequence[str],
        numbers: Mapping[str, Quantity],
        targets: Sequence[Target] = (),
    ) -> None:
        self.case_reader = CaseReader(settings, images, numbers, targets)
        self.device = DeviceFolder(settings, self.case_reader, [n for n in numbers if n != "age"])
        self._settings, self._images, self._numbers = settings, images, numbers
        self._screens = Screens(settings, self.case_reader.files)
        self._own_exams = None if settings.infer else OwnExams(self.device)
        self._row_of_exam: dict[tuple[str, str, str], Row] = {}
        self._problems: list[Finding] = list(self.device.skipped)
        self._warnings: list[Finding] = []

    @property
    def sheets(self) -> list[Path]:
        """The files that could be the clinic's own sheet."""
        export = self._settings.export
        paths = [export] if export.is_file() else sheets_in(export)
        return [path for path in paths if not (is_device_file(path) or path in self.device.tables)]

    @property
    def table_as_sheet(self) -> list[Path]:
        """A lone table without -LOAD in its name, to which the clinic may have added its labels."""
        beside = self.device.tables.intersection(sheets_in(self._settings.folder))
        tables = [path for path in beside if not is_device_file(path)]
        return tables if len(tables) == 1 else []

    @property
    def inputs(self) -> list[str]:
        """The columns of which the sheet needs at least one. Empty if there are device files."""
        return [] if self.joins else [*self._images, SCREEN, MATRICES, *self._numbers]

    @property
    def joins(self) -> bool:
        """Whether rows are matched to the device's exams. Unless `infer`, no file decides that."""
        return bool(self._own_exams or self.device.exams or self.device.unreadable)

    def open(self, columns: Iterable[str], aliases: Mapping[str, Sequence[str]] = {}) -> Sheet:
        """Opens the sheet, with `columns` in addition to those that every exam may have."""
        wanted = [*self._images, SCREEN, MATRICES, STATUS, *self._numbers, *columns]
        wanted += [] if self.inputs else ["name", "last_name", "first_name", "time"]
        open_with = partial(
            open_cases,
            columns=wanted,
            aliases={**_COLUMNS, **aliases},
            candidates=self.sheets or self.table_as_sheet,
            pictures=[SCREEN, *self._images],
        )
        sheet = open_with(self._settings)
        if of_tables := self._renamed_in_tables() - sheet.columns.keys():
            renamed = {
                n: header for n, header in self._settings.columns.items() if n not in of_tables
            }
            sheet = open_with(self._settings.model_copy(update={"columns": renamed}))
        self._problems += _unread_maps(sheet, self._images) if not self.device.exams else []
        return _with_patients(sheet)

    def build(self, row: Row) -> Case | LeftOut:
        """The case for a row, completed from its exam. Faults go into `row.problems`."""
        case = self.case_reader.case(row)
        screen, named = (
            row.file(SCREEN, self.case_reader.files),
            row.file(MATRICES, self.case_reader.files),
        )
        check_dicom(row, [screen], case.eye)
        if named and not KIND.search(named.name):
            row.reject(MATRICES, "does not end in _CUR.CSV, _ELE.CSV or _PAC.CSV")
            return case
        encoding = self._settings.encoding
        matrices = Matrices(named, row.origin, self.case_reader.files, encoding) if named else None
        exam = self._exam(row, case, named or screen)
        return self._completed(case, exam, row.problems, screen, matrices, [row])

    def without_sheet(self, *, training: bool) -> Export:
        """One case per exam, named by the device's patient id, the eye and the time.

        The patient's name is kept out of the case's, unless `name_cases_by_file` is set.
        """
        problems = [fault for faults in self.device.unreadable.values() for fault in faults]
        if training:
            cause = "it has no label sheet; add one, or check it with --unlabelled"
            problems.append(Finding(self._settings.folder.name, cause, of_header=True))
        built, seen = [], Counter[str]()
        for exam in self.device.exams:
            name = f"{exam.identifier or ''} {exam.eye} {exam.when}".strip()
            name = exam.origin if self._settings.name_cases_by_file else name
            seen[name] += 1
            name += f" ({seen[name]})" if seen[name] > 1 else ""
            case = Case(name, exam.identifier or min(exam.names, default=name), exam.origin)
            built.append(self._completed(case, exam, problems))
        cases = [each for each in built if isinstance(each, Case) and (each.images or each.numbers)]
        if not (cases or problems):
            problems.append(
                Finding(self._settings.folder.name, "no exam has a usable map or index")
            )
        left_out = tuple(each for each in built if isinstance(each, LeftOut))
        findings = tuple(dict.fromkeys(problems)), tuple(self._warnings)
        faulty = tuple(e for e in built if isinstance(e, Case) and not (e.images or e.numbers))
        return Export(self._settings.folder, tuple(cases), left_out, *findings, faulty)

    def with_warnings(self, export: Export) -> Export:
        """`export` plus the findings from reading it, including one for exams that no row used."""
        warnings = list(dict.fromkeys(self._warnings))
        used = {(origin, when) for _, origin, when in self._row_of_exam}
        if unused := [exam for exam in self.device.exams if (exam.origin, exam.when) not in used]:
            cause = f"{len(unused)} of the device's exams are not used: {listed(unused)}"
            warnings.append(Finding(export.folder.name, cause))
        screens = [part.origin for part in self.device.parts if part.screen]
        known = map(file_name, [*screens, *map(str, self._settings.scales_from)])
        return replace(
            export,
            problems=(*export.problems, *self._problems),
            warnings=(*export.warnings, *warnings),
            named=frozenset(known).union(export.named or ()),
        )

    def _renamed_in_tables(self) -> set[str]:
        """The keys of `columns` that a table answers to, so that the sheet need not.

        Unless `infer`, they are all that a table could have: a day's table may be one patient's.
        """
        if not self._settings.infer:
            return self._settings.columns.keys() & {*IDENTITY, *self._numbers}
        return self.device.renamed

    def _exam(self, row: Row, case: Case, file: Path | None) -> DeviceExam | None:
        index: ExamIndex = self.device
        if self._own_exams:
            index = self._own_exams.of(row, case, file)
        if file and (exam := index.by_file.get(file_key(file))):
            if case.eye not in (None, exam.eye):
                row.reject("eye", f"contradicts the file's name, which says {exam.eye}")
            self._first_row(exam, row, case)
            return exam
        if self.inputs:
            return None
        if self._own_exams and not index.exams:
            if not (file or case.images or case.numbers or row.problems):
                row.fault(_NOT_OWN)
            return None
        try:
            exam = self._choose_exam(exams_of(row, case.eye, row.date("date"), index))
        except LookupError as error:
            if isinstance(error, NoExam) and (file or case.images or case.numbers):
                self._warnings.append(Finding(row.origin, str(error)))
            elif not row.problems:
                row.fault(str(error))
            return None
        if (first := self._first_row(exam, row, case)) is not row:
            row.fault(f"it means the same exam as row {first.line}: {listed([exam])}")
        return exam

    def _first_row(self, exam: DeviceExam, row: Row, case: Case) -> Row:
        """The first row that means `exam`. Unless `infer`, other patients' rows do not count."""
        among = case.patient if self._own_exams else ""
        return self._row_of_exam.setdefault((among, exam.origin, exam.when), row)

    def _choose_exam(self, exams: list[DeviceExam]) -> DeviceExam:
        choice = self._settings.repeat_exams
        if choice or self._settings.failed_quality == "leave-out":
            exams = [exam for exam in exams if not failed_status(exam.rows, exam.matrices)] or exams
        if len(exams) > 1 and not choice:
            raise Ambiguous(
                f"it could be any of {len(exams)} exams: {listed(exams)}; give the date and time, "
                "or set `repeat_exams` to first or last"
            )
        return exams[-1 if choice == "last" else 0]

    def _completed(
        self,
        case: Case,
        exam: DeviceExam | None,
        problems: list[Finding],
        screen: Path | None = None,
        matrices: Matrices | None = None,
        rows: Sequence[Row] = (),
    ) -> Case | LeftOut:
        readings = Readings()
        if exam:
            screen, matrices = screen or exam.screen, matrices or exam.matrices
            case, rows = replace(case, eye=exam.eye, date=exam.date), [*rows, *exam.rows]
        if status := failed_status(rows, matrices):
            if self._settings.failed_quality == "leave-out":
                return LeftOut(case.origin, case.patient, FAILED_QUALITY)
            readings.warnings.append(f"it {FAILED_QUALITY}, with the status {status}")
        if matrices:
            readings.add_matrices(matrices, case.eye)
        elif screen:
            try:
                readings.images = self._screens.maps(screen, case.origin, self._images)
            except InputError as error:
                readings.problems.append(Finding.at(case.origin, str(error)))
        if exam:
            readings.add_tables(exam, self._numbers)
        problems += readings.problems
        self._warnings += [Finding(case.origin, cause) for cause in readings.warnings]
        images, numbers = readings.images | dict(case.images), readings.numbers | dict(case.numbers)
        return replace(
            case,
            images={name: images[name] for name in self._images if name in images},
            numbers={name: numbers[name] for name in self._numbers if name in numbers},
            eye=case.eye or readings.eye,
            age=numbers.get("age") if case.age is None else case.age,
        )


def _unread_maps(sheet: Sheet, maps: Sequence[str]) -> list[Finding]:
    """Problems for columns of pictures under unknown headers, while a map has no column."""
    absent = [name for name in maps if name not in sheet.columns]
    if not absent or sheet.columns.keys() & {SCREEN, MATRICES}:
        return []
    return [
        Finding(
            sheet.path.name,
            f"the column {quote(header)} names pictures that are not read, while none is named "
            f"{' or '.join(absent)}. Rename it or set `columns`; if it is no such map, remove it",
        )
        for header, cells in sheet.others.items()
        if fold(header).replace(" ", "_") not in MAPS  # a map that only another task reads
        and any(cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells)
    ]


def _with_patients(sheet: Sheet) -> Sheet:
    """Adds a `patient` column made from the names, if the sheet has no ids."""
    parts = [name for name in ("name", "last_name", "first_name") if name in sheet.columns]
    if "patient" in sheet.columns or not parts:
        return sheet
    cells = [" ".join(filter(None, map(row.text, parts))) for row in sheet.rows]
    column: Column = replace(sheet.columns[parts[0]], cells=cells)
    return sheet.with_columns({"patient": column})
