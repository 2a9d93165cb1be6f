"""Finds a sheet's header row, and matches its headers to the expected columns."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.text import fold, nearest, quote
from corneafed.data.exports.grid import MAX_COLUMNS, CellGrid
from corneafed.data.exports.rows import trim

_HEADER_WITHIN = 50
_TYPO_SIMILARITY = 0.9
_LONGEST_HEADER = 300
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W\d_]+|\d+")
UNITS = r"(d|dpt|mm|μm|um|y|yrs|years)"
_UNIT_SUFFIX = re.compile(rf"[(\[] ?{UNITS} ?[)\]]:?$")


def header_key(header: str) -> str:
    """Reduce a header to its letters and digits, by which headers are compared."""
    return "".join(filter(str.isalnum, fold(header)))


def header_words(header: str) -> list[str]:
    """Split a header into words without accents: "ÉtudeID_2" gives etude, id and 2."""
    letters = unicodedata.normalize("NFKD", header[:_LONGEST_HEADER])
    plain = "".join(each for each in letters if not unicodedata.combining(each))
    return _WORD.findall(fold(_CAMEL_CASE.sub(" ", plain)))


def _keys(header: str) -> tuple[str, str]:
    return header_key(header), header_key(_UNIT_SUFFIX.sub("", fold(header)))


def find_header(
    path: Path,
    grids: Sequence[CellGrid],
    spellings: Mapping[str, Sequence[str]],
    *,
    infer: bool = True,
) -> tuple[CellGrid, int, list[str]]:
    """Find the row, in any of `grids`, that names the most expected columns.

    Returns its grid, its row number (from 1) and its cells. `spellings` gives the accepted headers
    of each column. Unless `infer`, it is the first row that names two, so those below have no say.
    """
    names = {
        header_key(each): name
        for name, known in spellings.items()
        for each in known
        if header_key(each)
    }
    candidates: list[tuple[tuple[int, int], CellGrid, int, list[str]]] = []
    fault = InputError(f"{path} is empty, or has no header in its first {_HEADER_WITHIN} rows")

    def rank(row: Sequence[str]) -> tuple[int, int]:
        return len({names[k] for each in row for k in _keys(each) if k in names}), sum(
            map(bool, row)
        )

    within = _HEADER_WITHIN
    for grid in grids:
        top: list[list[str]] = []
        try:
            for cells in islice(grid.rows(), within):
                top.append([trim(each) for each in cells[:MAX_COLUMNS]])
                if not infer and rank(top[-1])[0] >= 2:
                    if grid.delimiter and len(top) < within:  # earlier than with other delimiters
                        candidates, within = [], len(top)
                    break
        except InputError as error:
            if grid.worksheet:
                raise
            fault = error  # quotes fail under a wrong delimiter; the right one is reread later
        ranks = list(map(rank, top))
        if any(filled for _, filled in ranks):
            first = ranks.index(max(ranks))
            candidates.append((ranks[first], grid, first + 1, top[first]))
    if not candidates:
        raise fault
    (named, _), grid, start, headers = max(candidates, key=lambda each: each[0])
    rivals = [each[1].worksheet or "" for each in candidates if each[0][0] > named / 2]
    if grid.worksheet and len(rivals) > 1:
        raise InputError(
            f"{path} has cases on several tabs ({', '.join(map(quote, rivals))}); "
            "put them on one, or set `worksheet`"
        )
    return grid, start, headers


def match_columns(
    headers: Sequence[str],
    spellings: Mapping[str, Sequence[str]],
    renamed: Mapping[str, str],
    *,
    explained: Iterable[str] = (),
    job_only: Iterable[str] = (),
) -> tuple[dict[str, int], list[str]]:
    """Return the position of each column that was found, and any problems with the headers.

    `renamed` is the site's `columns` setting, from our column name to the site's header. Its keys
    that are `job_only` are no misspellings, and the headers that are `explained` match no column.
    """
    keys, explained = [_keys(header) for header in headers], set(map(header_key, explained))
    usable = [n for n, (key, _) in enumerate(keys) if key not in explained]
    positions: dict[str, int] = {}
    causes = []
    # Renamed columns go first, so that their headers are not also matched to other columns.
    for name in sorted(spellings, key=lambda name: name not in renamed):
        free = (
            range(len(keys))
            if name in renamed
            else [n for n in usable if n not in positions.values()]
        )
        attempts = (
            [n for n in free if keys[n][without_unit] == header_key(spelling)]
            for spelling in spellings[name]
            for without_unit in (0, 1)
        )
        if matches := next(filter(None, attempts), None):
            positions[name] = matches[0]
            if len(matches) > 1 and headers[matches[0]]:
                duplicates = " and ".join(quote(headers[n]) for n in matches)
                causes.append(f"{duplicates} could each be the {name} column; rename all but one")
    unread = [headers[n] for n in usable if n not in positions.values()]
    unknown = renamed.keys() - spellings.keys() - set(job_only)
    for name in (name for name in spellings if name not in positions):
        if name in renamed:
            causes.append(f"`columns` says that {name} is {quote(renamed[name])}, which is absent")
        elif near := nearest(name, unknown, cutoff=0.8):
            causes.append(f"`columns` has the unknown key {quote(near)} (did you mean '{name}'?)")
        elif near := nearest(name, unread, cutoff=_TYPO_SIMILARITY):
            causes.append(f"is {quote(near)} the {name} column? Rename it, or set `columns`")
    return positions, causes
