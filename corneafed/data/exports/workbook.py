"""Reads Excel workbooks, with each cell as Excel displays it."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from corneafed.common.errors import InputError
from corneafed.common.text import MEGABYTE
from corneafed.data.exports.grid import MAX_ROWS, CellGrid, StoredDate, StoredNumber, too_many_rows

MAX_UNPACKED_BYTES = 200 * MEGABYTE
_NOT_CALCULATED = "#NOT CALCULATED: open and save the workbook"

# openpyxl's streaming reader omits these, so they are taken from a tab's XML.
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_BARE_FORMULA = re.compile(rb'<c r="(\w+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def workbook_grids(path: Path, data: bytes) -> list[CellGrid]:
    """Return one grid for each visible tab."""
    with _reading(path):
        unpacked = sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if unpacked > MAX_UNPACKED_BYTES:
            limit = MAX_UNPACKED_BYTES // MEGABYTE
            raise InputError(f"{path} unpacks to more than the limit of {limit} MB")
        with warnings.catch_warnings(action="ignore"):  # it warns about styles that it drops
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    visible = [tab for tab in book.worksheets if tab.sheet_state == "visible"]
    return [CellGrid(partial(_rows, path, tab), worksheet=tab.title) for tab in visible]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        cause = "is damaged or is not an Excel workbook; save it as .xlsx or CSV"
        raise InputError(f"{path} {cause}") from error


def _rows(path: Path, tab: Any) -> Iterator[list[str]]:
    with _reading(path):
        with tab._get_source() as source:
            xml = source.read()
        if sum(b"</v>" in row or b"</is>" in row for row in xml.split(b"</row>")) > MAX_ROWS:
            raise too_many_rows(path)
        uncalculated, merged = _ranges(_BARE_FORMULA, xml), _ranges(_MERGED, xml)
        carried: dict[int, tuple[str, int]] = {}  # one diagnosis often spans both eyes' rows
        tab.reset_dimensions()  # some programs write a wrong size, which would cut the rows short
        for number, cells in enumerate(tab.iter_rows(), start=1):
            row = [_shown(cell) for cell in cells]
            for column, _ in uncalculated.get(number, ()):
                row[column] = _NOT_CALCULATED
            for column, last in merged.get(number, ()):
                carried[column] = (row[column] if column < len(row) else "", last)
            carried = {column: each for column, each in carried.items() if each[1] >= number}
            for column, (text, _) in carried.items() if any(row) else ():
                row += [""] * (column + 1 - len(row))
                row[column] = text
            yield row


def _ranges(pattern: re.Pattern[bytes], xml: bytes) -> dict[int, list[tuple[int, int]]]:
    """Map a first row to the (first column, last row) of each range that the pattern finds."""
    ranges: dict[int, list[tuple[int, int]]] = {}
    for reference in pattern.findall(xml):
        column, first, _, last = range_boundaries(reference.decode())
        ranges.setdefault(first, []).append((column - 1, last))
    return ranges


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.date):
        return StoredDate(str(value).removesuffix(" 00:00:00"))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    if value != int(value):
        return StoredNumber(value)
    width = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
    return StoredNumber(str(int(value)).zfill(width))
