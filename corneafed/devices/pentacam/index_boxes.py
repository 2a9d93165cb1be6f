"""Finds the boxes of printed indices in a screen's left column.

Firmware versions space them differently, but keep their order. Each has a dark top edge.
"""

from collections.abc import Mapping

import numpy as np
from PIL import Image

from corneafed.common.arrays import Floats
from corneafed.devices.pentacam.layout import Box, Panel, cut, runs
from corneafed.devices.pentacam.lettering import LUMA
from corneafed.devices.pentacam.map_reading import UnreadableError

# In distances from one row of maps to the next: where the patient box has ended, below the top of
# the upper bar, and the height of an index's box.
_BELOW_PATIENT, _HEIGHT = 0.31, 0.045
_SMALLEST = 10, 190  # pixels of a box's height and the column's width; smaller digits are misread
_COLUMN = 5.8  # the column's width, in widths of a colour bar
# As shares of the column's width: a strip that crosses one box of every row, and places in the
# boxes to the left and right of that one.
_MIDDLE, _LEFT, _RIGHT = (0.46, 0.56), 0.22, 0.87
_GROUPS = (slice(0, 5), slice(5, 10), slice(10, 14))  # front, back, and thickness with Kmax
# Each box's row, and where it is in the row.
_BOXES = {
    "flat_radius": (0, 0.5),
    "k1": (0, _RIGHT),
    "steep_radius": (1, 0.5),
    "k2": (1, _RIGHT),
    "kmean": (2, _RIGHT),
    "front_quality": (3, _LEFT),
    "astigmatism": (3, _RIGHT),
    "eccentricity": (4, _LEFT),
    "least_radius": (4, _RIGHT),
    "back_quality": (8, _LEFT),
    "pachy_apex": (11, 0.5),
    "thinnest": (12, 0.5),
    "kmax": (13, 0.5),
    "acd": (16, 0.5),
}


def find_boxes(screen: Image.Image, panels: Mapping[str, Panel]) -> dict[str, Box]:
    """The inside of each box that is found, and `column`, which holds them and their captions.

    The search starts below the patient box. Raises `UnreadableError` if the rows are not all there.
    """
    upper, lower = panels["sagittal"].bar, panels["thickness"].bar
    pitch = lower.top - upper.top
    left = max(0, round(upper.left - _COLUMN * (upper.right - upper.left)))
    top = round(upper.top + _BELOW_PATIENT * pitch)
    column = Box(left, top, upper.left, min(lower.top + pitch, screen.height))
    grey = cut(screen, column) @ LUMA
    ground, height = float(np.median(grey)), round(_HEIGHT * pitch)
    if height < _SMALLEST[0] or grey.shape[1] < _SMALLEST[1]:
        raise UnreadableError("the screen is too small for its indices to be read")
    edges = _top_edges(grey, ground, height)
    gaps = [np.diff(edges[group]) for group in _GROUPS]
    if len(edges) < _GROUPS[-1].stop or any(np.ptp(each) > 0.25 * each.min() for each in gaps):
        raise UnreadableError("the screen's column of indices is missing, or laid out unusually")
    boxes = {"column": column}
    for name, (row, across) in _BOXES.items():
        if row < len(edges) and (box := _inside(grey, ground, edges[row], across, height)):
            boxes[name] = Box(left + box.left, top + box.top, left + box.right, top + box.bottom)
    return boxes


def _top_edges(grey: Floats, ground: float, height: int) -> list[int]:
    """The rows of pixels at which a dark line has a white box below it."""
    strip = grey[:, slice(*(round(share * grey.shape[1]) for share in _MIDDLE))]
    palest, white = np.percentile(strip, 90, axis=1), (ground + 255) / 2
    edges: list[int] = []
    for start, stop in runs(palest < ground - 45, gap=0):
        row = start + int(palest[start:stop].argmin())
        below = palest[stop : row + height]
        clear = not edges or row - edges[-1] > height
        if clear and len(below) > height / 2 and np.percentile(below, 80) > white:
            margin = grey[row, grey.shape[1] // 16 : grey.shape[1] // 3]
            if np.percentile(margin, 90) > ground - 30:  # not a rule across the whole column
                edges.append(row)
    return edges


def _inside(grey: Floats, ground: float, row: int, across: float, height: int) -> Box | None:
    """The box whose top edge is at `row`, and which lies `across` the column."""
    x, width = round(across * grey.shape[1]), grey.shape[1]
    dark = grey[row] < (ground + grey[row, x]) / 2
    left, right = next(((a, b) for a, b in runs(dark, gap=0) if a <= x < b), (0, 0))
    if not 0.07 * width < right - left < 0.35 * width:
        return None
    # A caption can touch the top edge, so the left edge is where the box is dark all the way down.
    sides = grey[row : row + round(0.8 * height), left:x].max(axis=0, initial=0)
    if not sides.size:
        return None
    left += int(sides.argmin())
    edge = grey[row : row + round(1.4 * height), left] < (ground + sides.min()) / 2
    bottom = row + max(int(np.append(edge, False).argmin()), round(0.8 * height))
    border = max(1, round(height / 12))
    return Box(left + 1 + border, row + 1 + border, right - border, bottom - border + 1)
