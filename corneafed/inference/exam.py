"""One exam as an export of one row, so that it is read exactly as a whole export is."""

import csv
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.text import MEGABYTE, quote, suggestion
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.form import Field, Files, Number, Switch

MAX_EXAM_BYTES = 200 * MEGABYTE  # a Casia2 scan has 37
TOO_LARGE = f"One exam's files may total {MAX_EXAM_BYTES // MEGABYTE} MB at most."

_SHEET = "cases.csv"
_NOT_IN_A_NAME = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^[. ]+|[. ]+$|^$')  # on Windows


@dataclass(frozen=True)
class File:
    name: str  # it matters: a device says in it which eye and which grid this is
    content: bytes


@dataclass(frozen=True)
class Exam:
    """Both are by column."""

    files: Mapping[str, Sequence[File]]
    cells: Mapping[str, str | bool]


@contextmanager
def as_export(exam: Exam, form: Sequence[Field], site: ExportSettings) -> Iterator[ExportSettings]:
    """Readers need paths, so the files lie in a private folder until this ends.

    `site` describes the device. Errors raised inside lose their mention of the folder.
    """
    fields = {field.column: field for field in form}
    _check(exam, fields)
    switches = {k: v for k, v in exam.cells.items() if isinstance(fields[k], Switch)}
    with tempfile.TemporaryDirectory(prefix="corneafed-") as temporary:
        folder = Path(temporary)
        row = {"case": "exam"} | {k: v for k, v in exam.cells.items() if k not in switches}
        for field in form:
            if isinstance(field, Files) and (files := exam.files.get(field.column)):
                row[field.column] = _stored(files, field, folder)
        with (folder / _SHEET).open("w", newline="", encoding=site.encoding or "utf-8") as sheet:
            try:
                csv.writer(sheet).writerows([row.keys(), row.values()])
            except UnicodeEncodeError as error:
                odd = error.object[error.start : error.end]
                raise InputError(f"A name or value has {odd!a}: not {error.encoding}.") from error
        try:
            yield site.moved_to(folder).model_copy(update=switches)
        except InputError as error:
            raise InputError(reworded(str(error), folder)) from error


def reworded(message: str, folder: Path) -> str:
    """Without the folder and the sheet, which the person never saw."""
    message = message.replace(f"{folder}{os.sep}", "").replace(str(folder), "This exam")
    return message.replace(f"{_SHEET}, row 2: ", "").replace(folder.name, "This exam")


def _check(exam: Exam, fields: Mapping[str, Field]) -> None:
    for column, given in (*exam.files.items(), *exam.cells.items()):
        if column not in fields:
            raise InputError(
                f"An exam has no {quote(column)}; it may have {', '.join(fields)}"
                f"{suggestion(column, list(fields))}"
            )
        if isinstance(fields[column], Files) == isinstance(given, str | bool):
            raise InputError(f"{column} {'takes no' if column in exam.files else 'needs a'} file.")
        if isinstance(fields[column], Switch) != isinstance(given, bool):
            must = "must not" if isinstance(given, bool) else "must"
            raise InputError(f"{column} {must} be true or false.")
    numbers = [str(v).strip() for k, v in exam.cells.items() if isinstance(fields[k], Number)]
    if not (any(exam.files.values()) or any(numbers)):
        raise InputError("The exam is empty: it has no file and no measurement.")
    if sum(len(file.content) for files in exam.files.values() for file in files) > MAX_EXAM_BYTES:
        raise InputError(TOO_LARGE)


def _stored(files: Sequence[File], field: Files, folder: Path) -> str:
    """Each field has a folder, since two maps may have one name. Gives the sheet's cell."""
    names = [_NOT_IN_A_NAME.sub("_", file.name) for file in files]
    named = [name for name in names if name.lower().endswith(field.named)]
    # More would be a second exam, of which the person could not tell that it was ignored.
    if not named or len(files) > field.most:
        given = ", ".join(map(quote, names))
        wanted = "one file" if field.most == 1 else f"{field.most} files"
        raise InputError(f"{field.label} takes {wanted}, not {given}. {field.hint}.")
    (folder / field.column).mkdir()
    for name, file in zip(names, files, strict=True):
        try:
            with (folder / field.column / name).open("xb") as copy:
                copy.write(file.content)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "its name is not text"
            raise InputError(f"{quote(name)} cannot be used: {cause}.") from error
    return f"{field.column}/{named[0]}"
