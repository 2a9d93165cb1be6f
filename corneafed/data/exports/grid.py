"""The cells of a file, before anything is known about its columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from corneafed.common.errors import InputError

MAX_ROWS = 200_000
MAX_COLUMNS = 2_000


class StoredNumber(str):
    """A workbook's numeric cell, as text. Its point is a decimal point in every locale."""


class StoredDate(str):
    """A workbook's date cell, as year-month-day."""


class BrokenLine(list[str]):
    """The cells of a line that is not valid CSV, as far as they can be told apart."""


@dataclass(frozen=True)
class CellGrid:
    """One candidate table in a file: a tab of a workbook, or text split at one delimiter."""

    rows: Callable[[], Iterator[list[str]]]  # from row 1, blank rows included
    worksheet: str | None = None
    delimiter: str | None = None
    # Of text only: what follows this many rows, with each line read apart from the others.
    lines_after: Callable[[int], Iterator[list[str]]] | None = None


def too_many_rows(path: Path) -> InputError:
    return InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows")
