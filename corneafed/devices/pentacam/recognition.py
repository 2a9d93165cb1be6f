"""Tells what a loose picture from a Pentacam is: a whole screen, or which cropped map."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from corneafed.common.arrays import Floats
from corneafed.cornea.topography import MAPS, RADIUS
from corneafed.data.cases import Eye
from corneafed.devices.ocr import DIGITS, read_lines
from corneafed.devices.pentacam.cropped.disc import RADII, locate_disc
from corneafed.devices.pentacam.cropped.numerals import Numeral, find_numerals, read_numerals
from corneafed.devices.pentacam.cropped.reader import read_cropped_map
from corneafed.devices.pentacam.map_reading import UnreadableError
from corneafed.devices.pentacam.placement import shows_screen

ELEVATIONS = ("front_elevation", "back_elevation")

_NUMBERS_READ, _AGREEING = 8, 3
_CLEARLY_DEEPER = np.array([1.3, 1.1])  # ratios of the two parts of `_relief`
_CORNER = (0.78, 0.0, 1.0, 0.15)  # where a crop has its eye printed, as shares of its size


@dataclass(frozen=True)
class Recognised:
    """What a picture shows. With neither, it is not from the device."""

    screen: bool = False
    maps: tuple[str, ...] = ()  # the cropped maps that it could be


def recognise(image: Image.Image) -> Recognised:
    """A cropped map is known by its numbers: powers, thicknesses or signed heights."""
    if shows_screen(image):
        return Recognised(screen=True)
    try:
        pixels = locate_disc(image).pixels
    except UnreadableError:
        return Recognised()
    numerals = sorted(find_numerals(pixels), key=lambda each: -each.density)[:_NUMBERS_READ]
    texts = read_lines([pixels[each.box] for each in numerals], DIGITS, width=48)
    return Recognised(maps=_maps_printing(numerals, texts))


def first_is_front(first: Image.Image, second: Image.Image) -> bool | None:
    """Which of one eye's two cropped elevation maps is the front's, or None if it is not clear.

    The back has the deeper relief. A very flat or very steep map can be misread, so the values read
    from the colours and the printed numbers must both say so.
    """
    try:
        one, other = _relief(first), _relief(second)
    except UnreadableError:
        return None
    if (other > _CLEARLY_DEEPER * one).all():
        return True
    return False if (one > _CLEARLY_DEEPER * other).all() else None


def printed_eye(image: Image.Image) -> Eye | None:
    """The eye in the top right corner of a cropped map, where the crop kept it whole."""
    try:
        locate_disc(image)
    except UnreadableError:
        return None
    box = np.multiply(_CORNER, image.size * 2).round().astype(int)
    (text,) = read_lines([np.asarray(image.crop(tuple(box)))], "ODS0123456789NT", width=72)
    eyes: dict[str, Eye] = {"OD": "OD", "OS": "OS"}
    return eyes.get(text.replace("0", "O")[-2:])


def _relief(image: Image.Image) -> Floats:
    """(2,), in µm: the standard deviation of an elevation map, and its numbers' median size."""
    pixels = locate_disc(image).pixels
    numerals = sorted(find_numerals(pixels), key=lambda each: -each.density)[: 2 * _NUMBERS_READ]
    printed = read_numerals(pixels, numerals, ELEVATIONS[0])
    if np.isfinite(printed).sum() < _AGREEING:
        raise UnreadableError("too few numbers are printed on it")
    values = read_cropped_map(image, ELEVATIONS[0])[RADIUS <= 4]
    return np.array([np.nanstd(values), np.nanmedian(np.abs(printed))])


def _maps_printing(numerals: Sequence[Numeral], texts: Sequence[str]) -> tuple[str, ...]:
    """The maps that could have these numbers on them."""

    def like(pattern: str) -> list[int]:
        return [n for n, text in enumerate(texts) if re.fullmatch(pattern, text)]

    heights, powers = like(r"[+-]\d\d?|\+[12]\d\d"), like(r"[2-9]\d\.\d")
    whole = like(r"-?[2-9]\d\d-?")  # a ring that passes by looks like a dash
    if len(heights) >= max(_AGREEING, 2 * len(powers + whole)):
        return ELEVATIONS
    if len(powers + whole) >= _AGREEING and len(heights) < 2:
        # A power's decimal point is often lost, but only thickness rises so steadily outwards.
        values = [int(texts[n].strip("-")) for n in whole]
        radii = [RADII[numerals[n].row, int(numerals[n].column)] for n in whole]
        varied = len(whole) >= _AGREEING and np.ptp(values) >= 40 and np.ptp(radii) > 0
        rising = varied and np.corrcoef(radii, values)[0, 1] > 0.7
        if len(powers) > rising:
            return ("sagittal",)
        if rising and not powers:
            return ("thickness",)
        return ("sagittal", "thickness")
    return tuple(MAPS)
