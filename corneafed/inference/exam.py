"""Writes one exam as an export of one row, so that the task's usual reader can read it."""

import csv
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from corneafed.common.errors import InputError
from corneafed.common.folders import temporary_folder
from corneafed.common.text import MEGABYTE, quote, suggestion
from corneafed.data.exports.images import Wanted, open_image
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.form import EYE, NAME, SEX, Choice, Field, Files, Number, Switch

MAX_EXAM_BYTES = 200 * MEGABYTE  # a Casia2 scan is 37 MB
TOO_LARGE = f"One exam's files may total {MAX_EXAM_BYTES // MEGABYTE} MB at most."

_SHEET = "cases.csv"
_ILLEGAL_IN_NAME = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^[. ]+|[. ]+$|^$')  # on Windows


@dataclass(frozen=True)
class File:
    """An uploaded file, in memory."""

    name: str  # devices encode the eye and the kind of grid in the name
    content: bytes


@dataclass(frozen=True)
class Exam:
    """One exam of one eye: its files and its typed values, each keyed by column."""

    files: Mapping[str, Sequence[File]]
    cells: Mapping[str, str | bool]
    set_aside: Sequence[tuple[str, str]] = ()  # the names of files that fit no field, and why

    def typed(self, column: str) -> str:
        """What was typed for `column`; empty if nothing was."""
        return str(self.cells.get(column, "")).strip()


def picture_or_cause(file: File, wanted: Wanted | None = None) -> Image.Image | str:
    """The file as an RGB image, or why it is not one, as a clause."""
    with temporary_folder() as folder:
        (path := folder / "picture").write_bytes(file.content)
        try:
            return open_image(path, "", wanted=wanted)
        except InputError as error:
            return "it" + str(error).partition(str(path))[2]


def picture(file: File) -> Image.Image | None:
    """The file as an RGB image, or None if it is not one."""
    return None if isinstance(image := picture_or_cause(file), str) else image


@contextmanager
def as_export(exam: Exam, form: Sequence[Field], site: ExportSettings) -> Iterator[ExportSettings]:
    """Yield the settings of a temporary export that holds only `exam`.

    Readers need paths, so the files are written to a private folder, which is deleted on exit.
    `site` describes the device. Mentions of the folder are removed from any `InputError`.
    """
    fields = {field.column: field for field in form}
    check_fields(exam, form)
    switches = {k: v for k, v in exam.cells.items() if isinstance(fields[k], Switch)}
    with temporary_folder() as folder:
        row = {k: v for k, v in exam.cells.items() if k not in switches} | {NAME.column: "exam"}
        for field in form:
            if isinstance(field, Files) and (files := exam.files.get(field.column)):
                row[field.column] = _write_files(files, field, folder)
        with (folder / _SHEET).open("w", newline="", encoding=site.encoding or "utf-8") as sheet:
            try:
                csv.writer(sheet).writerows([row.keys(), row.values()])
            except UnicodeEncodeError as error:
                characters = error.object[error.start : error.end]
                raise InputError(
                    f"A name or value has {characters!a}: not {error.encoding}."
                ) from error
        try:
            yield site.moved_to(folder).model_copy(update=switches)
        except InputError as error:
            raise InputError(hide_temporary_paths(str(error), folder)) from error


def hide_temporary_paths(message: str, folder: Path) -> str:
    """Remove the temporary folder and sheet, which the user never saw, from a message."""
    message = message.replace(f"{folder}{os.sep}", "").replace(str(folder), "This exam")
    return message.replace(f"{_SHEET}, row 2: ", "").replace(folder.name, "This exam")


def check_fields(exam: Exam, form: Sequence[Field]) -> None:
    """Raise `InputError` unless the exam has something in it, and all of it fits the form."""
    fields = {field.column: field for field in form}
    for column, value in (*exam.files.items(), *exam.cells.items()):
        if column not in fields:
            raise InputError(
                f"An exam has no {quote(column)}; it may have {', '.join(fields)}"
                f"{suggestion(column, list(fields))}"
            )
        if isinstance(fields[column], Files) == isinstance(value, str | bool):
            raise InputError(f"{column} {'takes no' if column in exam.files else 'needs a'} file.")
        if isinstance(fields[column], Switch) != isinstance(value, bool):
            must = "must not" if isinstance(value, bool) else "must"
            raise InputError(f"{column} {must} be true or false.")
    typed = (f for f in form if isinstance(f, Number | Choice) and f not in (EYE, SEX))
    if not (any(exam.files.values()) or any(exam.typed(field.column) for field in typed)):
        aside = [f"{quote(name)} cannot be used: {cause}." for name, cause in exam.set_aside]
        raise InputError(
            "\n".join(aside) or "The exam is empty: it has no file and no measurement."
        )
    for column, files in exam.files.items():
        if files and isinstance(field := fields[column], Files):
            _check_files(files, field)
    if sum(len(file.content) for files in exam.files.values() for file in files) > MAX_EXAM_BYTES:
        raise InputError(TOO_LARGE)


def _check_files(files: Sequence[File], field: Files) -> None:
    names = [file.name for file in files]
    named = [name for name in names if name.lower().endswith(field.named)]
    # Extra files would be a second exam, and the user could not tell that it was ignored.
    if not named or len(files) > field.most:
        given = ", ".join(map(quote, names))
        wanted = "one file" if field.most == 1 else f"{field.most} files"
        raise InputError(f"{field.label} takes {wanted}, not {given}. {field.hint}.")


def _write_files(files: Sequence[File], field: Files, folder: Path) -> str:
    """Write a field's files, and return the path for its cell of the sheet."""
    names = [_ILLEGAL_IN_NAME.sub("_", file.name) for file in files]
    named = [name for name in names if name.lower().endswith(field.named)]
    (folder / field.column).mkdir()  # one folder per field, since two maps may share a name
    for name, file in zip(names, files, strict=True):
        try:
            with (folder / field.column / name).open("xb") as copy:
                copy.write(file.content)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "its name is not text"
            raise InputError(f"{quote(name)} cannot be used: {cause}.") from error
    return f"{field.column}/{named[0]}"
