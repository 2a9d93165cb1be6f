"""Reads CSV, with whichever delimiter the spreadsheet's locale uses."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.text import decode
from corneafed.data.exports.grid import BrokenLine, CellGrid

_DELIMITERS = ",;\t|"
_DOS_END_OF_FILE = "\x1a"


def delimited_grids(
    path: Path, data: bytes, encoding: str | None, *, infer: bool = True
) -> list[CellGrid]:
    """Return one grid for each possible delimiter. `find_header` picks the right one.

    Unless `infer`, no line has a say in how another is decoded or split.
    """
    text = decode(data, encoding) if infer else _decode_by_line(data, encoding)
    if text is None:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8, UTF-16 or Western Windows'} text; "
            "save it as CSV UTF-8, or set `encoding`"
        )
    text = text.rstrip(_DOS_END_OF_FILE)
    return [
        CellGrid(
            partial(_rows, path, text, each),
            delimiter=each,
            lines_after=None if infer else partial(_lines_after, text, each),
        )
        for each in _DELIMITERS
    ]


def _decode_by_line(data: bytes, encoding: str | None) -> str:
    """Never fails. UTF-16 is known by the file's first bytes; any other line speaks for itself."""
    if not encoding and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf_16"
    elif not encoding and 0 in data[:2]:
        encoding = "utf_16_le" if data[0] else "utf_16_be"
    if encoding:
        return data.decode(encoding, "replace").removeprefix("\ufeff")
    lines = data.removeprefix(codecs.BOM_UTF8).splitlines()
    return "\n".join(decode(line, "utf_8") or line.decode("cp1252", "replace") for line in lines)


def _split(lines: Iterable[str], delimiter: str, *, strict: bool = True) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _lines_after(text: str, delimiter: str, rows: int) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    list(islice(_split(lines, delimiter), rows))  # a header's cell may span lines
    for line in lines:
        line = line.rstrip("\r\n" + _DOS_END_OF_FILE)
        try:
            cells = next(_split([line], delimiter))
            yield BrokenLine(cells) if line.count('"') % 2 else cells
        except csv.Error:  # its cells are still wanted, since one may record a withdrawal
            start = line[: csv.field_size_limit()]
            yield BrokenLine(next(_split([start], delimiter, strict=False)))


def _rows(path: Path, text: str, delimiter: str) -> Iterator[list[str]]:
    # Strict, or a quotation mark left open would swallow the rows below it.
    rows_read = 0
    try:
        for cells in _split(io.StringIO(text, newline=""), delimiter):
            yield cells
            rows_read += 1
    except csv.Error as error:
        cause = f"a cell's quotation marks do not pair up, or it is far too long ({error})"
        raise InputError(f"{path}, row {rows_read + 1}: {cause}") from error
