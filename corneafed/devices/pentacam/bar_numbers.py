"""Reads the numbers on a colour bar, and mends misread ones from the bar's order."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from PIL import Image

from corneafed.common.arrays import Floats
from corneafed.devices import ocr
from corneafed.devices.pentacam.colour_bar import label_boxes
from corneafed.devices.pentacam.layout import Box
from corneafed.devices.pentacam.lettering import lettering
from corneafed.devices.pentacam.map_reading import UnreadableError
from corneafed.devices.pentacam.settings import LABELS

# The device's absolute scale of power. It is uneven, so its own order cannot mend it.
_ABSOLUTE = np.array([90, 80, 70, 60, 50, 46, 44, 42, 40, 38, 36, 34, 32, 30, 20, 10.0])
_PLACES = np.arange(LABELS)
_SAMPLE = range(0, LABELS, 3)  # includes both ends
_AGREEING = 12  # labels that must be read as a scale has them, for it to mend the rest
# By map: the unit, and the range of the bar's middle number.
_MIDDLES = {"sagittal": ("dioptres", 20, 100), "thickness": ("µm of thickness", 200, 1200)}


def read_numbers(screen: Image.Image, bar: Box, name: str) -> Floats:
    """The 16 numbers on the bar of the map `name`, from the top. Raises `UnreadableError`."""
    lines = [lettering(screen, box) for box in label_boxes(bar)]
    texts = [""] * LABELS

    def read(places: Sequence[int], width: int) -> None:
        found = ocr.read_lines([lines[n] for n in places], ocr.DIGITS, width=width)
        for place, text in zip(places, found, strict=True):
            texts[place] = text

    # Recognition is most of a screen's cost, and a few labels are enough to show an even bar.
    read(_SAMPLE, 48)
    numbers, agreeing = _even(_parsed(texts))
    if agreeing == len(_SAMPLE):
        return _in_units_of(name, numbers)
    read([n for n in range(LABELS) if n not in _SAMPLE], 48)
    try:
        return restored(texts, name)
    except UnreadableError:
        read(range(LABELS), 72)
        return restored(texts, name)


def restored(texts: Sequence[str], name: str) -> Floats:
    """The bar's numbers, given the text recognised in each of its 16 boxes."""
    read = _parsed(texts)
    even, on_line = _even(read)
    on_absolute = np.isclose(read, _ABSOLUTE).sum()
    if on_absolute >= _AGREEING and (on_absolute >= LABELS - 2 or not _orderly(read)):
        return _in_units_of(name, _ABSOLUTE.copy())
    if on_line >= LABELS - 1:
        return _in_units_of(name, even)
    if _orderly(read):
        return _in_units_of(name, read)
    # An uneven bar is even in its middle, so only its ends show that a line fits all of it.
    ends = np.abs(read - even)[[0, -1]] < abs(even[1] - even[0]) / 8
    if on_line >= _AGREEING and ends.all():
        return _in_units_of(name, even)
    raise UnreadableError("the numbers on its colour bar are not legible, or not in order")


def _parsed(texts: Sequence[str]) -> Floats:
    """Each text's number or NaN, with the decimal points and signs that its fellows imply."""
    digits = ["".join(filter(str.isdigit, text)) for text in texts]
    pointed = [len(text.rpartition(".")[2]) for text in texts if "." in text.strip(".+-")]
    decimals = 0
    if 3 * len(pointed) >= max(1, sum(map(bool, digits))):
        decimals = Counter(pointed).most_common(1)[0][0]
    sizes = np.array([float(each) / 10**decimals if each else np.nan for each in digits])
    signs = np.array([text.startswith("+") - text.startswith("-") for text in texts])
    if (signs < 0).sum() < 2 and (signs > 0).sum() < 2:
        return sizes
    # The sign changes once. Of the places where it could, take the one that gives the best line.
    options = [way * np.where(turn > _PLACES, 1, -1) for turn in range(LABELS) for way in (1, -1)]
    votes = np.array(options) @ signs
    likely = [each * sizes for each, n in zip(options, votes, strict=True) if n >= votes.max()]
    return max(likely, key=lambda each: (_orderly(each), _even(each)[1]))


def _even(read: Floats) -> tuple[Floats, int]:
    """The evenly spaced numbers that most of `read` agree with, and how many do."""
    places = np.flatnonzero(np.isfinite(read))
    if len(places) < 2:
        return read, 0
    first, second = np.transpose(list(combinations(places, 2)))
    slopes = ((read[second] - read[first]) / (second - first))[:, None]
    lines = read[first, None] + slopes * (_PLACES - first[:, None])
    agree = np.abs(lines - read) < np.abs(slopes) / 12  # labels are rounded
    best = agree[agree.sum(axis=1).argmax()]
    if not best.any():
        return read, 0
    line = np.polyval(np.polyfit(_PLACES[best], read[best], 1), _PLACES)
    return line.astype(float).round(3), int(best.sum())


def _orderly(read: Floats) -> bool:
    """Whether the numbers all rise or all fall, in steps that only widen towards the ends."""
    steps = np.diff(read) * np.sign(read[-1] - read[0])
    if not (steps > 0).all():
        return False
    finest, widening = steps.argmin(), np.diff(steps) / steps.min()
    return bool((widening[:finest] < 0.15).all() and (widening[finest:] > -0.15).all())


def _in_units_of(name: str, numbers: Floats) -> Floats:
    ends = f"its colour bar runs from {numbers[0]:g} to {numbers[-1]:g}"
    if name in _MIDDLES:
        unit, low, high = _MIDDLES[name]
        if numbers.min() < 0 or not low <= np.median(numbers) <= high:
            raise UnreadableError(f"{ends}, which is not in {unit}")
    elif not (-1000 <= numbers.min() <= -5 and 5 <= numbers.max() <= 1000):
        raise UnreadableError(f"{ends}, which is not in µm of elevation")
    return numbers
