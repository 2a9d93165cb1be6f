"""Pictures that no model should answer for, by kind."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageOps

from corneafed.cornea.model import sample_eyes
from corneafed.cornea.topography import Topography
from corneafed.simulation.synthetic.printing import print_map
from corneafed.simulation.synthetic.styles import STYLES, PrintStyle

Spoil = Callable[[Image.Image, str, int], Image.Image]
"""From a good picture, its column and a number that differs for each picture, a wrong one."""

_SCENES = ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry", "retina")


def spoilers(data: Path) -> dict[str, Spoil]:
    """The kinds that the guards were developed with."""
    return {
        "greyscale": lambda image, *_: image.convert("L"),
        "blank": lambda image, _, n: Image.new("RGB", image.size, (n % 256, 255 - n % 200, 90)),
        "8 by 8 pixels": lambda image, *_: image.resize((8, 8)),
        "noise": lambda image, _, n: Image.fromarray(
            np.random.default_rng(n).integers(256, size=(224, 224, 3), dtype=np.uint8)
        ),
        "portraits": _one_of(data.glob("faces/*.jpg")),
        "white-light eyes": _one_of(data.glob("white-light-eyes/photos/*")),
        "fluorescein photos": _one_of(data.glob("ulcer/photos/*")),
        "Pentacam screens": _one_of(data.glob("pentacam-screens/*.jpg")),
        "Pentacam maps": _one_of(data.glob("keratoconus/maps/*")),
    }


HELD_BACK: dict[str, Spoil] = {
    "negative": lambda image, *_: ImageOps.invert(image),
    "red and blue exchanged": lambda image, *_: Image.merge("RGB", image.split()[::-1]),
    "left third only": lambda image, *_: image.crop((0, 0, image.width // 3, image.height)),
    "other scenes": lambda _, __, n: Image.fromarray(
        getattr(skimage.data, _SCENES[n % len(_SCENES)])()
    ).rotate(n % 5, Image.Resampling.BILINEAR),
    "a page of text": lambda _, __, n: _page(n),
}
"""The kinds that were first tried after the guards were finished."""


def unnumbered(style: PrintStyle, *, on_black: bool) -> Spoil:
    """A healthy eye's map as another device, or other settings, might draw it."""

    def draw(_: Image.Image, column: str, number: int) -> Image.Image:
        cornea = sample_eyes(np.random.default_rng(number // 4), right=0, left=0)["OD"]
        values = Topography.of(cornea).maps()[column]
        image = print_map(column, values, replace(style, numbers="none"))
        if on_black:
            mask = Image.new("L", image.size)
            ImageDraw.Draw(mask).ellipse((14, 14, 210, 210), fill=255)
            image = Image.composite(image, Image.new("RGB", image.size), mask)
        return image

    return draw


OTHER_MAPS = {
    "maps on black, no numbers": unnumbered(STYLES[3], on_black=True),
    "other colours, no numbers": unnumbered(STYLES[1], on_black=False),
}


def _one_of(files: Iterable[Path]) -> Spoil:
    paths = sorted(files)
    return lambda _, __, number: Image.open(paths[number * 7 % len(paths)])


def _page(number: int) -> Image.Image:
    page = Image.new("RGB", (420, 600), (250, 240, 220))
    lines = "\n".join(f"Visit {number}, line {line}: no complaints" for line in range(20))
    ImageDraw.Draw(page).multiline_text((20, 20), lines, fill=(20, 30, 120), font_size=22)
    return page
