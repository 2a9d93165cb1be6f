"""The inputs that a job may add by name alone, and the names that it may not take."""

from collections.abc import Mapping, Sequence

from corneafed.data.exports.added import DEMOGRAPHICS, identifies
from corneafed.data.exports.cases import COMMON_COLUMNS
from corneafed.data.exports.header import header_key
from corneafed.data.exports.inputs import SEX
from corneafed.data.exports.quantities import NUMBERS, Quantity
from corneafed.devices.pentacam.reader import MATRICES, SCREEN
from corneafed.devices.pentacam.table_indices import TABLE_INDICES
from corneafed.devices.pentacam.tables import STATUS
from corneafed.federation.site_context import PATIENTS

KNOWN: Mapping[str, Quantity] = {
    **NUMBERS,
    **{name: index.quantity for name, index in TABLE_INDICES.items()},
    "sex": SEX,
}
HEADERS: Mapping[str, Sequence[str]] = {n: index.headers for n, index in TABLE_INDICES.items()}

# Roughly where most eyes of a cornea clinic lie, from normal to keratoconus. A private run scales
# an input by this, since the possible range can be ten times as wide. None was fitted to data.
USUAL: Mapping[str, tuple[float, float]] = {
    "age": (10, 70),
    **dict.fromkeys(("k1", "k2", "kmean"), (38, 56)),
    "kmax": (40, 64),
    "astigmatism": (0, 6),
    **dict.fromkeys(("thinnest", "pachy_apex", "pachy_pupil"), (400, 620)),
    "acd": (2.4, 4),
    "eccentricity": (0, 1.2),
    "max_back_elevation": (0, 90),
    **dict.fromkeys(("bad_d", "bad_df", "bad_db", "bad_dp"), (-1, 13)),
    **dict.fromkeys(("bad_dt", "bad_da", "bad_dy"), (-2, 4)),
    "art_min": (100, 1100),
    **dict.fromkeys(("art_max", "art_avg"), (80, 650)),
    **dict.fromkeys(("ppi_min", "ppi_avg", "ppi_max"), (0.5, 3.5)),
    "isv": (5, 125),
    "iva": (0, 1.4),
    "ki": (0.95, 1.35),
    "cki": (0.97, 1.13),
    "iha": (0, 50),
    "ihd": (0, 0.2),
    **dict.fromkeys(("rmin", "arc"), (5.5, 8.5)),
    "prc": (4, 7),
    "is_value": (-2, 10),
    "kisa": (0, 1000),
    **dict.fromkeys(("abcd_a", "abcd_b", "abcd_c"), (0, 5)),
    **dict.fromkeys(("q_front", "q_back"), (-1.3, 0.2)),
    **dict.fromkeys(("k1_back", "k2_back", "kmean_back"), (-8.5, -5.5)),
    "corneal_volume": (50, 68),
    "chamber_volume": (110, 270),
    "chamber_angle": (25, 52),
}

_SPELLINGS = {
    header_key(spelling): name
    for name in KNOWN
    for spelling in (name, *HEADERS.get(name, ()), *COMMON_COLUMNS.get(name, ()))
}
# The columns of every sheet and of a device's, then those of `predictions.csv` and `values.csv`.
_TAKEN = {
    header_key(spelling)
    for name, headers in COMMON_COLUMNS.items()
    if name not in DEMOGRAPHICS
    for spelling in (name, *headers)
} | {SCREEN, MATRICES, STATUS, PATIENTS, "consent", "remark", "unfamiliar", "computed"}
_TAKEN |= {"dropped", "setaside", "dataset", "elements"}  # of the form in `view`


def known_as(name: str) -> str | None:
    """Return corneafed's own name for an input, such as `bad_d` for BAD-D, or None."""
    return _SPELLINGS.get(header_key(name))


def check_column_name(name: str) -> str:
    """Return `name`, or raise `ValueError` if a job may not read a column under it."""
    if identifies(name):
        raise ValueError("a job cannot read a column that identifies patients or dates them")
    if header_key(name) in _TAKEN:
        raise ValueError("corneafed has its own use for this name; choose another")
    return name
