"""Reads a sheet's header and rows, wherever in the file they start."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.text import MEGABYTE, fold, nearest, quote, read_bytes
from corneafed.data.exports.delimited import delimited_grids
from corneafed.data.exports.export import Finding
from corneafed.data.exports.grid import MAX_COLUMNS, MAX_ROWS, CellGrid, too_many_rows
from corneafed.data.exports.header import UNITS, find_header, match_columns
from corneafed.data.exports.rows import Column, Row, trim
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.spellings import number_readings

MAX_SHEET_BYTES = 50 * MEGABYTE
_LAST_ROW = 1_048_576  # Excel's limit, which formatted but empty rows can reach
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_HEADERS_SHOWN = 30
_UNIT_CELL = re.compile(rf"{UNITS}|[(\[].*[)\]]|-?")
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median|sd|count):?")


@dataclass(frozen=True)
class Sheet:
    """A table read from a CSV file or a workbook."""

    path: Path
    headers: tuple[str, ...]  # as written
    columns: Mapping[str, Column]  # the requested columns that were found, by our name
    rows: tuple[Row, ...]
    problems: tuple[Finding, ...]  # of the header only; each row has its own

    def lacks(self, columns: Iterable[str]) -> Finding:
        """Return the finding to report when the sheet has none of these columns."""
        headers = ", ".join(quote(each) for each in self.headers[:_HEADERS_SHOWN] if each)
        return Finding(
            self.path.name,
            f"no column is named {' or '.join(columns)}; its columns are {headers}. "
            "Rename one, or set `columns`",
            of_header=True,
        )


def read_sheet(
    path: Path,
    settings: ExportSettings,
    columns: Iterable[str],
    aliases: Mapping[str, Sequence[str]] = {},
) -> Sheet:
    """Read a sheet. Its header is the row that names the most of `columns`, which may be absent.

    `aliases` gives other headers for a column, best first; "" means the first unnamed column.
    """
    spellings = {
        name: [settings.columns[name]]
        if name in settings.columns
        else [name, *aliases.get(name, ())]
        for name in columns
    }
    grid, start, headers = find_header(path, _grids(path, settings), spellings)
    positions, causes = match_columns(headers, spellings, settings.columns)
    body = _body(path, grid, start, headers)
    matched = {
        name: Column(
            headers[position] or name,
            [cells[position] if position < len(cells) else "" for _, cells in body],
            settings,
            comma_separated=grid.delimiter == ",",
        )
        for name, position in positions.items()
    }
    width = max(len(headers), min((len(cells) for _, cells in body), default=0))
    rows = []
    for index, (number, cells) in enumerate(body):
        rows.append(Row(f"{path.name}, row {number}", number, index, matched, settings))
        # A stray comma shifts every later value by a column, even if the extra cell is blank.
        # With any delimiter, a value under the blank that ends a device's header shows a shift.
        spilled = not headers[-1] and any(cells[len(headers) - 1 :])
        shifted = len(cells) > width and (grid.delimiter == "," or (grid.delimiter and spilled))
        if shifted or (grid.delimiter and any(cells[len(headers) :])):
            rows[-1].fault(
                "it has more cells than the header; put quotation marks around a value "
                f"that holds {grid.delimiter!r}"
            )
    problems = tuple(
        Finding(f"{path.name}, row {start}", cause, of_header=True) for cause in causes
    )
    return Sheet(path, tuple(headers), matched, tuple(rows), problems)


def _body(
    path: Path, grid: CellGrid, start: int, headers: list[str]
) -> list[tuple[int, list[str]]]:
    """Return numbered rows, without blanks, repeated headers, a row of units or final totals."""
    body = []
    for number, cells in enumerate(islice(grid.rows(), start, None), start=start + 1):
        if any(cells[MAX_COLUMNS:]):
            raise InputError(f"{path}, row {number}: past the limit of {MAX_COLUMNS:,} columns")
        if any(cells) and any(cells := list(map(trim, cells[:MAX_COLUMNS]))) and cells != headers:
            body.append((number, cells))
        if len(body) > MAX_ROWS or number > _LAST_ROW:
            raise too_many_rows(path)
    if body and all(_UNIT_CELL.fullmatch(fold(cell)) for cell in body[0][1]):
        del body[0]
    while body and _is_summary(body[-1][1]):
        body.pop()
    return body


def _is_summary(cells: list[str]) -> bool:
    title, *figures = filter(None, cells)
    return bool(_SUMMARY.fullmatch(fold(title))) and all(map(number_readings, figures))


def _grids(path: Path, settings: ExportSettings) -> list[CellGrid]:
    data = read_bytes(path, limit=MAX_SHEET_BYTES)
    if data.startswith(_OLD_OFFICE):
        raise InputError(f"{path} is an old .xls or has a password; save it as plain .xlsx or CSV")
    if not data.startswith(_ZIP):
        return delimited_grids(path, data, settings.encoding)
    from corneafed.data.exports.workbook import workbook_grids  # openpyxl is slow to import

    tabs = {grid.worksheet or "": grid for grid in workbook_grids(path, data)}
    if not settings.worksheet:
        return list(tabs.values())
    if name := nearest(settings.worksheet, tabs, cutoff=1):
        return [tabs[name]]
    raise InputError(
        f"{path} has no `worksheet` {quote(settings.worksheet)}, only {', '.join(map(quote, tabs))}"
    )
