"""Reads the *-LOAD.CSV tables, to which the device adds a row for each exam."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.data.exports.cases import COMMON_COLUMNS
from corneafed.data.exports.quantities import INDICES
from corneafed.data.exports.rows import Row
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.sheet import read_sheet
from corneafed.devices.pentacam.settings import PentacamSettings

# Staff add dates to the file names. In lower case only the known tables match, so that a sheet
# such as "case-load.csv" does not.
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


def table_rows(path: Path, settings: PentacamSettings) -> Sequence[Row]:
    """The rows of one device table.

    Its dates follow the locale of the device's computer, so the site's `date_order` applies only if
    they are ambiguous. Unless `infer`, no row can show that they are not.
    """
    wanted = ["patient", "eye", "date", BIRTH, *COLUMNS, *INDICES]
    aliases = {**COMMON_COLUMNS, **COLUMNS, STATUS: ("status",)}
    table_settings = ExportSettings(
        export=settings.export,
        encoding=settings.encoding,
        date_order=settings.table_date_order,
        infer=settings.infer,
    )
    sheet = read_sheet(path, table_settings, wanted, aliases)
    if absent := [name for name in ("eye", "date") if name not in sheet.columns]:
        raise InputError(f"{path} is not a Pentacam table: it has no exam {' or '.join(absent)}")
    if settings.date_order and len(sheet.columns["date"].date_orders) > 1:
        table_settings = table_settings.model_copy(update={"date_order": settings.date_order})
        sheet = read_sheet(path, table_settings, wanted, aliases)
    return sheet.rows
