"""Recovers a map's values from its colours, using the colour bar beside it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from corneafed.common.arrays import Floats
from corneafed.cornea.topography import RADIUS, X, Y
from corneafed.devices.pentacam.layout import Box, NotFound, Panel
from corneafed.devices.pentacam.settings import LABELS

# A bar is 16 numbered boxes beside a strip of 61 steps. Every fourth step has a box's colour.
_STEPS_PER_LABEL = 4
_STEPS = _STEPS_PER_LABEL * (LABELS - 1) + 1
_BOXES, _STRIP = (0.05, 0.58), (0.72, 0.88)  # left and right edges, as shares of its width
_MATCH = 48  # the largest RGB distance at which a pixel matches a step's colour
_MATCHED = 0.6  # the share of the coloured pixels that must match
_SAME_NUMBER = 0.75  # the least correlation between two images of the same number


def values(screen: Image.Image, panel: Panel, numbers: Sequence[float]) -> Floats:
    """The map's values on the `(141, 141)` topography grid, with NaN where it shows none.

    `numbers` are the labels of the colour bar, from top to bottom. Raises `NotFound` if too few of
    the map's colours are on the bar.
    """
    from scipy import ndimage

    disc, shown = panel.disc, 0.49 * panel.diameter >= RADIUS
    x = (disc.left + disc.right) / 2 + X[shown] * (disc.right - disc.left) / panel.diameter
    y = (disc.top + disc.bottom) / 2 - Y[shown] * (disc.bottom - disc.top) / panel.diameter
    pixels = np.asarray(screen)[y.astype(int), x.astype(int)].astype(np.float32)
    distances = np.square(pixels[:, None] - _colours(screen, panel.bar)).sum(axis=2)
    steps, matched, blank = np.zeros(X.shape), np.zeros(X.shape, bool), np.zeros(X.shape, bool)
    steps[shown], matched[shown] = distances.argmin(axis=1), distances.min(axis=1) < _MATCH**2
    blank[shown] = pixels.min(axis=1) > 220
    if matched.sum() <= _MATCHED * (shown & ~blank).sum():
        raise NotFound("its colours are not those of its colour bar")
    # Printed numbers and lines take the values around them. White that reaches the rim is a gap.
    nearest = ndimage.distance_transform_edt(~matched, return_distances=False, return_indices=True)
    steps = ndimage.median_filter(steps[tuple(nearest)], 7)
    measured = ndimage.binary_fill_holes(shown & ~blank)
    places = np.linspace(0, _STEPS - 1, len(numbers))
    return np.where(measured, np.interp(steps, places, numbers), np.nan)


def numerals(screen: Image.Image, bar: Box) -> Floats:
    """An image of each number on the bar, `(labels, height, width)`.

    Pixels hold the contrast with the number's box, so the box's colour does not matter.
    """
    from scipy import ndimage

    grey = np.asarray(_resized_strip(screen, bar, _BOXES, (32, 20 * LABELS)).convert("L"), float)
    boxes = grey.reshape(LABELS, 20, 32)[:, 2:-2]
    ink = np.abs(boxes - np.median(boxes, axis=(1, 2), keepdims=True))
    return ndimage.gaussian_filter(ink, (0, 0.7, 0.7))


def numbered_alike(first: Floats, second: Floats) -> bool:
    """Whether two results of `numerals` show the same numbers, allowing a two-pixel shift."""

    def unit(ink: Floats) -> Floats:
        centred = ink - ink.mean(axis=(1, 2), keepdims=True)
        return centred / (np.linalg.norm(centred, axis=(1, 2), keepdims=True) + 1e-9)

    first, second = unit(first), unit(second)
    shifts = [(down, across) for down in range(-2, 3) for across in range(-2, 3)]
    fits = [(first * np.roll(second, shift, (1, 2))).sum(axis=(1, 2)) for shift in shifts]
    return bool(np.max(fits, axis=0).min() >= _SAME_NUMBER)


def _colours(screen: Image.Image, bar: Box) -> Floats:
    """The colour of each step from the top, `(steps, 3)`.

    The black lines between steps darken a small or blurred screen, so the boxes correct them.
    """
    rows = 5 * _STEPS_PER_LABEL * LABELS
    strip = np.asarray(_resized_strip(screen, bar, _STRIP, (1, rows)), np.float32)[:, 0]
    steps = strip[6 : 6 + 5 * _STEPS].reshape(_STEPS, 5, 3)[:, :4]
    steps = steps[np.arange(_STEPS), steps.sum(axis=2).argmax(axis=1)]
    boxes = np.asarray(_resized_strip(screen, bar, _BOXES, (32, rows)))
    box_colours = np.median(
        boxes.reshape(LABELS, -1, 32, 3)[:, 2:-2].reshape(LABELS, -1, 3), axis=1
    )
    darkening = box_colours - steps[::_STEPS_PER_LABEL]
    indices = np.arange(_STEPS)
    steps += np.transpose(
        [np.interp(indices, indices[::_STEPS_PER_LABEL], channel) for channel in darkening.T]
    )
    return steps.clip(0, 255)


def _resized_strip(
    screen: Image.Image, bar: Box, across: tuple[float, float], size: tuple[int, int]
) -> Image.Image:
    left, right = (bar.left + share * (bar.right - bar.left) for share in across)
    return screen.resize(size, Image.Resampling.BOX, (left, bar.top, right, bar.bottom))
