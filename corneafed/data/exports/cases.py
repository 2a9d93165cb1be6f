"""Turns the rows of a sheet into cases.

`read_cases` does it in one call. A device's reader can instead combine its parts: `open_cases`,
`CaseReader` and `gather`.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from corneafed.common.errors import InputError
from corneafed.common.text import fold, quote, suggestion
from corneafed.data.cases import Case, Target
from corneafed.data.exports.export import Export, Finding, LeftOut
from corneafed.data.exports.files import (
    PICTURE_SUFFIXES,
    SCAN_SUFFIX,
    ExportFiles,
    file_name,
    find_sheet,
)
from corneafed.data.exports.images import ImageFile
from corneafed.data.exports.quantities import AGE, Quantity
from corneafed.data.exports.rows import Row, Words
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.sheet import Sheet, read_sheet
from corneafed.data.exports.spellings import is_impossible_date

EXCLUDED = "excluded by the site"

COMMON_COLUMNS: Mapping[str, Sequence[str]] = {
    "case": ("case id",),
    "patient": ("patient id", "pat id", "patient code"),
    "eye": ("exam eye", "laterality"),
    "date": ("exam date", "visit date"),
    "age": ("age years",),
    "sex": ("gender",),
    "exclude": ("excluded", "exclusion", "exclusion reason", "exclude reason"),
}
EYES: Mapping[str, Any] = (
    dict.fromkeys(["od", "o.d.", "r", "re", "right", "right eye", "od(right)", "od (right)"], "OD")
    | dict.fromkeys(["os", "o.s.", "l", "le", "left", "left eye", "os(left)", "os (left)"], "OS")
    | dict.fromkeys(["ou", "both", "none"])
)
SEXES: Mapping[str, Any] = (
    dict.fromkeys(["female", "f", "w", "woman"], "female")
    | dict.fromkeys(["male", "m", "man"], "male")
    | dict.fromkeys(["other", "diverse", "x", "u", "o", "none"])
)
_NOT_EXCLUDED = {"no", "n", "0", "0.0", "0,0", "false", "f", "include", "included"}
_NOT_EXCLUDED |= {"nein", "falsch", "non", "faux", "falso", "nee", "onwaar"}  # localised Excel
_WITHDRAWN = re.compile(r"consent|withdr[ae]w|opt(ed)?[ -]?out")


def read_cases(
    settings: ExportSettings,
    *,
    images: Sequence[str],
    numbers: Mapping[str, Quantity] = {},
    targets: Sequence[Target],
    training: bool,
    dates_matter: bool = False,
) -> Export:
    """Read an export whose sheet names image files and holds numbers.

    Problems with rows are listed in the result. `InputError` is raised only if there is no readable
    sheet, or the settings are wrong. Labels are read only when `training`, and an unreadable date
    is a problem only if `dates_matter`, or if no calendar has it.
    """
    targets = targets if training else ()
    inputs = [*images, *numbers]
    sheet = open_cases(settings, [*inputs, *(target.name for target in targets)])
    reader = CaseReader(settings, images, numbers, targets, dates_matter=dates_matter)
    return gather(settings, sheet, reader.case, inputs=inputs, targets=targets, training=training)


def open_cases(
    settings: ExportSettings,
    columns: Iterable[str],
    aliases: Mapping[str, Sequence[str]] = {},
    candidates: list[Path] | None = None,
) -> Sheet:
    """Read the export's sheet, looking for `COMMON_COLUMNS` and `columns`.

    `candidates` are the files that it could be, by default every spreadsheet in the folder.
    """
    wanted, aliases = [*COMMON_COLUMNS, *columns], {**COMMON_COLUMNS, **aliases}

    def lists_cases(path: Path) -> bool:
        try:
            return len(read_sheet(path, settings, wanted, aliases).columns) >= 2
        except InputError:
            return False

    return read_sheet(find_sheet(settings, candidates, lists_cases), settings, wanted, aliases)


def patient_key(identifier: str) -> str:
    """Normalise a patient id as `Case.patient` holds it. Use it to join other tables."""
    return fold(identifier)


def plain_id(patient: str) -> str:
    """Strip an id's leading zeros, since a spreadsheet may have dropped them in some rows."""
    return patient.lstrip("0")


class CaseReader:
    """Builds a `Case` from a row. Bad cells are recorded as problems of that row."""

    def __init__(
        self,
        settings: ExportSettings,
        images: Sequence[str] = (),
        numbers: Mapping[str, Quantity] = {},
        targets: Sequence[Target] = (),
        *,
        dates_matter: bool = False,
    ) -> None:
        self.files = ExportFiles(settings.folder, infer=settings.infer)
        self.eyes = _words(settings, "eye", EYES)
        self.sexes = _words(settings, "sex", SEXES)
        self._images, self._numbers, self._dates_matter = images, numbers, dates_matter
        self._numeric_targets = [target for target in targets if target.numeric]
        self._classes = {
            target.name: _words(settings, target.name, {each: each for each in target.classes})
            for target in targets
            if not target.numeric
        }

    def case(self, row: Row) -> Case:
        name = row.identifier("case") or f"row {row.line}"
        paths = {each: row.file(each, self.files) for each in self._images}
        numbers = {each: row.measure(each, kind) for each, kind in self._numbers.items()}
        labels = {each: row.choice(each, words) for each, words in self._classes.items()}
        values = {}
        for target in self._numeric_targets:
            scale = Quantity("", target.edges[0], target.edges[-1])
            if (value := row.measure(target.name, scale)) is not None:
                values[target.name], labels[target.name] = value, target.band(value)
        return Case(
            id=name,
            patient=patient_key(row.identifier("patient") or name),
            origin=row.origin,
            images={each: ImageFile(path, row.origin) for each, path in paths.items() if path},
            numbers={each: value for each, value in numbers.items() if value is not None},
            labels={each: label for each, label in labels.items() if label is not None},
            values=values,
            eye=row.choice("eye", self.eyes),
            date=row.date("date", needed=self._dates_matter or is_impossible_date(row.raw("date"))),
            age=row.measure("age", AGE),
            sex=row.choice("sex", self.sexes),
        )


