"""Measured numbers: their units, and the values that an eye can have."""

from dataclasses import dataclass

from tasks.exports.text import fold

_SPELLINGS = {
    "D": ("d", "dpt", "dioptres", "diopters"),
    "µm": (fold("µm"), "um", "microns"),
    "years": ("years", "year", "yrs", "yr", "y"),
}


@dataclass(frozen=True)
class WrongUnit:
    """Where a quantity's values fall when they are given in another unit."""

    name: str
    low: float
    high: float


@dataclass(frozen=True)
class Quantity:
    """`centre` and `spread` are fixed, so scaling by them discloses nothing about a site."""

    unit: str
    low: float
    high: float
    centre: float
    spread: float
    wrong_unit: WrongUnit | None = None
    magnitude: bool = False  # clinics differ on its sign, so the sign is dropped

    @property
    def unit_spellings(self) -> tuple[str, ...]:
        return _SPELLINGS.get(self.unit, (fold(self.unit),))

    def fault(self, value: float) -> str | None:
        if self.low <= value <= self.high:
            return None
        if (wrong := self.wrong_unit) and wrong.low <= value <= wrong.high:
            return f"looks like {wrong.name}; give it in {self.unit}"
        return f"is outside the possible range, {self.low:g} to {self.high:g} {self.unit}".rstrip()


_RADIUS = WrongUnit("a radius in mm", 3, 13)
_MILLIMETRES = WrongUnit("mm", 0.1, 1.5)

AGE = Quantity("years", 0, 120, centre=35, spread=15)

INDICES: dict[str, Quantity] = {
    "k1": Quantity("D", 20, 110, centre=44, spread=4, wrong_unit=_RADIUS),
    "k2": Quantity("D", 20, 120, centre=46, spread=5, wrong_unit=_RADIUS),
    "kmean": Quantity("D", 20, 115, centre=45, spread=4, wrong_unit=_RADIUS),
    "kmax": Quantity("D", 25, 200, centre=49, spread=7, wrong_unit=_RADIUS),
    "astigmatism": Quantity("D", 0, 40, centre=2, spread=2, magnitude=True),
    "thinnest": Quantity("µm", 50, 1200, centre=500, spread=55, wrong_unit=_MILLIMETRES),
    "pachy_apex": Quantity("µm", 50, 1500, centre=510, spread=50, wrong_unit=_MILLIMETRES),
    "acd": Quantity("mm", 0.5, 7, centre=3.2, spread=0.4, wrong_unit=WrongUnit("µm", 500, 7000)),
    "eccentricity": Quantity("", -3, 3, centre=0.6, spread=0.3),
    "max_back_elevation": Quantity("µm", -100, 600, centre=40, spread=35),
}
