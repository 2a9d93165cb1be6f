"""Measured quantities, with their units and physically possible ranges."""

from dataclasses import dataclass

from corneafed.common.text import fold

_SPELLINGS = {
    "D": ("d", "dpt", "dioptres", "diopters"),
    "µm": (fold("µm"), "um", "microns"),
    "years": ("years", "year", "yrs", "yr", "y"),
}


@dataclass(frozen=True)
class WrongUnit:
    """The range that a quantity's values fall in when they are given in another unit."""

    name: str
    low: float
    high: float


@dataclass(frozen=True)
class Quantity:
    """The unit and possible range of a measurement."""

    unit: str
    low: float
    high: float
    tolerance: float = 0  # allowed difference between two tables that round it differently
    wrong_unit: WrongUnit | None = None
    magnitude: bool = False  # clinics differ on its sign, so the sign is dropped
    label: str = ""

    @property
    def unit_spellings(self) -> tuple[str, ...]:
        return _SPELLINGS.get(self.unit, (fold(self.unit),))

    def fault(self, value: float) -> str | None:
        """Return why `value` is impossible, or None if it is in range."""
        if self.low <= value <= self.high:
            return None
        if (wrong := self.wrong_unit) and wrong.low <= value <= wrong.high:
            return f"looks like {wrong.name}; give it in {self.unit}"
        return f"is outside the possible range, {self.low:g} to {self.high:g} {self.unit}".rstrip()


_RADIUS = WrongUnit("a radius in mm", 3, 13)
_MILLIMETRES = WrongUnit("mm", 0.1, 1.5)

AGE = Quantity("years", 0, 120, label="Age")

INDICES: dict[str, Quantity] = {
    "k1": Quantity("D", 20, 110, tolerance=0.4, wrong_unit=_RADIUS, label="K1"),
    "k2": Quantity("D", 20, 120, tolerance=0.5, wrong_unit=_RADIUS, label="K2"),
    "kmean": Quantity("D", 20, 115, tolerance=0.4, wrong_unit=_RADIUS, label="Mean K"),
    "kmax": Quantity("D", 25, 200, tolerance=0.7, wrong_unit=_RADIUS, label="Kmax"),
    "astigmatism": Quantity("D", 0, 40, tolerance=0.2, magnitude=True, label="Astigmatism"),
    "thinnest": Quantity("µm", 50, 1200, tolerance=5.5, wrong_unit=_MILLIMETRES, label="Thinnest"),
    "pachy_apex": Quantity(
        "µm", 50, 1500, tolerance=5, wrong_unit=_MILLIMETRES, label="Pachy apex"
    ),
    "acd": Quantity(
        "mm", 0.5, 7, tolerance=0.04, wrong_unit=WrongUnit("µm", 500, 7000), label="ACD"
    ),
    "eccentricity": Quantity("", -3, 3, tolerance=0.03, label="Eccentricity"),
    "max_back_elevation": Quantity("µm", -100, 600, tolerance=3.5, label="Max back elev."),
}
NUMBERS = {"age": AGE, **INDICES}
