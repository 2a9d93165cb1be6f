"""Writes a pandas DataFrame as a sheet, so that it is read and checked as any other is."""

import datetime
import math
import numbers
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from corneafed.common.errors import InputError
from corneafed.common.folders import temporary_folder
from corneafed.common.text import quote
from corneafed.data.exports.grid import MAX_COLUMNS, MAX_ROWS

SHEET = "DataFrame"  # as errors name it
_LONGEST_CELL = 32_767


@runtime_checkable
class DataFrame(Protocol):
    """What is used of pandas's class. corneafed never imports pandas."""

    columns: Any
    index: Any

    def itertuples(self, index: bool, name: None) -> Iterator[tuple[Any, ...]]: ...

    def isna(self) -> Any: ...

    def reset_index(self, *, allow_duplicates: bool) -> Any: ...


class Tables(ExitStack):
    """The sheets of one call's tables. They are private, and deleted when the block ends."""

    def sheet_of(self, table: DataFrame) -> Path:
        """Return a sheet of the table, alone in a folder."""
        return _write_sheet(table, self.enter_context(temporary_folder()))


def _write_sheet(table: DataFrame, folder: Path) -> Path:
    """Write the table in `folder`, with its header as row 1, and return the file.

    It is a workbook, whose numbers and dates, unlike those of a CSV file, have only one reading.
    """
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if table.columns.nlevels > 1:
        raise InputError(f"The {SHEET} has several rows of column names; give it one.")
    if len(table.index) > MAX_ROWS or len(table.columns) > MAX_COLUMNS:
        raise InputError(
            f"The {SHEET} is past the limit of {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns."
        )
    if any(name is not None and name not in table.columns for name in table.index.names):
        table = table.reset_index(allow_duplicates=True)
    headers = [str(each) for each in table.columns]
    rows: list[list[Any]] = [headers]
    for values, blanks in zip(table.itertuples(False, None), table.isna().to_numpy(), strict=True):
        pairs = zip(values, blanks, strict=True)
        rows.append([None if blank else _plain(value) for value, blank in pairs])
    for number, row in enumerate(rows, start=1):
        for header, value in zip(headers, row, strict=True):
            text = value if isinstance(value, str) else ""
            unfit = (
                ILLEGAL_CHARACTERS_RE.search(text) or text.encode(errors="replace").decode() != text
            )
            if value is NotImplemented or unfit or len(text) > _LONGEST_CELL:
                raise InputError(
                    f"{SHEET}, row {number}: {quote(header)} should be a number, a date, a path "
                    f"or up to {_LONGEST_CELL:,} characters of text with no control code."
                )
    book = Workbook(write_only=True)
    tab = book.create_sheet()

    def cell(value: object) -> WriteOnlyCell:
        made = WriteOnlyCell(tab, value)
        if isinstance(value, str):
            made.data_type = "s"  # even if it starts as a formula does
        return made

    for row in rows:
        tab.append([cell(value) for value in row])
    book.save(folder / SHEET)
    return folder / SHEET


def _plain(value: object) -> object:
    """A workbook's value for it, or `NotImplemented` for a collection, such as an array."""
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=None)
    if isinstance(value, datetime.date):
        return value
    # A whole number is written as text, since a float would round a long id.
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return float(value) if math.isfinite(value) else str(value)
    return str(value) if isinstance(value, str) or not hasattr(value, "__len__") else NotImplemented
