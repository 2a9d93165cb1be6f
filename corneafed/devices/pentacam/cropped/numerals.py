"""Finds and reads the numbers that are printed on a map."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from corneafed.common.arrays import Floats, Pixels
from corneafed.devices.ocr import DIGITS, read_lines
from corneafed.devices.pentacam.cropped.disc import RADII, SIZE

_FULL_INK = 70  # grey levels of contrast; a stroke with more counts no more
_FAINTEST = 16  # the stroke density of the faintest number, in grey levels
_LONGEST = 10  # pixels either side of a number's middle
_HALF_HEIGHT = 6


@dataclass(frozen=True)
class Numeral:
    """A place that looks printed, in the pixels of a `Disc`."""

    left: int
    right: int
    row: int
    density: float

    @property
    def column(self) -> float:
        return (self.left + self.right - 1) / 2

    def middle(self, value: float) -> float:
        """The column that the print is centred on, counting a minus sign that was not found."""
        return self.column - 1.5 * (value < 0)

    @property
    def box(self) -> tuple[slice, slice]:
        """With room for a minus sign, which has no upright stroke."""
        rows = slice(self.row - _HALF_HEIGHT, self.row + _HALF_HEIGHT + 1)
        return rows, slice(max(self.left - 4, 0), self.right + 2)


def find_numerals(pixels: Pixels) -> list[Numeral]:
    """The places where thin upright strokes crowd into one line. Rings and axes have few."""
    grey, across = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.ones((1, 5), np.uint8)
    dark, light = (
        cv2.morphologyEx(grey, op, across) for op in (cv2.MORPH_BLACKHAT, cv2.MORPH_TOPHAT)
    )
    strokes = (np.maximum(dark, light).clip(max=_FULL_INK) * (RADII < 0.93)).astype(np.float32)
    within, taller = cv2.blur(strokes, (13, 7)), cv2.blur(strokes, (13, 17))
    above_and_below = (17 * taller - 7 * within) / 10
    density = cv2.GaussianBlur(within - 0.6 * above_and_below, (0, 0), 1)
    peaks = (density == cv2.dilate(density, np.ones((11, 21), np.uint8))) & (density > _FAINTEST)
    numerals = []
    inked = cv2.blur(strokes, (1, 7)) > _FULL_INK / 5
    for row, column in np.argwhere(peaks).tolist():
        along = inked[row].tolist()
        left, right = (_end(along, column, step) for step in (-1, 1))
        numerals.append(Numeral(left, right + 1, row, float(density[row, column])))
    return [each for each in numerals if _HALF_HEIGHT <= each.row < SIZE - _HALF_HEIGHT]


def read_numerals(pixels: Pixels, numerals: Sequence[Numeral], name: str) -> Floats:
    """(numerals,): each one's value on the map called `name`; NaN where it cannot be such."""
    texts = read_lines([pixels[each.box] for each in numerals], DIGITS, width=48)
    return np.array([_value(text, name) for text in texts])


def _value(text: str, name: str) -> float:
    """Decimal points and minus signs are often lost, so the map's own format restores them."""
    digits = text.replace(".", "").rstrip("-")  # a ring that passes by looks like a dash
    if not name.endswith("elevation"):
        digits = digits.lstrip("-")
    if name == "sagittal":
        return int(digits) / 10 if re.fullmatch(r"[2-9]\d\d", digits) else np.nan
    if name == "thickness":
        return int(digits) if re.fullmatch(r"[1-9]\d\d", digits) else np.nan
    if not re.fullmatch(r"[+-]?(0|[1-9]\d?|[12]\d\d)", digits):
        return np.nan
    return int(digits) if digits[0] in "+-" else -int(digits)


def _end(inked: list[bool], start: int, step: int) -> int:
    """The last inked column before a gap wider than the space between digits."""
    end = at = start
    while 0 < at < SIZE - 1 and abs(at - end) <= 3 and abs(at - start) < _LONGEST:
        at += step
        end = at if inked[at] else end
    return end
