"""Reads CSV, with whichever delimiter the spreadsheet's locale uses."""

import csv
import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.text import decode
from corneafed.data.exports.grid import CellGrid

_DELIMITERS = ",;\t|"
_DOS_END_OF_FILE = "\x1a"


def delimited_grids(path: Path, data: bytes, encoding: str | None) -> list[CellGrid]:
    """Return one grid for each possible delimiter. `find_header` picks the right one."""
    text = decode(data, encoding)
    if text is None:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8, UTF-16 or Western Windows'} text; "
            "save it as CSV UTF-8, or set `encoding`"
        )
    text = text.rstrip(_DOS_END_OF_FILE)
    return [CellGrid(partial(_rows, path, text, each), delimiter=each) for each in _DELIMITERS]


def _rows(path: Path, text: str, delimiter: str) -> Iterator[list[str]]:
    # Strict, or a quotation mark left open would swallow the rows below it.
    lines = io.StringIO(text, newline="")
    rows_read = 0
    try:
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            yield cells
            rows_read += 1
    except csv.Error as error:
        cause = f"a cell's quotation marks do not pair up, or it is far too long ({error})"
        raise InputError(f"{path}, row {rows_read + 1}: {cause}") from error
