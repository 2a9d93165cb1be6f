"""The display settings of a synthetic tomographer: its colours, scales, font and numbers."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from PIL import ImageColor

from corneafed.common.arrays import Floats, Pixels
from corneafed.cornea.drawing import PALETTES
from corneafed.cornea.topography import RADIUS
from corneafed.simulation.synthetic.lettering import Font, opencv_bold, opencv_sans

# A colour bar has 16 numbered boxes and 61 steps. Every fourth step has a box's colour and value.
LABELS, STEPS_PER_LABEL = 16, 4
STEPS = STEPS_PER_LABEL * (LABELS - 1) + 1

# Evenly spaced colours from flat, thick or sunken to steep, thin or raised.
RAINBOW, SPECTRUM, WARM = (PALETTES[name] for name in ("rainbow", "spectrum", "warm"))
JEWEL = "#b830e0 #6020a0 #1010a8 #1070f0 #00e8f0 #40e010 #f8f800 #e0a000 #e04800 #b00008 #d07078"
MEADOW = "#100070 #0030f0 #00a0e0 #00c878 #20d800 #b0e800 #ffc000 #ff5000 #c80020"
# Jumps from cold to warm across a thin green band, as some elevation scales do at zero.
SPLIT = (
    "#9000b0 #5000c8 #1020f0 #0068ff #0098ff #00c8ff #00f0f0 #10d020 "
    "#f8f000 #ffc800 #ff9800 #ff6000 #f01800 #b80828 #803060"
)

_UNEVEN = (90, 80, 70, 60, 50, 46, 44, 42, 40, 38, 36, 34, 32, 30, 20, 10)
_PLAIN = Font()


@dataclass(frozen=True)
class PrintStyle:
    """How one hospital's device prints its maps."""

    sagittal_palette: str = RAINBOW
    thickness_palette: str = WARM
    elevation_palette: str = SPECTRUM
    # "absolute" is 33 to 55.5 D, "uneven" 10 to 90 D, and "relative" 15 D around the eye's own.
    scale: Literal["absolute", "uneven", "relative"] = "absolute"
    elevation_range: int = 75  # µm either side of the sphere
    font: Font = _PLAIN
    # "rings" prints the value at points on rings. "column" does too, but on the thickness map it
    # prints the thinnest value, and below it the mean of each ring around the thinnest point.
    numbers: Literal["rings", "column", "none"] = "rings"
    diameter: Literal[9, 12] = 9  # mm of cornea shown; a magnifier marks 9
    external_depth: bool = False  # a screen's chamber depth includes the cornea

    def labels(self, name: str, values: Floats) -> Floats:
        """The 16 numbers on the colour bar of the map `name`, from the top."""
        if name == "thickness":
            return np.linspace(300, 900, LABELS)
        if name != "sagittal":
            return np.linspace(-self.elevation_range, self.elevation_range, LABELS)
        if self.scale == "uneven":
            return np.array(_UNEVEN, float)
        if self.scale == "absolute":
            return np.linspace(55.5, 33, LABELS)
        middle = round(float(np.nanmedian(values[RADIUS <= 4])))
        return np.linspace(middle + 7.5, middle - 7.5, LABELS)

    def colours(self, name: str) -> Pixels:
        """The colour of each step of that bar, from the top: `(61, 3)`."""
        if name == "sagittal":
            return _ramp(self.sagittal_palette)[::-1]
        if name == "thickness":
            return _ramp(self.thickness_palette)[::-1]
        return _ramp(self.elevation_palette)


STYLES = (
    PrintStyle(numbers="column"),
    PrintStyle(MEADOW, RAINBOW, elevation_range=150, font=Font(opencv_sans, 0.7)),
    PrintStyle(JEWEL, JEWEL, SPLIT, scale="relative", external_depth=True),
    PrintStyle(JEWEL, JEWEL, SPLIT, scale="uneven", font=Font(opencv_bold, 0.74), diameter=12),
    PrintStyle(WARM, JEWEL, SPLIT, elevation_range=150, numbers="none"),
)


@cache
def _ramp(palette: str) -> Pixels:
    anchors = np.array([ImageColor.getrgb(colour) for colour in palette.split()])
    places = np.linspace(0, len(anchors) - 1, STEPS)
    ramp = [np.interp(places, np.arange(len(anchors)), channel) for channel in anchors.T]
    return np.column_stack(ramp).round().astype(np.uint8)