def _words(settings: ExportSettings, column: str, usual: Mapping[str, Any]) -> Words[Any]:
    folded = {"unknown": None} | {fold(word): meaning for word, meaning in usual.items()}
    site_words = {}
    for word, meaning in settings.words.get(column, {}).items():
        if fold(meaning) not in folded:
            known = [each for each in dict.fromkeys(usual.values()) if each]
            raise InputError(
                f"`words: {column}:` gives {quote(word)} the meaning {quote(meaning)}, "
                f"which is not one of {', '.join(known)}{suggestion(meaning, known)}"
            )
        site_words[word] = folded[fold(meaning)]
    return Words({**usual, **site_words})


def gather(
    settings: ExportSettings,
    sheet: Sheet,
    build: Callable[[Row], Case | LeftOut],
    *,
    inputs: Sequence[str],
    targets: Sequence[Target],
    training: bool,
) -> Export:
    """Call `build` on each row that is not excluded, and collect the cases and problems.

    The sheet must have one of the `inputs` columns. Pass none for a sheet that names no files.
    """
    needed = [inputs, ["patient"], [each.name for each in targets]] if training else [inputs]
    absent = [names for names in needed if names and not sheet.columns.keys() & names]
    problems = [*sheet.problems, *map(sheet.lacks, absent)]
    rows, left_out = set_aside_excluded(sheet.rows)
    if training and "patient" in sheet.columns:
        _check_patients(rows)
    cases: list[Case] = []
    faulty: list[Case] = []
    for row in rows:
        built = build(row)
        if isinstance(built, LeftOut):
            left_out.append(built)
        elif not (built.images or built.numbers):
            if inputs and inputs not in absent and not any(map(row.text, inputs)):
                row.fault(f"it has no {' or '.join(inputs)}; add one, or fill `exclude`")
            elif not (row.problems or absent):
                row.fault("it has no input that can be used")
            faulty.append(built)
        else:
            (faulty if row.problems else cases).append(built)
    # Checked last, so that one patient's row never causes another patient's to be dropped.
    _check_case_ids(rows)
    problems += dict.fromkeys(problem for row in sheet.rows for problem in row.problems)
    if not (cases or problems):
        cause = "every row is left out" if left_out else "it is empty below its header"
        problems.append(Finding(sheet.path.name, f"there are no cases: {cause}"))
    elif training and targets and not problems and not any(case.labels for case in cases):
        problems.append(Finding(sheet.path.name, "no case has a label"))
    return Export(
        settings.folder,
        tuple(cases),
        tuple(left_out),
        tuple(problems),
        faulty=tuple(faulty),
        named=_named_files(sheet),
        unread_columns=tuple(sheet.others),
    )


def _named_files(sheet: Sheet) -> frozenset[str]:
    columns = (*(column.cells for column in sheet.columns.values()), *sheet.others.values())
    suffixes = (*PICTURE_SUFFIXES, SCAN_SUFFIX)
    return frozenset(
        file_name(cell)
        for cells in columns
        for cell in cells
        if cell.rstrip('"').lower().endswith(suffixes)
    )


def set_aside_excluded(rows: Sequence[Row]) -> tuple[list[Row], list[LeftOut]]:
    """Split rows into those kept and those excluded.

    If one row records a withdrawal of consent, all of that patient's rows are excluded.
    """
    reasons = [exclusion(row) for row in rows]
    patients = [patient_key(row.text("patient") or "") for row in rows]
    withdrawn = {
        plain_id(patient)
        for patient, reason in zip(patients, reasons, strict=True)
        if patient and _WITHDRAWN.search(reason)
    }
    kept, left_out = [], []
    for row, patient, reason in zip(rows, patients, reasons, strict=True):
        if reason not in _NOT_EXCLUDED or (patient and plain_id(patient) in withdrawn):
            left_out.append(LeftOut(row.origin, patient or row.origin, EXCLUDED))
        else:
            kept.append(row)
    return kept, left_out


def exclusion(row: Row) -> str:
    """Return the row's normalised reason for exclusion, or "no" if the cell is blank."""
    site_words = row.settings.words.get("exclude", {})
    meanings = {fold(word): meaning for word, meaning in site_words.items()}
    return fold(meanings.get(fold(row.raw("exclude"))) or row.text("exclude") or "no")


def _check_case_ids(rows: Sequence[Row]) -> None:
    cases: dict[str, Row] = {}
    for row in rows:
        if (name := row.text("case")) and (first := cases.setdefault(fold(name), row)) is not row:
            row.reject("case", f"is a duplicate of row {first.line}")


def _check_patients(rows: Sequence[Row]) -> None:
    patients: dict[str, Row] = {}
    for row in rows:
        if not (patient := patient_key(row.text("patient") or "")):
            row.fault("the patient is missing; training needs it to keep a patient's eyes together")
            continue
        first = patients.setdefault(plain_id(patient), row)
        if patient_key(first.raw("patient")) != patient:
            row.reject(
                "patient",
                f"differs from {quote(first.raw('patient'))} in row {first.line} only by leading "
                "zeros; write one patient one way",
            )
