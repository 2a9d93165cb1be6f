"""The *-LOAD.CSV tables, to which the device adds a row for each exam."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.data.exports.cases import COMMON_COLUMNS
from corneafed.data.exports.quantities import INDICES
from corneafed.data.exports.rows import Row
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.sheet import read_sheet

# Staff add dates to the names. In lower case only the known ones count, unlike "case-load.csv".
TABLE = re.compile(
    r".*((?-i:-LOAD)|(SUMMARY|INDEX|BADisplay|CHAMBER|PACHY)-LOAD).*\.CSV", re.IGNORECASE
)
BIRTH, STATUS = "d.o.birth", "qs"

# The device's headers. A clinic's own sheet is often pasted from them.
COLUMNS: Mapping[str, Sequence[str]] = {
    "last_name": ("surname", "family name"),
    "first_name": ("given name", "forename"),
    "time": ("exam time",),
    STATUS: ("qs status", "quality status"),
    "kmax": ("k max (front)",),
    "kmean": ("km",),
    "astigmatism": ("astig",),
    "thinnest": ("thinnest pachy", "pachy min"),
    "acd": ("ac depth",),
}


def table_rows(path: Path, settings: ExportSettings) -> Sequence[Row]:
    """The device's dates follow its own computer, so `date_order` only settles what they don't."""
    wanted = ["patient", "eye", "date", BIRTH, *COLUMNS, *INDICES]
    aliases = {**COMMON_COLUMNS, **COLUMNS, STATUS: ("status",)}
    own = ExportSettings(export=settings.export, encoding=settings.encoding)
    sheet = read_sheet(path, own, wanted, aliases)
    if absent := [name for name in ("eye", "date") if name not in sheet.columns]:
        raise InputError(f"{path} is not a Pentacam table: it has no exam {' or '.join(absent)}")
    if settings.date_order and len(sheet.columns["date"].date_orders) > 1:
        own = own.model_copy(update={"date_order": settings.date_order})
        sheet = read_sheet(path, own, wanted, aliases)
    return sheet.rows
