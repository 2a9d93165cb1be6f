"""Turns the rows of a sheet into cases.

`read_cases` does it in one call. A device's reader can instead combine its parts: `open_cases`,
`CaseReader` and `gather`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from corneafed.common.errors import InputError
from corneafed.common.text import fold, quote
from corneafed.data.cases import Case, Target
from corneafed.data.exports.added import NOTHING_ADDED, AddedColumns
from corneafed.data.exports.dicom_cells import check_dicom, with_dicom_cells
from corneafed.data.exports.exclusions import (
    EXCLUDE,
    EXCLUDE_HEADERS,
    looks_like_exclusion,
    set_aside_excluded,
    with_exclusions,
)
from corneafed.data.exports.exclusions import EXCLUDED as EXCLUDED
from corneafed.data.exports.export import Export, Finding, LeftOut
from corneafed.data.exports.files import (
    PICTURE_SUFFIXES,
    SCAN_SUFFIX,
    ExportFiles,
    file_name,
    find_sheet,
)
from corneafed.data.exports.identifiers import bare_id, patient_key
from corneafed.data.exports.images import ImageFile
from corneafed.data.exports.quantities import AGE, Quantity
from corneafed.data.exports.questions import PossibleExclusion
from corneafed.data.exports.redcap import flattened
from corneafed.data.exports.rows import Row
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.sheet import Sheet, read_sheet
from corneafed.data.exports.spellings import is_impossible_date
from corneafed.data.exports.words import refuse_words, site_words

COMMON_COLUMNS: Mapping[str, Sequence[str]] = {
    "case": ("case id",),
    "patient": ("patient id", "pat id", "patient code"),
    "eye": ("exam eye", "laterality"),
    "date": ("exam date", "visit date"),
    "age": ("age years",),
    "sex": ("gender",),
    EXCLUDE: EXCLUDE_HEADERS,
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


def read_cases(
    settings: ExportSettings,
    *,
    images: Sequence[str],
    numbers: Mapping[str, Quantity] = {},
    targets: Sequence[Target],
    training: bool,
    dates_matter: bool = False,
    added: AddedColumns = NOTHING_ADDED,
) -> Export:
    """Read an export whose sheet names image files and holds numbers.

    Problems with rows are listed in the result. `InputError` is raised only if there is no readable
    sheet, or the settings are wrong. Labels are read only when `training`, and an unreadable date
    is a problem only if `dates_matter`, or if no calendar has it.
    """
    targets = targets if training else ()
    inputs = list(dict.fromkeys([*images, *numbers, *(added.recorded or added.inputs)]))
    columns = [*inputs, *(target.name for target in targets)]
    sheet = open_cases(settings, columns, added.aliases, pictures=images)
    reader = CaseReader(settings, images, numbers, targets, dates_matter=dates_matter)
    build = added.onto(reader.case, sheet, settings)
    return gather(settings, sheet, build, inputs=inputs, targets=targets, training=training)


def open_cases(
    settings: ExportSettings,
    columns: Iterable[str],
    aliases: Mapping[str, Sequence[str]] = {},
    candidates: list[Path] | None = None,
    *,
    pictures: Sequence[str] = (),
) -> Sheet:
    """Read the export's sheet, looking for `COMMON_COLUMNS` and `columns`.

    `candidates` are the files that it could be, by default every spreadsheet in the folder.
    `pictures` are the columns whose files, if DICOM, fill in the patient, the eye and the date.
    """
    wanted, aliases = [*COMMON_COLUMNS, *columns], {**COMMON_COLUMNS, **aliases}

    def lists_cases(path: Path) -> bool:
        try:
            return len(read_sheet(path, settings, wanted, aliases).columns) >= 2
        except InputError:
            return False

    for name in settings.columns.keys() - {*wanted, *aliases, *settings.job_only}:
        if looks_like_exclusion(name):
            raise InputError(
                f"`columns` has no key {quote(name)}; name that header under `exclusions`, or "
                f"give it the key {EXCLUDE}"
            )
    sheet = read_sheet(find_sheet(settings, candidates, lists_cases), settings, wanted, aliases)
    return flattened(with_exclusions(with_dicom_cells(sheet, settings, pictures), settings))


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
        self.eyes = site_words(settings, "eye", EYES)
        self.sexes = site_words(settings, "sex", SEXES)
        self._images, self._numbers, self._dates_matter = images, numbers, dates_matter
        self._numeric_targets = [target for target in targets if target.numeric]
        measured = [*numbers, *(target.name for target in self._numeric_targets)]
        refuse_words(
            settings, dict.fromkeys(["case", "patient", "date", "age", *images, *measured])
        )
        self._classes = {
            target.name: site_words(settings, target.name, {each: each for each in target.classes})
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
            scale = Quantity(target.unit or "", target.edges[0], target.edges[-1])
            if (value := row.measure(target.name, scale)) is not None:
                values[target.name], labels[target.name] = value, target.band(value)
        check_dicom(row, paths.values(), eye := row.choice("eye", self.eyes))
        return Case(
            id=name,
            patient=patient_key(row.identifier("patient") or name),
            origin=row.origin,
            images={each: ImageFile(path, row.origin) for each, path in paths.items() if path},
            numbers={each: value for each, value in numbers.items() if value is not None},
            labels={each: label for each, label in labels.items() if label is not None},
            values=values,
            eye=eye,
            date=row.date("date", needed=self._dates_matter or is_impossible_date(row.raw("date"))),
            age=row.measure("age", AGE),
            sex=row.choice("sex", self.sexes),
        )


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
    if not training:  # nothing is learnt from these patients
        problems = [each for each in problems if not isinstance(each.question, PossibleExclusion)]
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
                blank = " or ".join(name for name in inputs if name in row.columns)
                row.fault(f"it has no {blank}; add one, or fill `exclude`")
            elif not (row.problems or absent):
                row.fault("it has no input that can be used; add one, or fill `exclude`")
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
        tuple(dict.fromkeys(warning for row in rows for warning in row.warnings)),
        faulty=tuple(faulty),
        named=_named_files(sheet),
        header=sheet.header,
    )


def _named_files(sheet: Sheet) -> frozenset[str]:
    suffixes = (*PICTURE_SUFFIXES, SCAN_SUFFIX)
    return frozenset(
        file_name(cell)
        for column in (*sheet.columns.values(), *sheet.unread)
        for cell in column.cells
        if cell.rstrip('"').lower().partition("#page=")[0].endswith(suffixes)
    )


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
        first = patients.setdefault(bare_id(patient), row)
        if patient_key(first.raw("patient")) != patient:
            row.reject(
                "patient",
                f"differs from {quote(first.raw('patient'))} in row {first.line} only by leading "
                "zeros or a decimal zero; write one patient one way",
            )
