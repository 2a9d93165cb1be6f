"""Finds the exams in a Pentacam export folder, and groups each one's files and table rows.

File names and table rows hold patients' names. These may appear in messages for the site's own
staff, and nowhere else.
"""

import datetime
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.text import fold
from corneafed.data.cases import Eye
from corneafed.data.exports.cases import EYES, CaseReader
from corneafed.data.exports.export import Finding
from corneafed.data.exports.files import PICTURE_SUFFIXES, file_name
from corneafed.data.exports.header import match_columns
from corneafed.data.exports.identifiers import bare_id, patient_key
from corneafed.data.exports.rows import Row, Words
from corneafed.devices.pentacam.matrices import KIND, Matrices
from corneafed.devices.pentacam.settings import PentacamSettings
from corneafed.devices.pentacam.tables import PLAIN_TABLE, TABLE, TRANSLATED_EYES, read_table

_PICTURE = "|".join(map(re.escape, PICTURE_SUFFIXES))
_FILE_NAME = re.compile(
    r"(?P<who>.*)_(?P<eye>OD|OS)_(?P<date>\d{8})_(?P<time>\d{4}(\d\d)?)_"
    rf"((?P<screen>(4.?Maps.?)?Refr.*({_PICTURE}))|(CUR|ELE|PAC)\.CSV)",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r"(?<=\d)([\W_]+)(?=\d)|[\W_]+")


def person_key(*parts: str | None) -> str:
    """A matching key for a name or id, which ignores case, punctuation and leading zeros."""
    text = bare_id(fold(" ".join(filter(None, parts))))
    return _SEPARATOR.sub(lambda match: "-" if match[1] else "", text).lstrip("0")


def is_device_file(path: Path) -> bool:
    """Whether the name is that of a table or matrix from the device, and so of no label sheet."""
    name = path.name
    return bool(TABLE.fullmatch(name) or KIND.search(name) or name.upper().startswith("ZERNIKE-"))


@dataclass(eq=False)
class DeviceExam:
    """One exam of one eye, with the screen, matrices and table rows found for it."""

    origin: str
    names: set[str]  # as `person_key` gives them; a renamed file has a number for a name
    identifier: str | None
    eye: Eye
    date: datetime.date
    time: datetime.time | None
    screen: Path | None = None
    matrices: Matrices | None = None
    rows: list[Row] = field(default_factory=list)

    @property
    def keys(self) -> set[str]:
        """The `person_key`s under which the exam can be looked up: its names and its id."""
        return {*self.names, person_key(self.identifier)} - {""}

    @property
    def when(self) -> str:
        return f"{self.date} {self.time or ''}".strip()

    @property
    def file(self) -> Path | None:
        """Its screen, or else one of its matrix files."""
        return self.screen or (self.matrices.path if self.matrices else None)

    def at(self, time: datetime.time | None) -> bool:
        """Whether the exam could be at `time`, given that matrices and sheets drop the seconds."""
        if time is None or self.time is None:
            return True
        return time in (self.time, self.time.replace(second=0)) or (
            time.replace(second=0) == self.time
        )

    def may_be(self, other: "DeviceExam") -> bool:
        """Whether `other`, of the same person, eye and date, could be part of this exam."""
        identifiers = {person_key(each.identifier) for each in (self, other) if each.identifier}
        both_have_matrices = self.matrices and other.matrices
        return len(identifiers) < 2 and not both_have_matrices and self.at(other.time)

    def absorb(self, other: "DeviceExam") -> None:
        """Merges in the names, files and rows of another part of this exam."""
        self.names |= other.names
        self.identifier = self.identifier or other.identifier
        self.screen, self.matrices = self.screen or other.screen, self.matrices or other.matrices
        self.rows += other.rows


class ExamIndex:
    """Parts of exams, merged into exams and indexed by person and by file."""

    def __init__(self, parts: Iterable[DeviceExam]) -> None:
        self.exams: list[DeviceExam] = []
        self.by_person: dict[str, list[DeviceExam]] = defaultdict(list)
        self.by_file: dict[Path, DeviceExam] = {}
        # Tables hold every exam that the device ever took, so a bad row matters only if it is used.
        self.unreadable: dict[str, list[Finding]] = defaultdict(list)
        # Parts timed to the second go first, so that less precise ones are merged into them.
        for part in sorted(parts, key=lambda part: not (part.time and part.time.second)):
            self._add(replace(part, names=set(part.names), rows=list(part.rows)))
        self.exams.sort(key=lambda exam: (exam.when, exam.origin))

    def _add(self, part: DeviceExam) -> None:
        matches = {
            exam
            for key in part.keys
            for exam in self.by_person.get(key, ())
            if (exam.eye, exam.date) == (part.eye, part.date) and exam.may_be(part)
        }
        exam = matches.pop() if len(matches) == 1 else part
        for key in part.keys if exam is part else part.keys - exam.keys:
            self.by_person[key].append(exam)
        if exam is part:
            self.exams.append(part)
        else:
            exam.absorb(part)
        if part.file:
            self.by_file[file_key(part.file)] = exam


