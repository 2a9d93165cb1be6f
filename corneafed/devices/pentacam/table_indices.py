"""The indices in the device's tables, and the headers that they have there."""

from collections.abc import Mapping
from dataclasses import dataclass

from corneafed.data.exports.quantities import INDICES, Quantity


@dataclass(frozen=True)
class TableIndex:
    """An index, and its headers besides its own name. Case, punctuation and units are ignored."""

    quantity: Quantity
    headers: tuple[str, ...] = ()


def _index(
    label: str, unit: str, low: float, high: float, step: float, *headers: str
) -> TableIndex:
    """`step` is the last digit that the device writes, by which two tables may differ."""
    return TableIndex(Quantity(unit, low, high, tolerance=1.5 * step, label=label), headers)


# `F` is the front surface. `Ecc (Front):` is not listed: a setting makes it Q or an eccentricity.
_TASKS_OWN = {
    "k1": ("k1 f",),
    "k2": ("k2 f",),
    "kmean": ("km", "km f"),
    "kmax": ("k max (front)", "kmax sagittal front"),
    "astigmatism": ("astig", "astig f"),
    "thinnest": ("thinnest pachy", "pachy min"),
    "pachy_apex": (),
    "acd": ("ac depth", "c.height(endo)"),
    "eccentricity": ("num. ecc. f",),
}

# What a job may add as inputs. A range is what a cornea could give, not what is normal.
PUBLISHED: Mapping[str, TableIndex] = {
    "bad_d": _index("BAD-D", "", -10, 200, 0.01),
    "bad_df": _index("BAD Df", "", -50, 300, 0.01),
    "bad_db": _index("BAD Db", "", -50, 300, 0.01),
    "bad_dp": _index("BAD Dp", "", -50, 500, 0.01),
    "bad_dt": _index("BAD Dt", "", -20, 200, 0.01),
    "bad_da": _index("BAD Da", "", -20, 10, 0.01, "bad dam"),
    "bad_dy": _index("BAD Dy", "", -20, 20, 0.01),
    "art_min": _index("ART min", "µm", 0, 20000, 1),
    "art_max": _index("ART max", "µm", 0, 2000, 1),
    "art_avg": _index("ART avg", "µm", 0, 3000, 1),
    "ppi_min": _index("PPI min", "", -10, 50, 0.01, "pachy prog index min", "rpi min"),
    "ppi_max": _index("PPI max", "", -10, 100, 0.01, "pachy prog index max", "rpi max"),
    "ppi_avg": _index("PPI avg", "", -10, 75, 0.01, "pachy prog index avg", "rpi mid"),
    "isv": _index("ISV", "", 0, 500, 1),
    "iva": _index("IVA", "mm", 0, 5, 0.01),
    "ki": _index("KI", "", 0.3, 3, 0.01),
    "cki": _index("CKI", "", 0.5, 2, 0.01),
    "iha": _index("IHA", "µm", 0, 400, 0.1),
    "ihd": _index("IHD", "µm", 0, 2, 0.001),
    "rmin": _index("Rmin", "mm", 1.5, 14, 0.01, "rsagmin"),
    "is_value": _index("I-S value", "D", -50, 50, 0.01, "i-s"),
    "kisa": _index("KISA", "%", 0, 1_000_000, 0.001),
    "arc": _index("ARC", "mm", 2, 14, 0.01, "arc (3mm zone)"),
    "prc": _index("PRC", "mm", 1, 14, 0.01, "prc (3mm zone)"),
    "abcd_a": _index("ABCD A", "", 0, 30, 0.1),
    "abcd_b": _index("ABCD B", "", 0, 30, 0.1),
    "abcd_c": _index("ABCD C", "", 0, 30, 0.1),
    "q_front": _index("Q front", "", -9, 9, 0.01, "asph. q f"),
    "q_back": _index("Q back", "", -9, 9, 0.01, "asph. q b"),
    "k1_back": _index("K1 back", "D", -30, 0, 0.1, "k1 b"),
    "k2_back": _index("K2 back", "D", -30, 0, 0.1, "k2 b"),
    "kmean_back": _index("Mean K back", "D", -30, 0, 0.1, "km b"),  # headed "(mm)", yet in D
    "pachy_pupil": _index("Pachy pupil", "µm", 50, 1500, 1),
    # Without its punctuation, SUMMARY's `C.Vol D 10mm:` would also match PACHY's 1.0 mm.
    "corneal_volume": _index("Corneal volume", "mm³", 20, 150, 0.1, "cor.vol."),
    "chamber_volume": _index("Chamber volume", "mm³", 10, 500, 1, "c.volume", "ac volume"),
    "chamber_angle": _index("Chamber angle", "°", 0, 90, 0.1, "c.angle", "ch. angle"),
}

TABLE_INDICES: Mapping[str, TableIndex] = {
    **{name: TableIndex(INDICES[name], headers) for name, headers in _TASKS_OWN.items()},
    **PUBLISHED,
}
