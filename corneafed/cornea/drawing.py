"""Renders a map of values as a tomographer does: a disc of stepped colours on a grey square."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from corneafed.common.arrays import Bools, Floats
from corneafed.cornea.topography import CENTRE, RADIUS, STEP

# Evenly spaced colours from flat, thick or sunken to steep, thin or raised. The middle is normal.
PALETTES = {
    "spectrum": "#c000d0 #0000b0 #0070ff #00e0c0 #00e000 #ffff00 #ff2000 #900000 #400000",
    "warm": "#0000c0 #006070 #008000 #40e000 #ffff00 #ff7000 #e00010 #700060 #d000d0",
    "rainbow": "#0000e0 #0060ff #00d0ff #00f0a0 #50f000 #e0f000 #ffb000 #ff5000 #f00000",
}
_STEPS = 61
_BACKGROUND = (240, 240, 240)
DISC = 0.92  # the disc's diameter, as a share of the image's width


@dataclass(frozen=True)
class DisplayScale:
    """A device's display settings. The defaults are the standard scale."""

    sagittal_palette: str = "rainbow"
    thickness_palette: str = "warm"
    elevation_palette: str = "spectrum"
    relative: bool = False  # sagittal colours centre on this eye's own power, in finer steps
    elevation_range: float = 75.0  # µm either side of the sphere
    diameter: float = 9.0  # mm of cornea shown
    numbers: bool = False  # values printed on the map

    def colouring(self, name: str, values: Floats) -> tuple[str, float, float]:
        """The palette of the map `name`, and the values at the palette's first and last colour."""
        if name == "thickness":
            return self.thickness_palette, 790.0, 370.0
        if name != "sagittal":
            return self.elevation_palette, -self.elevation_range, self.elevation_range
        if self.relative:
            middle = float(np.nanmedian(values[RADIUS <= 4]))
            return self.sagittal_palette, middle - 7.5, middle + 7.5
        return self.sagittal_palette, 33.0, 54.0


STANDARD = DisplayScale()


def draw(
    name: str, values: Floats, scale: DisplayScale = STANDARD, *, size: int = 224
) -> Image.Image:
    """Renders the map `name` of `topography.MAPS` as a square RGB image.

    `values` is a `(141, 141)` grid. Unmeasured points (NaN) are drawn in the background grey.
    """
    palette, first, last = scale.colouring(name, values)
    steps = Image.fromarray(((values - first) * (_STEPS / (last - first))).astype(np.float32))
    middle, reach = CENTRE + 0.5, scale.diameter / 2 / DISC / STEP
    box = (middle - reach, middle - reach, middle + reach, middle + reach)
    zoomed = np.asarray(steps.resize((size, size), Image.Resampling.BILINEAR, box))
    shown = _disc(size) & np.isfinite(zoomed)
    image = Image.fromarray(np.where(shown, zoomed.clip(0, _STEPS - 1), _STEPS).astype(np.uint8))
    image.putpalette(_colours(palette))
    image = image.convert("RGB")
    if scale.numbers:
        _print_numbers(image, name, values, scale.diameter)
    return image


def framed(image: Image.Image, disc: tuple[float, float, float, float], size: int) -> Image.Image:
    """Crops the map in the box `disc` out of `image`, with the margin and background of `draw`."""
    margin = round(size * (1 - DISC) / 2)
    canvas = Image.new("RGB", (size, size), _BACKGROUND)
    inside = image.resize((size - 2 * margin,) * 2, Image.Resampling.BICUBIC, disc)
    canvas.paste(inside, (margin, margin))
    canvas.paste(_BACKGROUND, mask=Image.fromarray(~_disc(size)))
    return canvas


def _print_numbers(image: Image.Image, name: str, values: Floats, diameter: float) -> None:
    number_format = {"sagittal": ".1f", "thickness": ".0f"}.get(name, "+.0f")
    size = image.width
    pixels_per_step = size * DISC / diameter * STEP
    for across, down in _number_places():
        value = values[CENTRE + down, CENTRE + across]
        if np.isfinite(value):
            text = _text(format(value, number_format), max(size // 22, 1))
            left = (size - text.width) / 2 + across * pixels_per_step
            top = (size - text.height) / 2 + down * pixels_per_step
            image.paste((0, 0, 0), (round(left), round(top)), text)


@cache
def _number_places() -> list[tuple[int, int]]:
    """Where values are printed, in grid steps from the vertex: the vertex and two rings."""
    return [
        (round(radius * np.cos(angle)), round(radius * np.sin(angle)))
        for radius, count in ((0, 1), (15, 6), (30, 12))
        for angle in np.linspace(0, 2 * np.pi, count, endpoint=False)
    ]


@lru_cache(maxsize=4096)  # rendering one number costs as much as colouring a map
def _text(text: str, height: int) -> Image.Image:
    font = ImageFont.load_default(height)
    mask = Image.new("L", (round(font.getlength(text)) + 1, height + 2))
    ImageDraw.Draw(mask).text((0, 0), text, fill=255, font=font)
    return mask


@cache
def _disc(size: int) -> Bools:
    offset = (np.arange(size) + 0.5) / size - 0.5
    return np.hypot(offset[:, None], offset) <= DISC / 2


@cache
def _colours(palette: str) -> bytes:
    """The palette as RGB bytes: one colour per step, then the background."""
    anchors = np.array([ImageColor.getrgb(colour) for colour in PALETTES[palette].split()])
    places = np.linspace(0, len(anchors) - 1, _STEPS)
    ramp = [np.interp(places, np.arange(len(anchors)), channel) for channel in anchors.T]
    return np.column_stack(ramp).round().astype(np.uint8).tobytes() + bytes(_BACKGROUND)
