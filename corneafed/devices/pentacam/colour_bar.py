"""Recovers a map's values from its colours, using the colour bar beside it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from corneafed.common.arrays import Bools, Floats, Pixels
from corneafed.cornea.topography import RADIUS, STEP, X, Y
from corneafed.devices.pentacam.layout import Box, NotFound, Panel, cut
from corneafed.devices.pentacam.lettering import LUMA
from corneafed.devices.pentacam.map_reading import UnreadableError
from corneafed.devices.pentacam.settings import LABELS

# A bar is 16 numbered boxes beside a strip of 61 steps. Every fourth step has a box's colour.
_STEPS_PER_LABEL = 4
_STEPS = _STEPS_PER_LABEL * (LABELS - 1) + 1
_BOXES, _STRIP = (0.05, 0.58), (0.72, 0.88)  # left and right edges, as shares of its width
_MATCH = 48  # the largest RGB distance at which a pixel matches a step's colour
_MATCHED = 0.6  # the share of the coloured pixels that must match
_SAME_NUMBER = 0.75  # the least correlation between two images of the same number
# Print is what is thinner than this share of the disc, and this much darker or paler than the map.
_STROKE, _CONTRAST = 0.025, 56
_WHITE = 200  # the least that a blank pixel's weakest channel has
_STRAY = 3  # steps from the median of its neighbours, beyond which a point is print
_HIDDEN = 0.8  # mm: the farthest that values are carried in under print


def values(screen: Image.Image, panel: Panel, numbers: Sequence[float]) -> Floats:
    """The map's values on the `(141, 141)` topography grid, with NaN where it shows none.

    `numbers` are the labels of the colour bar, from top to bottom. A value beyond the bar reads
    as the bar's end. Raises `NotFound` if too few of the map's colours are on the bar.
    """
    try:
        return values_through_bar(cut(screen, panel.disc), panel.diameter, screen, panel, numbers)
    except UnreadableError as error:
        raise NotFound(str(error)) from error


def values_through_bar(
    disc: Pixels, diameter: float, screen: Image.Image, panel: Panel, numbers: Sequence[float]
) -> Floats:
    """The `(141, 141)` values of a map that is coloured like the bar of `panel` on `screen`.

    `disc` is `(height, width, 3)`, and its edges touch the rim of a map `diameter` mm across.
    Raises `UnreadableError` if its colours are not the bar's.
    """
    from scipy import ndimage

    shown = 0.49 * diameter >= RADIUS
    rows = ((0.5 - Y[shown] / diameter) * disc.shape[0]).astype(int)
    columns = ((0.5 + X[shown] / diameter) * disc.shape[1]).astype(int)
    pixels, colours = disc[rows, columns].astype(np.float32), _colours(screen, panel.bar)
    distances = np.square(colours).sum(axis=1) - 2 * pixels @ colours.T  # less each pixel's square
    steps = np.zeros(X.shape, np.float32)
    matched, blank, printed = np.zeros((3, *X.shape), bool)
    steps[shown] = distances.argmin(axis=1)
    matched[shown] = distances.min(axis=1) + np.square(pixels).sum(axis=1) < _MATCH**2
    blank[shown] = ~matched[shown] & (pixels.min(axis=1) > _WHITE)
    printed[shown] = _strokes(disc)[rows, columns]
    # The digits in a white box have colours of the bar, so the whole box is left out.
    printed |= ndimage.binary_dilation(ndimage.binary_closing(blank, np.ones((3, 3))))
    clear = shown & ~printed
    known = matched & clear
    if known.sum() <= max(_MATCHED * clear.sum(), 0.1 * shown.sum()):
        raise UnreadableError("its colours are not those of its colour bar")
    known &= np.abs(steps - ndimage.median_filter(_nearest(steps, known)[0], 5)) <= _STRAY
    known = _without_specks(known)
    if not known.any():
        raise UnreadableError("its colours do not form a map")
    filled, reach = _nearest(steps, known)
    for _ in range(20):  # relax what print hides towards a smooth surface
        filled = np.where(known, steps, ndimage.uniform_filter(filled, 3))
    # White that reaches the rim is a gap in the exam, and so is a patch too wide to be print.
    measured = ndimage.binary_fill_holes(shown & ~blank) & (reach * STEP <= _HIDDEN)
    places = np.linspace(0, _STEPS - 1, len(numbers))
    smooth = ndimage.gaussian_filter(filled, 0.7)
    return np.where(measured, np.interp(smooth, places, numbers), np.nan)


def _strokes(disc: Pixels) -> Bools:
    """Where digits, dots and lines are drawn on a map, with the pixels that they blur into."""
    from scipy import ndimage

    red, green, blue = disc.transpose(2, 0, 1)
    size = [2 * max(1, round(_STROKE * side / 2 - 0.25)) + 1 for side in red.shape]
    dark = ndimage.black_tophat(np.maximum(np.maximum(red, green), blue), size)
    pale = ndimage.white_tophat(np.minimum(np.minimum(red, green), blue), size)
    return ndimage.binary_dilation(np.maximum(dark, pale) > _CONTRAST)


def _without_specks(known: Bools) -> Bools:
    """Drops islands of a few points, which are the insides of letters."""
    from scipy import ndimage

    islands, _ = ndimage.label(known, np.ones((3, 3)))
    return known & (np.bincount(islands.ravel()) > 6)[islands]


def _nearest(steps: Floats, known: Bools) -> tuple[Floats, Floats]:
    """The step of the nearest known point, and how many points away that is."""
    from scipy import ndimage

    reach, nearest = ndimage.distance_transform_edt(~known, return_indices=True)
    return steps[tuple(nearest)], reach


def label_boxes(bar: Box) -> list[Box]:
    """Where each number is printed, from the top, clear of the lines between them."""
    width, height = bar.right - bar.left, (bar.bottom - bar.top) / LABELS
    left, right = bar.left + 0.04 * width, bar.left + 0.63 * width
    tops = bar.top + height * np.arange(LABELS)
    return [Box(left, top + 0.1 * height, right, top + 0.9 * height) for top in tops]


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
    steps = strip[6 : 6 + 5 * _STEPS].reshape(_STEPS, 5, 3)
    boxes = np.asarray(_resized_strip(screen, bar, _BOXES, (32, rows)))
    boxes = np.median(boxes.reshape(LABELS, -1, 32, 3)[:, 2:-2].reshape(LABELS, -1, 3), axis=1)
    boxed = slice(None, None, _STEPS_PER_LABEL)

    def between_boxes(at_boxes: Floats) -> Floats:
        indices = np.arange(_STEPS)
        return np.transpose([np.interp(indices, indices[boxed], each) for each in at_boxes.T])

    # Black leaves a step's hue as it is, so its mean gives that, and its palest row its brightness.
    mean = steps[:, :4].mean(axis=1)
    colours = mean * ((steps @ LUMA).max(axis=1) / (mean @ LUMA + 1))[:, None]
    strongest = colours.max(axis=1, keepdims=True) + 1
    lit = strongest * between_boxes(boxes.max(axis=1, keepdims=True) / strongest[boxed])
    lit = np.convolve(np.pad(lit[:, 0], 1, "edge"), [0.25, 0.5, 0.25], "valid")[:, None]
    colours *= lit / strongest
    return (colours + between_boxes(boxes - colours[boxed])).clip(0, 255).astype(np.float32)


def _resized_strip(
    screen: Image.Image, bar: Box, across: tuple[float, float], size: tuple[int, int]
) -> Image.Image:
    left, right = (bar.left + share * (bar.right - bar.left) for share in across)
    return screen.resize(size, Image.Resampling.BOX, (left, bar.top, right, bar.bottom))
