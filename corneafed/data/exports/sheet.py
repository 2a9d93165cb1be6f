"""Reads a sheet's header and rows, wherever in the file they start."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.text import MEGABYTE, fold, nearest, quote, read_bytes
from corneafed.data.exports.delimited import delimited_grids
from corneafed.data.exports.export import Finding
from corneafed.data.exports.grid import MAX_COLUMNS, MAX_ROWS, BrokenLine, CellGrid, too_many_rows
from corneafed.data.exports.header import UNITS, find_header, match_columns
from corneafed.data.exports.questions import AbsentColumn, SheetHeader
from corneafed.data.exports.rows import Column, Row, trim
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.spellings import number_readings

MAX_SHEET_BYTES = 50 * MEGABYTE
_LAST_ROW = 1_048_576  # Excel's limit, which formatted but empty rows can reach
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_HEADERS_SHOWN = 30
_SAMPLES, _ROWS_SAMPLED = 20, 1000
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
    unread: tuple[Column, ...] = ()
    header: SheetHeader | None = None

    @property
    def others(self) -> dict[str, Sequence[str]]:
        """The unread cells, by header."""
        return {column.header: column.cells for column in self.unread}

    def with_columns(self, columns: Mapping[str, Column], read: Sequence[Column] = ()) -> "Sheet":
        """Return the sheet with `columns` added or replaced, and those `read` no longer unread."""
        columns = {**self.columns, **columns}
        rows = tuple(replace(row, columns=columns) for row in self.rows)
        unread = tuple(each for each in self.unread if all(each is not other for other in read))
        header = self.header and replace(self.header, unread=[each.header for each in unread])
        return replace(self, columns=columns, rows=rows, unread=unread, header=header)

    def lacks(self, columns: Sequence[str]) -> Finding:
        """Return the finding to report when the sheet has none of these columns."""
        headers = ", ".join(quote(each) for each in self.headers[:_HEADERS_SHOWN] if each)
        return Finding(
            self.path.name,
            f"no column is named {' or '.join(columns)}; its columns are {headers}. "
            "Rename one, or set `columns`",
            of_header=True,
            question=AbsentColumn(tuple(columns)),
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
    grid, start, headers = find_header(
        path, _grids(path, settings), spellings, infer=settings.infer
    )
    positions, causes = match_columns(
        headers,
        spellings,
        settings.columns,
        explained=settings.exclusions,
        job_only=settings.job_only,
    )
    body = _body(path, grid, start, headers, infer=settings.infer)

    def column(position: int, name: str = "") -> Column:
        own = [cells[position] if position < len(cells) else "" for _, cells in body]
        return Column(headers[position] or name, own, settings, grid.delimiter == ",")

    matched = {name: column(position, name) for name, position in positions.items()}
    width = max(len(headers), min((len(cells) for _, cells in body), default=0))
    rows = []
    for index, (number, cells) in enumerate(body):
        rows.append(Row(f"{path.name}, row {number}", number, index, matched, settings))
        # A stray comma shifts every later value by a column, even if the extra cell is blank.
        # With any delimiter, a value under the blank that ends a device's header shows a shift.
        spilled = not headers[-1] and any(cells[len(headers) - 1 :])
        if settings.infer:
            shifted = len(cells) > width and (grid.delimiter == "," or spilled)
        else:  # only the other rows could tell a stray comma from one that ends every line
            shifted = len(cells) > len(headers) and spilled
        if isinstance(cells, BrokenLine):
            rows[-1].fault(
                "its quotation marks do not pair up, or it is far too long. A private run reads "
                "each line apart, so no cell may hold a line break"
            )
        elif grid.delimiter and (shifted or any(cells[len(headers) :])):
            rows[-1].fault(
                "it has more cells than the header; put quotation marks around a value "
                f"that holds {grid.delimiter!r}"
            )
    problems = tuple(
        Finding(f"{path.name}, row {start}", cause, of_header=True) for cause in causes
    )
    unread = [column(n) for n, each in enumerate(headers) if each and n not in positions.values()]
    header = SheetHeader(
        path,
        wanted={name: aliases.get(name, ()) for name in spellings},
        matched={name: each.header for name, each in matched.items()},
        samples={each.header: _samples(each) for each in (*matched.values(), *unread)},
        unread=[each.header for each in unread],
        optional=frozenset(aliases),
    )
    return Sheet(path, tuple(headers), matched, tuple(rows), problems, tuple(unread), header)


def _samples(column: Column) -> list[str]:
    filled = Counter(islice(filter(None, column.cells), _ROWS_SAMPLED))
    return [str(cell) for cell, _ in filled.most_common(_SAMPLES)]


def _body(
    path: Path, grid: CellGrid, start: int, headers: list[str], *, infer: bool
) -> list[tuple[int, list[str]]]:
    """Return numbered rows, without blanks, repeated headers, a row of units or final totals."""
    body = []
    rows = grid.lines_after(start) if grid.lines_after else islice(grid.rows(), start, None)
    for number, row in enumerate(rows, start=start + 1):
        if (too_long := any(row[MAX_COLUMNS:])) and infer:
            raise InputError(f"{path}, row {number}: past the limit of {MAX_COLUMNS:,} columns")
        if any(row) and any(cells := list(map(trim, row[:MAX_COLUMNS]))) and cells != headers:
            broken = too_long or isinstance(row, BrokenLine)
            body.append((number, BrokenLine(cells) if broken else cells))
        if len(body) > MAX_ROWS or number > _LAST_ROW:
            raise too_many_rows(path)
    if not infer:  # whether a row is the first or the last depends on the others
        return [each for each in body if not (_is_units(each[1]) or _is_summary(each[1]))]
    if body and _is_units(body[0][1]):
        del body[0]
    while body and _is_summary(body[-1][1]):
        body.pop()
    return body


def _is_units(cells: list[str]) -> bool:
    return all(_UNIT_CELL.fullmatch(fold(cell)) for cell in cells)


def _is_summary(cells: list[str]) -> bool:
    title, *figures = filter(None, cells)
    return bool(_SUMMARY.fullmatch(fold(title))) and all(map(number_readings, figures))


def _grids(path: Path, settings: ExportSettings) -> list[CellGrid]:
    data = read_bytes(path, limit=MAX_SHEET_BYTES)
    if data.startswith(_OLD_OFFICE):
        raise InputError(f"{path} is an old .xls or has a password; save it as plain .xlsx or CSV")
    if not data.startswith(_ZIP):
        return delimited_grids(path, data, settings.encoding, infer=settings.infer)
    from corneafed.data.exports.workbook import workbook_grids  # openpyxl is slow to import

    tabs = {grid.worksheet or "": grid for grid in workbook_grids(path, data)}
    if not settings.worksheet:
        return list(tabs.values())
    if name := nearest(settings.worksheet, tabs, cutoff=1):
        return [tabs[name]]
    raise InputError(
        f"{path} has no `worksheet` {quote(settings.worksheet)}, only {', '.join(map(quote, tabs))}"
    )
