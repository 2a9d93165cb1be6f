"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from corneafed.common.errors import InputError

# Excel in much of Europe starts a new cell at a semicolon, even inside quotation marks.
_BEFORE_FORMULA = re.compile(
    r'(?:^|(?<=[;\t\r\n]))(?=[ "]*[-=+@\uff1d\uff0b\uff0d\uff20])|^(?=[\t\r\n])'
)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file in which no cell can run as a formula.

    Text that could start a formula gets a leading apostrophe, so pass numbers as numbers. None and
    NaN are blank. Excel needs a byte-order mark to read UTF-8, but Python's `csv` reads the mark as
    part of the first column name, so it is written only if the text is not plain ASCII.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_escaped, header))
    writer.writerows(map(_escaped, row) for row in rows)
    text = buffer.getvalue()
    try:
        path.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from error


def _escaped(cell: object) -> object:
    if isinstance(cell, str | Path):
        return _BEFORE_FORMULA.sub("'", str(cell))
    return None if cell != cell else cell
