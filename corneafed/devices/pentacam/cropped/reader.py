"""Reads one cropped map: find its disc, order its colours, and tie them to its printed numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from corneafed.common.arrays import Bools, Floats
from corneafed.cornea.topography import RADIUS, X, Y
from corneafed.devices.pentacam.cropped.calibration import agreeing, calibrate
from corneafed.devices.pentacam.cropped.disc import SIZE, Disc, locate_disc
from corneafed.devices.pentacam.cropped.levels import colour_levels
from corneafed.devices.pentacam.cropped.numerals import Numeral, find_numerals, read_numerals
from corneafed.devices.pentacam.cropped.smoothing import (
    COLUMNS,
    ROWS,
    STRIDE,
    filled,
    filled_smoothly,
    weights_at,
    weights_of_ring,
)
from corneafed.devices.pentacam.map_reading import UnreadableError

# How far a printed number usually is from the colour around it, in the map's unit.
_NOISE = {"sagittal": 0.25, "thickness": 4.0, "front_elevation": 1.2, "back_elevation": 1.2}
_COUNTS = (6, 10, 18)  # numbers are slow to read, so more are read only while they disagree
_CONVINCING = 5  # numbers that agree
_FEWEST, _LEAST_SHARE = 4, 0.6  # of the numbers read, which must agree
_LEAST_SIDE = 100  # pixels; below this a printed number is about three high
_PALETTE_END = 20  # levels: a colour this near the map's last may stand for any value beyond it


class NoNumbersError(UnreadableError):
    """The map may still be read through a colour bar that the site supplies."""


@dataclass(frozen=True)
class _Numbers:
    """The numbers that were read, and how they compare with the colours."""

    numerals: Sequence[Numeral]
    values: Floats  # (numbers,)
    weights: Floats  # (numbers, GRID, GRID): each one is this weighted sum of the map
    agree: Bools  # (numbers,)
    off_scale: Bools  # (numbers,): beyond the end of the palette, so their colour says less

    @property
    def consistent(self) -> int:
        return int((self.agree | self.off_scale).sum())


def read_cropped_map(image: Image.Image, name: str) -> Floats:
    """The map called `name`, as (141, 141) values. Raises `UnreadableError`."""
    disc = locate_disc(image)
    if min(image.size) < _LEAST_SIDE:
        raise NoNumbersError("it is too small for any numbers on it to be read")
    numerals = find_numerals(disc.pixels)
    levels, shown = colour_levels(disc.pixels, numerals)
    numbers = _read(disc, _in_reading_order(numerals, filled(levels), name), levels, name)
    fewest = 3 if name == "thickness" else _FEWEST  # a column of thicknesses has about four
    if numbers.consistent < max(fewest, _LEAST_SHARE * len(numbers.values)):
        raise UnreadableError("the numbers printed on it do not agree with its colours")
    agree = numbers.agree
    curve = calibrate(levels, numbers.weights[agree], numbers.values[agree], _NOISE[name])
    values = _beyond_the_palette(filled_smoothly(curve(levels)), numbers)
    values = _on_grid(np.where(shown, values, np.nan), disc.diameter)
    if name.endswith("elevation") and not _straddles_zero(values):
        raise UnreadableError("as read, it lies wholly to one side of its best-fit sphere")
    return values


def _straddles_zero(elevation: Floats) -> bool:
    """A palette whose two ends look alike can be read folded in half, with every value negative."""
    fitted = elevation[(RADIUS <= 4) & np.isfinite(elevation)]
    return fitted.size > 0 and abs(fitted.mean()) <= 3 + 0.9 * fitted.std()


def _read(disc: Disc, candidates: Sequence[Numeral], levels: Floats, name: str) -> _Numbers:
    values, numbers = np.zeros(0), None
    for count in _COUNTS:
        if not (more := candidates[len(values) : count]):
            break
        values = np.append(values, read_numerals(disc.pixels, more, name))
        legible = np.isfinite(values)
        if legible.sum() >= 3:
            read = [each for each, ok in zip(candidates, legible, strict=False) if ok]
            numbers = _compared(read, values[legible], levels, name)
            if numbers.agree.sum() >= max(_CONVINCING, 0.75 * legible.sum()):
                break
    if numbers is None:
        raise NoNumbersError("it has no colour bar, and too few numbers are printed on it")
    return numbers


def _in_reading_order(numerals: Sequence[Numeral], levels: Floats, name: str) -> list[Numeral]:
    """Clear print first, each number as far as can be in colour from those before it."""
    narrowest = 3 if name.endswith("elevation") else 11  # pixels: one digit, or three
    usable = [each for each in numerals if each.right - each.left >= narrowest]
    if len(usable) < 3:
        return []
    densities = np.array([each.density for each in usable])
    clarity = np.minimum(densities / np.sort(densities)[-3] / 0.75, 1)
    at = np.array([levels[each.row // STRIDE, int(each.column) // STRIDE] for each in usable])
    gaps, order = np.abs(at - np.median(at)), list[int]()
    while len(order) < len(usable):
        merit = (gaps + 5) * clarity**4
        merit[order] = -1
        order.append(int(merit.argmax()))
        gaps = np.abs(at[:, None] - at[order]).min(axis=1)
    faintest = 0.7 if name == "thickness" else 0.5  # its rings would be tried in vain
    return [usable[each] for each in order if clarity[each] > faintest]


def _compared(numerals: Sequence[Numeral], values: Floats, levels: Floats, name: str) -> _Numbers:
    known = np.isfinite(levels)
    weights = _weights(numerals, values, known, name)
    at = weights[:, known] @ levels[known]
    agree = agreeing(at, values, _NOISE[name])
    off_scale = np.zeros(len(values), bool)
    if np.ptp(at[agree]) > 0:
        slope, intercept = np.polyfit(at[agree], values[agree], 1)
        excess = (values - slope * at - intercept) * np.sign(slope)  # towards the higher levels
        # The colour at a palette's end covers a wide area, where any other colour is a thin band.
        low, high = np.quantile(levels[known], [0.04, 0.96])
        at_an_end = np.where(excess > 0, at > high - _PALETTE_END, at < low + _PALETTE_END)
        off_scale = ~agree & at_an_end & (np.abs(excess) < 0.7 * abs(slope) * (high - low))
    return _Numbers(numerals, values, weights, agree, off_scale)


def _weights(numerals: Sequence[Numeral], values: Floats, known: Bools, name: str) -> Floats:
    """Most numbers give the value beneath their middle.

    One overlay instead prints a column of thicknesses: the thinnest, then each ring's mean.
    """
    top = min(numerals, key=lambda each: each.row)
    rings = name == "thickness" and all(abs(each.column - top.column) < 5 for each in numerals)
    return np.array(
        [
            weights_of_ring(known, top.row, top.column, each.row - top.row)
            if rings and each is not top
            else weights_at(known, each.row, each.middle(value))
            for each, value in zip(numerals, values, strict=True)
        ]
    )


def _beyond_the_palette(values: Floats, numbers: _Numbers) -> Floats:
    """Raises a cone, or lowers a hollow, that is flat in colour, to the numbers printed on it."""
    if not numbers.off_scale.any():
        return values
    misses = numbers.values - np.tensordot(numbers.weights, values)
    nearness = np.array(
        [np.exp(-((ROWS - n.row) ** 2 + (COLUMNS - n.column) ** 2) / 400) for n in numbers.numerals]
    )
    used = numbers.agree | numbers.off_scale
    total = np.tensordot(np.where(numbers.off_scale, misses, 0), nearness, 1)
    return values + total / np.maximum(nearness[used].sum(axis=0), 1)


def _on_grid(values: Floats, diameter: float) -> Floats:
    x, y = ((SIZE * (0.5 + mm / diameter) - 1.5) / STRIDE for mm in (X, -Y))
    source, x, y = (each.astype(np.float32) for each in (values, x, y))
    return np.asarray(cv2.remap(source, x, y, cv2.INTER_LINEAR, borderValue=np.nan), np.float32)
