"""A sheet's header and rows, wherever in the file they start."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from core.errors import InputError
from tasks.exports.export import Finding
from tasks.exports.grids import MAX_COLUMNS, Grid, read_grids
from tasks.exports.rows import Column, Row, trim
from tasks.exports.settings import ExportSettings
from tasks.exports.text import fold, nearest, quote

MAX_ROWS = 200_000
_HEADER_WITHIN = 50
_HEADERS_SHOWN = 30
_TYPO = 0.9
_UNIT = re.compile(r"[(\[] ?(d|dpt|mm|μm|um|y|yrs|years) ?[)\]]:?$")


@dataclass(frozen=True)
class Sheet:
    path: Path
    headers: tuple[str, ...]  # as written
    columns: Mapping[str, Column]  # those asked for and found, by our name
    rows: tuple[Row, ...]
    problems: tuple[Finding, ...]  # with the header; a row keeps its own

    def lacks(self, columns: Iterable[str]) -> Finding:
        """The finding for a sheet that has none of these columns."""
        headers = ", ".join(quote(each) for each in self.headers[:_HEADERS_SHOWN] if each)
        return Finding(
            self.path.name,
            f"no column is named {' or '.join(columns)}; its columns are {headers}. "
            "Rename one, or set `columns`",
        )


def read_sheet(
    path: Path,
    settings: ExportSettings,
    columns: Iterable[str],
    aliases: Mapping[str, Sequence[str]] = {},
) -> Sheet:
    """The header is the row that names the most of `columns`; any of them may be absent.

    `aliases` gives other headers for a column, best first; "" is the first unnamed column.
    """
    spellings = {
        name: [settings.columns[name]]
        if name in settings.columns
        else [name, *aliases.get(name, ())]
        for name in columns
    }
    grid, start, headers = _find_header(path, settings, spellings)
    positions, causes = _match_columns(headers, spellings, settings.columns)
    body = []
    for number, cells in enumerate(islice(grid.rows(), start, None), start=start + 1):
        if len(cells) > MAX_COLUMNS and any(cells[MAX_COLUMNS:]):
            raise InputError(f"{path}, row {number}: past the limit of {MAX_COLUMNS:,} columns")
        if any(cells) and any(cells := [trim(each) for each in cells]) and cells != headers:
            body.append((number, cells))
        if len(body) > MAX_ROWS:
            raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows")
    found = {
        name: Column(
            headers[position] or name,
            [cells[position] if position < len(cells) else "" for _, cells in body],
            settings,
            comma_separated=grid.delimiter == ",",
        )
        for name, position in positions.items()
    }
    rows = []
    for index, (number, cells) in enumerate(body):
        rows.append(Row(f"{path.name}, row {number}", number, index, found, settings))
        if grid.delimiter and any(cells[len(headers) :]):
            rows[-1].fault(
                f"it has more cells than the header; put quotation marks around a value "
                f"that holds {grid.delimiter!r}"
            )
    problems = tuple(Finding(f"{path.name}, row {start}", cause) for cause in causes)
    return Sheet(path, tuple(headers), found, tuple(rows), problems)


def _key(header: str) -> str:
    return "".join(filter(str.isalnum, fold(header)))


def _keys(header: str) -> tuple[str, str]:
    return _key(header), _key(_UNIT.sub("", fold(header)))


def _find_header(
    path: Path, settings: ExportSettings, spellings: Mapping[str, Sequence[str]]
) -> tuple[Grid, int, list[str]]:
    """The delimiter or tab, and the row, under which the columns appear."""
    grids = read_grids(path, settings.encoding)
    tabs = [grid.worksheet for grid in grids if grid.worksheet]
    if tabs and settings.worksheet:
        grids = [grid for grid in grids if fold(grid.worksheet or "") == fold(settings.worksheet)]
        if not grids:
            raise InputError(
                f"{path} has no `worksheet` {quote(settings.worksheet)}, only {', '.join(tabs)}"
            )
    names = {_key(each): name for name, known in spellings.items() for each in known if _key(each)}
    best: list[tuple[tuple[int, int], Grid, int, list[str]]] = []
    for grid in grids:
        top: list[list[str]] = []
        with suppress(InputError):  # a wrong delimiter trips on quotes; the right one is read again
            for cells in islice(grid.rows(), _HEADER_WITHIN):
                top.append([trim(each) for each in cells[:MAX_COLUMNS]])
        scores = [
            (
                len({names[k] for each in row for k in _keys(each) if k in names}),
                sum(map(bool, row)),
            )
            for row in top
        ]
        if any(filled for _, filled in scores):
            first = scores.index(max(scores))
            best.append((scores[first], grid, first + 1, top[first]))
    if not best:
        for grid in grids:
            list(islice(grid.rows(), _HEADER_WITHIN))  # raises the cause, where there is one
        raise InputError(f"{path} is empty, or has no header in its first {_HEADER_WITHIN} rows")
    (named, _), grid, start, headers = max(best, key=lambda each: each[0])
    rivals = [each[1].worksheet or "" for each in best if each[0][0] > named / 2]
    if tabs and len(rivals) > 1:
        raise InputError(
            f"{path} has cases on several tabs ({', '.join(map(quote, rivals))}); "
            "put them on one, or set `worksheet`"
        )
    return grid, start, headers


def _match_columns(
    headers: Sequence[str], spellings: Mapping[str, Sequence[str]], renamed: Mapping[str, str]
) -> tuple[dict[str, int], list[str]]:
    keys = [_keys(header) for header in headers]
    positions: dict[str, int] = {}
    causes = []
    # The site's own names go first: a header that they claim is not also read by its spelling.
    for name in sorted(spellings, key=lambda name: name not in renamed):
        free = [n for n in range(len(keys)) if name in renamed or n not in positions.values()]
        attempts = (
            [n for n in free if keys[n][without_unit] == _key(spelling)]
            for spelling in spellings[name]
            for without_unit in (0, 1)
        )
        if matches := next(filter(None, attempts), None):
            positions[name] = matches[0]
            if len(matches) > 1 and headers[matches[0]]:
                twins = " and ".join(quote(headers[n]) for n in matches)
                causes.append(f"{twins} could each be the {name} column; rename all but one")
    unread = [header for n, header in enumerate(headers) if n not in positions.values()]
    for name in (name for name in spellings if name not in positions):
        if name in renamed:
            causes.append(f"`columns` says that {name} is {quote(renamed[name])}, which is absent")
        elif near := nearest(name, renamed.keys() - spellings.keys(), cutoff=0.8):
            causes.append(f"`columns` has the unknown key {quote(near)} (did you mean '{name}'?)")
        elif near := nearest(name, unread, cutoff=_TYPO):
            causes.append(f"is {quote(near)} the {name} column? Rename it, or set `columns`")
    return positions, causes
