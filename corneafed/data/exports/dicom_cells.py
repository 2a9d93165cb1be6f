"""Takes a row's patient, eye and date from its DICOM file, where the sheet leaves them out."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from corneafed.common.errors import InputError
from corneafed.common.text import read_bytes
from corneafed.data.cases import Eye
from corneafed.data.exports.export import Finding
from corneafed.data.exports.files import (
    IMAGE_SUFFIXES,
    ExportFiles,
    FileNameError,
    split_page,
)
from corneafed.data.exports.images import is_dicom
from corneafed.data.exports.picture_limits import MAX_IMAGE_BYTES, PictureError
from corneafed.data.exports.rows import Column, Row
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.sheet import Sheet

if TYPE_CHECKING:
    from corneafed.data.exports.dicom import DicomHeader

_NEEDS_COLUMN = (
    "a private run takes ids from DICOM files only if the sheet has a patient column; add one, "
    "and leave it blank"
)


def with_dicom_cells(sheet: Sheet, settings: ExportSettings, pictures: Sequence[str]) -> Sheet:
    """Fill blank `patient`, `eye` and `date` cells from the files in the columns `pictures`."""
    files = ExportFiles(settings.folder, infer=settings.infer)
    headers = [list(_headers(_paths(row, pictures, files))) for row in sheet.rows]
    columns, problems = {}, list(sheet.problems)
    for name in ("patient", "eye", "date"):
        stated = [next((str(v) for h in own if (v := getattr(h, name))), "") for own in headers]
        if not any(stated):
            continue
        if name == "patient":
            if not (settings.infer or name in sheet.columns):
                # Or one patient's file would decide whether the site refuses the run.
                problems.append(Finding(sheet.path.name, _NEEDS_COLUMN, of_header=True))
                continue
            stated = _as_in_sheet(stated, sheet.rows)
        cells = [
            row.raw(name) if row.text(name) or not cell else cell
            for row, cell in zip(sheet.rows, stated, strict=True)
        ]
        column = sheet.columns.get(name) or Column(name, [], settings, comma_separated=False)
        columns[name] = replace(column, cells=cells)
    return replace(sheet.with_columns(columns), problems=tuple(problems)) if any(headers) else sheet


def check_dicom(row: Row, paths: Iterable[Path | None], eye: Eye | None) -> None:
    """Record a problem if the row's DICOM files are of another eye, or of two patients."""
    headers = list(_headers(filter(None, paths)))
    for header in headers:
        if eye and header.eye and header.eye != eye:
            row.fault(f"its eye is {eye}, but its DICOM header says {header.eye}")
    if len({header.patient for header in headers} - {None}) > 1:
        row.fault("its DICOM files have different patient ids")


def _as_in_sheet(identifiers: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """A patient who has the study's own number in one row has it in their blank rows too.

    That holds in a private run as well, since rows with one DICOM id are one patient's own. Under
    two ids they would be clipped twice, and half of them would outlast a withdrawal.
    """
    pairs = zip(identifiers, rows, strict=True)
    own = {each: written for each, row in pairs if each and (written := row.text("patient"))}
    return [own.get(each, each) for each in identifiers]


def _paths(row: Row, pictures: Sequence[str], files: ExportFiles) -> Iterator[Path]:
    for name in filter(None, map(row.raw, pictures)):
        if not name.lower().endswith(IMAGE_SUFFIXES):  # which spares a search for each of those
            with suppress(FileNameError):  # it is reported when the row is read
                yield files.find(name)


def _headers(paths: Iterable[Path]) -> Iterator["DicomHeader"]:
    """Those of the files that are DICOM. A damaged one is reported when its picture is read."""
    for path, _ in map(split_page, paths):
        if path.suffix.lower() not in IMAGE_SUFFIXES:
            with suppress(InputError, PictureError):
                if is_dicom(data := read_bytes(path, limit=MAX_IMAGE_BYTES)):
                    from corneafed.data.exports.dicom import dicom_header

                    yield dicom_header(data)
