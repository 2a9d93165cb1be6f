"""The cells of a CSV file or workbook, before anything is known about its columns."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from core.errors import InputError
from tasks.exports.text import MEGABYTE, decode, read_bytes

MAX_SHEET_BYTES = 50 * MEGABYTE
MAX_UNPACKED_BYTES = 200 * MEGABYTE
MAX_COLUMNS = 2_000
_DELIMITERS = ",;\t|"
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


class StoredNumber(str):
    """A workbook's numeric cell: its point is a decimal point, whatever the locale."""


@dataclass(frozen=True)
class Grid:
    """One way to see a file: a tab of a workbook, or text split at one delimiter."""

    rows: Callable[[], Iterator[list[str]]]  # from row 1, blank rows included
    worksheet: str | None = None
    delimiter: str | None = None


def read_grids(path: Path, encoding: str | None = None) -> list[Grid]:
    data = read_bytes(path, limit=MAX_SHEET_BYTES)
    if data.startswith(_OLD_OFFICE):
        raise InputError(f"{path} is an old .xls or has a password; save it as plain .xlsx or CSV")
    if data.startswith(_ZIP):
        return _worksheets(path, data)
    text = decode(data, encoding)
    if text is None:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8, UTF-16 or Western Windows'} text; "
            "save it as CSV UTF-8, or set `encoding`"
        )
    return [Grid(partial(_text_rows, path, text, each), delimiter=each) for each in _DELIMITERS]


def _text_rows(path: Path, text: str, delimiter: str) -> Iterator[list[str]]:
    # Strict, or a quotation mark left open would swallow the rows below it.
    lines = io.StringIO(text.rstrip("\x1a"), newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    while True:
        try:
            yield next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            cause = f"a cell's quotation marks do not pair up, or it is far too long ({error})"
            raise InputError(f"{path}, row {number}: {cause}") from error
        number += 1


def _worksheets(path: Path, data: bytes) -> list[Grid]:
    import openpyxl

    try:
        unpacked = sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if unpacked <= MAX_UNPACKED_BYTES:
            with warnings.catch_warnings(action="ignore"):  # about styles that it does not keep
                book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            return [
                Grid(partial(_worksheet_rows, path, tab), worksheet=tab.title)
                for tab in book.worksheets
                if tab.sheet_state == "visible"
            ]
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise _damaged(path) from error
    raise InputError(
        f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES // MEGABYTE} MB"
    )


def _worksheet_rows(path: Path, tab: Any) -> Iterator[list[str]]:
    try:
        tab.reset_dimensions()  # some programs write a wrong size, which would cut the rows short
        merged = _merged_downwards(tab)
        carried: dict[int, tuple[str, int]] = {}
        for number, cells in enumerate(tab.iter_rows(), start=1):
            row = [_shown(cell) for cell in cells[: MAX_COLUMNS + 1]]
            for column, last in merged.get(number, ()):
                carried[column] = (row[column] if column < len(row) else "", last)
            carried = {column: each for column, each in carried.items() if each[1] >= number}
            for column, (text, _) in carried.items() if any(row) else ():
                row += [""] * (column + 1 - len(row))
                row[column] = text
            yield row
    except Exception as error:
        raise _damaged(path) from error


def _merged_downwards(tab: Any) -> dict[int, list[tuple[int, int]]]:
    """By first row, each merged cell's column and last row: one diagnosis often spans two eyes."""
    from openpyxl.utils import range_boundaries

    merged: dict[int, list[tuple[int, int]]] = {}
    with tab._get_source() as source:  # openpyxl's streaming reader skips merged cells
        for reference in _MERGED.findall(source.read()):
            column, first, _, last = range_boundaries(reference.decode())
            merged.setdefault(first, []).append((column - 1, last))
    return merged


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    if value != int(value):
        return StoredNumber(value)
    width = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
    return StoredNumber(str(int(value)).zfill(width))


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged or is not an Excel workbook; save it as .xlsx or CSV")