class DeviceFolder(ExamIndex):
    """Every exam in an export folder, with the `numbers` that its tables hold."""

    def __init__(
        self, settings: PentacamSettings, reader: CaseReader, numbers: Collection[str]
    ) -> None:
        self._settings, self._files, self._numbers = settings, reader.files, numbers
        self._eyes: Words[Eye | None] = Words(TRANSLATED_EYES)
        self._eyes.update(reader.eyes)
        self.tables: set[Path] = set()
        self.renamed: set[str] = set()  # the keys of `columns` whose header some table has
        self._faults: dict[str, list[Finding]] = defaultdict(list)
        self.skipped: list[Finding] = []  # tables that cannot be read, unless `infer`
        self.parts = list(self._parts())  # each a file or a table's row, before they are merged
        super().__init__(self.parts)
        self.unreadable = self._faults

    def _parts(self) -> Iterator[DeviceExam]:
        paths = sorted(
            Path(folder, name)
            for folder, _, names in os.walk(self._files.folder)
            for name in names
            if not name.startswith(("~$", "."))
            and any(kind.fullmatch(name) for kind in (TABLE, PLAIN_TABLE, _FILE_NAME))
        )
        for path in paths:
            if self._may_be_table(path):
                yield from filter(None, map(self._row, self._table(path)))
        for path in {file_key(path): path for path in paths}.values():
            if (name := _FILE_NAME.fullmatch(path.name)) and (part := self._file(path, name)):
                yield part

    def _may_be_table(self, path: Path) -> bool:
        if TABLE.fullmatch(path.name):
            return True
        within = path.relative_to(self._files.folder).as_posix()
        is_sheet = path == self._settings.export or (
            file_name(within) == file_name(str(self._settings.sheet))
        )
        return bool(PLAIN_TABLE.fullmatch(path.name)) and not (is_sheet or is_device_file(path))

    def _table(self, path: Path) -> Iterable[Row]:
        try:
            table = read_table(path, self._settings, self._numbers)
        except InputError as error:
            if self._settings.infer:
                raise
            self.skipped.append(Finding(path.name, str(error)))
            self.tables.add(path)
            return ()
        if table is None:
            return ()
        self.tables.add(path)
        renamed = {name: [header] for name, header in self._settings.columns.items()}
        self.renamed.update(match_columns(table.headers, renamed, {})[0])
        return table.rows

    def _row(self, row: Row) -> DeviceExam | None:
        name = person_key(row.text("last_name"), row.text("first_name"))
        identifier = row.identifier("patient")
        eye, date, time = row.choice("eye", self._eyes), row.date("date"), row.time("time")
        if eye and date and not row.problems:
            # A table that went through a spreadsheet may have 101.0 for the other tables' 101.
            patient = identifier and patient_key(re.sub(r"^(\d+)[.,]0$", r"\1", identifier))
            return DeviceExam(row.origin, {name} - {""}, patient, eye, date, time, rows=[row])
        for key in {name, person_key(identifier)} - {""}:
            self._faults[key] += row.problems or [Finding(row.origin, "it has no eye or date")]
        return None

    def _file(self, path: Path, name: re.Match[str]) -> DeviceExam | None:
        origin, who = path.relative_to(self._files.folder).as_posix(), person_key(name["who"])
        try:
            stamp = name["date"] + name["time"].ljust(6, "0")
            taken = datetime.datetime.strptime(stamp, "%d%m%Y%H%M%S")
        except ValueError:
            cause = "its name does not give the date and time as DDMMYYYY_HHMMSS"
            self._faults[who].append(Finding(origin, cause))
            return None
        exam = DeviceExam(
            origin, {who}, None, EYES[name["eye"].lower()], taken.date(), taken.time()
        )
        if name["screen"]:
            exam.screen = path
            return exam
        exam.matrices = Matrices(path, origin, self._files, self._settings.encoding)
        with suppress(InputError):  # it is raised again if the exam is used
            footer = exam.matrices.footer
            exam.names.add(person_key(footer.get("LastName"), footer.get("FirstName")))
            exam.identifier = patient_key(footer.get("PatientID", "")) or None
        exam.names.discard("")
        return exam


def file_key(path: Path) -> Path:
    """A lookup key for a file, which the three matrix files of an exam share."""
    return path.with_name(KIND.sub("CUR", path.name).casefold())
