"""Reads the device's tables, such as INDEX-LOAD.CSV, to which it adds a row for each exam."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.text import fold
from corneafed.data.cases import Eye
from corneafed.data.exports.cases import COMMON_COLUMNS
from corneafed.data.exports.grid import StoredNumber
from corneafed.data.exports.settings import EVERY_COLUMN, ExportSettings
from corneafed.data.exports.sheet import Sheet, read_sheet
from corneafed.data.exports.spellings import number_readings
from corneafed.devices.pentacam.settings import PentacamSettings
from corneafed.devices.pentacam.table_indices import TABLE_INDICES

_KINDS = "SUMMARY|INDEX|BADisplay|CHAMBER|PACHY"
_OTHER_KINDS = "COR-PWR|KEIO|Fourier|EccSag|CorneoScleral|AXLScan_Result"
# Staff add dates to the file names. In lower case only the known tables match, so that a sheet
# such as "case-load.csv" does not.
TABLE = re.compile(rf".*((?-i:-LOAD)|({_KINDS})-LOAD).*\.CSV", re.IGNORECASE)
# A clinic may give its own sheet such a name, so the header has to confirm it.
PLAIN_TABLE = re.compile(rf"(.*[^a-z])?({_KINDS}|{_OTHER_KINDS})([^a-z].*)?\.CSV", re.IGNORECASE)
BIRTH, STATUS = "d.o.birth", "qs"
ECCENTRICITY_AT_30 = "ecc"  # CHAMBER's, always over 30°. SUMMARY's zone is a setting.

# The device's headers. A clinic's own sheet is often pasted from them.
COLUMNS: Mapping[str, Sequence[str]] = {
    "last_name": ("surname", "family name"),
    "first_name": ("given name", "forename"),
    "time": ("exam time",),
    STATUS: ("qs status", "quality status"),
    **{name: index.headers for name, index in TABLE_INDICES.items()},
}
IDENTITY = ("patient", "last_name", "first_name", "eye", "date", "time", BIRTH, STATUS)

_RIGHT = "dcha derecha derecho rechts droit droite destro dx direito direita prawe höger sağ"
_LEFT = "izq izquierda izquierdo links gauche sinistro sx esquerdo esquerda lewe vänster sol"
TRANSLATED_EYES: Mapping[str, Eye] = {
    **dict.fromkeys(_RIGHT.split(), "OD"),
    **dict.fromkeys(_LEFT.split(), "OS"),
}
_DECIMAL = re.compile(r"[+-]?[0-9]+[.,][0-9]+")


def read_table(path: Path, settings: PentacamSettings, numbers: Collection[str]) -> Sheet | None:
    """One device table with its `numbers`, or None if the file is only named like a table.

    Its dates follow the locale of the device's computer, so the site's `date_order` applies only if
    they are ambiguous. Unless `infer`, no row can show that they are not.
    """
    numbers = [*numbers, ECCENTRICITY_AT_30]
    usual = {**COMMON_COLUMNS, **COLUMNS, STATUS: ("status",)}
    # The site's headers may be those of its sheet alone, so the device's own still count.
    aliases = usual | {n: (header, *usual.get(n, ())) for n, header in settings.columns.items()}

    def read(date_order: str | None) -> Sheet:
        shared = settings.model_dump(include={"export", "encoding", "infer"})
        table_settings = ExportSettings(**shared | {"date_order": date_order, "missing": ()})
        return read_sheet(path, table_settings, [*IDENTITY, *numbers], aliases)

    try:
        table = read(settings.table_date_order)
    except InputError:
        if TABLE.fullmatch(path.name) or re.search(_KINDS, path.name):
            raise
        return None
    if not (TABLE.fullmatch(path.name) or _has_device_headers(table)):
        return None
    if absent := [name for name in ("eye", "date") if name not in table.columns]:
        raise InputError(f"{path} cannot be read as a Pentacam table: {table.lacks(absent).cause}")
    if settings.date_order and len(table.columns["date"].date_orders) > 1:
        table = read(settings.date_order)
    return _placed(_as_written(table, numbers, settings), path.relative_to(settings.folder))


def _has_device_headers(table: Sheet) -> bool:
    """In any language, most of the device's headers end in a colon."""
    colons = sum(header.endswith(":") for header in table.headers)
    return colons >= 3 or {"pat-id", "exam eye"} <= set(map(fold, table.headers))


def _as_written(table: Sheet, numbers: Collection[str], settings: PentacamSettings) -> Sheet:
    """The device never groups thousands, so a KISA of 34.465 or 34,465 is not in doubt.

    Nor has it a number that means no value, so only the words among the site's `missing` apply.
    """
    columns = {}
    for name in table.columns.keys() & numbers:
        codes = (*settings.codes.get(EVERY_COLUMN, ()), *settings.codes.get(name, ()))
        blanks = {fold(code) for code in codes if not number_readings(code)}
        cells = [
            "" if blanks and fold(cell) in blanks else cell for cell in table.columns[name].cells
        ]
        cells = [StoredNumber(c.replace(",", ".")) if _DECIMAL.fullmatch(c) else c for c in cells]
        columns[name] = replace(table.columns[name], cells=cells)
    return table.with_columns(columns)


def _placed(table: Sheet, relative: Path) -> Sheet:
    """Names each row by the table's subfolder too, since every day's folder has the same names."""
    for row in table.rows:
        row.origin = f"{relative.as_posix()}, row {row.line}"
        row.problems = [replace(problem, origin=row.origin) for problem in row.problems]
    return table
