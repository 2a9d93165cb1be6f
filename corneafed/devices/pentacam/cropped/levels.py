"""Orders a map's colours without knowing its palette.

A palette is a curve through colour space, and a map's colours lie along it. Isomap recovers each
colour's distance along that curve: its level, which rises or falls steadily with the value.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial.distance import cdist

from corneafed.common.arrays import Bools, Floats, Ints, Pixels
from corneafed.devices.pentacam.cropped.disc import RADII
from corneafed.devices.pentacam.cropped.numerals import Numeral
from corneafed.devices.pentacam.cropped.smoothing import STRIDE
from corneafed.devices.pentacam.map_reading import UnreadableError

_INK = 36  # how far a pixel is from its surroundings, in its farthest channel, when it is print
_NEIGHBOURS = 40  # colours closer than this are next to each other on the palette
_FEWEST = 3  # samples of a colour; a rarer one may be a trace of print


def colour_levels(pixels: Pixels, numerals: Sequence[Numeral]) -> tuple[Floats, Bools]:
    """Both (GRID, GRID): the levels, and where the cornea was measured.

    Levels are in units of RGB distance, and NaN where print hides the colour.
    """
    # Two medians, the second over twice the width, remove print and lines but keep edges.
    smooth = cv2.medianBlur(
        np.ascontiguousarray(cv2.medianBlur(pixels, 5)[1::STRIDE, 1::STRIDE]), 5
    )
    clear, shown = _clear_of_print(pixels, np.asarray(smooth, np.uint8), numerals)
    colours = np.asarray(smooth[clear], np.uint8)
    if len(colours) < clear.size / 5:
        raise UnreadableError("too little of it is coloured")
    levels = np.full(clear.shape, np.nan, np.float32)
    levels[clear] = _along_palette(colours)
    return levels, shown


def _clear_of_print(
    pixels: Pixels, smooth: Pixels, numerals: Sequence[Numeral]
) -> tuple[Bools, Bools]:
    """At each level's place: whether the map's own colour shows, and whether it has one."""
    smooth = np.asarray(cv2.resize(smooth, pixels.shape[:2]), np.uint8)
    red, green, blue = cv2.split(smooth)
    blank = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue) < 30
    first, second, third = cv2.split(cv2.absdiff(pixels, smooth))
    covered = (blank | (cv2.max(cv2.max(first, second), third) > _INK)).astype(np.uint8)
    for numeral in numerals:
        covered[numeral.row - 4 : numeral.row + 5, numeral.left : numeral.right] = 1
    clear = (cv2.dilate(covered, np.ones((3, 3), np.uint8)) == 0) & (RADII < 0.98)
    # A blank part that is larger than a number's white box was not measured.
    gaps = cv2.morphologyEx(
        (blank | (RADII > 1)).astype(np.uint8), cv2.MORPH_OPEN, np.ones((19, 19), np.uint8)
    )
    shown = (gaps == 0) & (RADII <= 1) & ~(blank & (RADII > 0.85))
    return clear[1::STRIDE, 1::STRIDE], shown[1::STRIDE, 1::STRIDE]


def _along_palette(colours: Pixels) -> Floats:
    """(samples, 3) to (samples,). NaN for a colour that is far from all the common ones."""
    nodes, counts, _ = _binned(colours, 20)
    nodes, counts = nodes[counts >= _FEWEST], counts[counts >= _FEWEST]
    if not 3 <= len(nodes) <= 400:
        raise UnreadableError("its colours are not those of a map")
    apart = cdist(nodes, nodes)
    # The spanning tree bridges colours that the map skips.
    linked = (apart < _NEIGHBOURS) | (minimum_spanning_tree(csr_array(apart)).toarray() > 0)
    along = shortest_path(csr_array(apart * linked), "FW", directed=False)
    # Classical scaling, in which common colours count most.
    share = np.sqrt(counts) / np.sqrt(counts).sum()
    centring = np.eye(len(nodes)) - share
    inner = -centring @ along**2 @ centring.T / 2
    variances, axes = np.linalg.eigh(inner * np.sqrt(np.outer(share, share)))
    levels = axes[:, -1] * np.sqrt(variances[-1] / share)
    finer, _, bins = _binned(colours, 5)
    weights = np.exp(
        (cdist(finer, nodes, "sqeuclidean") / (-2 * 11**2)).clip(-30).astype(np.float32)
    )
    total = weights.sum(axis=1)
    return (weights @ levels / np.where(total > 0.02, total, np.nan))[bins]


def _binned(colours: Pixels, width: int) -> tuple[Floats, Ints, Ints]:
    """The mean and count of each occupied cube of colour space, and each colour's cube."""
    side = 255 // width + 1
    keys = np.ravel_multi_index(tuple((colours // width).T), (side,) * 3)
    occupied = np.bincount(keys)
    counts, bins = occupied[occupied > 0], (np.cumsum(occupied > 0) - 1)[keys]
    sums = np.column_stack([np.bincount(bins, channel) for channel in colours.T])
    return sums / counts[:, None], counts, bins
