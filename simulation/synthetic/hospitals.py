"""How synthetic hospitals differ from one another."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.simulation.synthetic.styles import STYLES, PrintStyle


@dataclass(frozen=True)
class SiteProfile:
    """The case mix and device settings of one synthetic hospital."""

    name: str
    referral: float  # -1 screens mostly healthy eyes, 1 is referred the most severe
    style: PrintStyle
    exports_indices: bool
    exports_screens: bool  # whole screens, in place of cropped maps
    exposure: float  # its cameras' brightness, about 1
    zoom: float  # its cameras' magnification, about 1

    @classmethod
    def numbered(cls, number: int) -> "SiteProfile":
        """The profile of hospital `number`, from 0. It is the same for every task and seed."""
        rng = np.random.default_rng(number)
        return cls(
            name=f"Hospital {_letters(number)}",
            # Steps of the golden angle never repeat, and keep the first few hospitals far apart.
            referral=float(np.sin(2.39996 * number)),
            style=STYLES[number % len(STYLES)],
            exports_indices=number % 3 != 2,
            exports_screens=number % 15 == 2,
            exposure=rng.uniform(0.8, 1.2),
            zoom=rng.uniform(0.9, 1.1),
        )

    def case_mix(self, shares: Sequence[float]) -> Floats:
        """This hospital's class probabilities, from a typical hospital's, mildest class first."""
        tilted = np.asarray(shares) * np.exp(self.referral * np.linspace(-1, 1, len(shares)))
        return tilted / tilted.sum()


def _letters(number: int) -> str:
    """A to Z, then AA, AB and so on."""
    laps, letter = divmod(number, len(ascii_uppercase))
    return (_letters(laps - 1) if laps else "") + ascii_uppercase[letter]
