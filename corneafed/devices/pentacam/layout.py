"""Locates the maps and colour bars on a "4 Maps Refractive" screen of any size.

The colour bars give a first guess, since the device lays everything out in proportion to them.
Each map's rim must then be found close to that guess.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from corneafed.common.arrays import Bools, Floats, Pixels
from corneafed.cornea.topography import MAPS

MIN_DIAMETER = 80  # pixels

_COLOURED = 40  # the least gap between a pixel's strongest and weakest channel
_RADIUS = 0.378  # of the distance from one row of maps to the next
# In radii: a bar's width, how far a map's centre is below the top of its bar, how far the maps
# sit to the right of the middle between the bars, and what the two panels' borders take up.
_BAR, _BELOW, _RIGHT, _BORDERS = 0.4, 1.3, 0.11, 0.34
# A zoomed map has a magnifying-glass icon in this box, given in radii from the map's centre.
_MAGNIFIER = np.array([(-1, -1.03), (-0.83, -0.85)])
_ZOOMED, _WHOLE = 9.0, 12.0  # mm

_SLACK = np.linspace(-0.05, 0.05, 15)  # how far from the guess the rims are looked for, in radii
_ANGLES = np.linspace(0, 2 * np.pi, 72, endpoint=False) + 0.04  # between a rim's tick marks
_INK = 48  # a pixel this far from the panel's grey is fully drawn on
_RIM_SEEN = 0.7  # the share of each rim that must show


class NotFound(ValueError):
    """An expected part of the screen is missing. The message says which."""


@dataclass(frozen=True)
class Box:
    """A rectangle on the screen, in pixels."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class Panel:
    """The position of one map and of its colour bar."""

    disc: Box
    bar: Box
    diameter: float  # mm of cornea that the disc shows

    def central(self, diameter: float) -> tuple[float, float, float, float]:
        """The box (left, top, right, bottom) around the central `diameter` mm of the map."""
        disc, share = self.disc, (1 - diameter / self.diameter) / 2
        x, y = share * (disc.right - disc.left), share * (disc.bottom - disc.top)
        return disc.left + x, disc.top + y, disc.right - x, disc.bottom - y


def cut(screen: Image.Image, box: Box) -> Pixels:
    """The pixels in `box`, to the nearest whole one, and at least one."""
    left, top = round(box.left), round(box.top)
    right, bottom = max(round(box.right), left + 1), max(round(box.bottom), top + 1)
    return np.asarray(screen.crop((left, top, right, bottom)))


def locate(screen: Pixels) -> dict[str, Panel]:
    """The panel of each map on a `(height, width, 3)` screen. Raises `NotFound` if any is missing.

    The maps are in the order of `MAPS`: down the left column, then down the right.
    """
    red, green, blue = screen.transpose(2, 0, 1)
    strongest = np.maximum(np.maximum(red, green), blue)
    weakest = np.minimum(np.minimum(red, green), blue)
    columns, rows = _bars(strongest - weakest > _COLOURED)
    height = _RADIUS * (rows[1][0] - rows[0][0])
    if 2 * height < MIN_DIAMETER:
        raise NotFound(f"its maps are less than {MIN_DIAMETER} pixels across")
    (left, right), inner = np.mean(columns, axis=1), columns[0][1]
    grey = float(np.median(weakest[slice(*rows[0]), inner : inner + _length(columns[0])]))
    bars = [Box(x[0], y[0], x[1], y[1]) for x in columns for y in rows]
    fits = []
    # A screen that was stretched has oval maps, and bars that were stretched with them.
    for width in (height, (_length(columns[0]) + _length(columns[1])) / 2 / _BAR):
        middle, aside = (left + right) / 2 + _RIGHT * width, (right - left - _BORDERS * width) / 4
        guess = [
            [(middle + side * aside, top + _BELOW * height), (width, height)]
            for side in (-1, 1)
            for top, _ in rows
        ]
        fits.append(_rims(weakest, grey, np.array(guess)))
    rims, visible = max(fits, key=lambda fit: fit[1])
    if visible < _RIM_SEEN or rims.sum(axis=1)[:, 1].max() > len(screen):
        raise NotFound("its four maps are not where its colour bars put them")
    return {
        name: Panel(
            Box(*(centre - radii), *(centre + radii)), bar, _diameter(weakest, grey, centre, radii)
        )
        for name, (centre, radii), bar in zip(MAPS, rims, bars, strict=True)
    }


def _diameter(weakest: Pixels, grey: float, centre: Floats, radii: Floats) -> float:
    (left, top), (right, bottom) = (centre + radii * _MAGNIFIER).round().astype(int)
    drawn = grey - weakest[top:bottom, left:right].mean() > _INK / 8
    return _ZOOMED if drawn else _WHOLE


Span = tuple[int, int]


def _bars(coloured: Bools) -> tuple[tuple[Span, Span], list[Span]]:
    """The columns of the left and right bars, and the rows of the upper and lower ones."""
    amounts = coloured[::4].sum(axis=0)
    spans = runs(amounts > 0.2 * amounts.max(), gap=coloured.shape[1] // 200)
    for left, *maps, right in zip(spans, spans[1:], spans[2:], spans[3:], strict=False):
        widths = _length(left), _length(right)
        if max(widths) < 1.25 * min(widths) and min(map(_length, maps)) > 2 * max(widths):
            strips = np.hstack([coloured[:, slice(*left)], coloured[:, slice(*right)]])
            rows = runs(strips.mean(axis=1) > 0.25, gap=coloured.shape[0] // 60)
            rows = [each for each in rows if _length(each) > 3 * max(widths)]
            if len(rows) == 2:
                return (left, right), rows
    raise NotFound("it does not have four maps between colour bars")


def runs(mask: Bools, *, gap: int) -> list[Span]:
    """The runs of true values, joined across breaks of up to `gap`. Drops runs of up to `gap`."""
    places = np.flatnonzero(mask)
    parts = np.split(places, np.flatnonzero(np.diff(places) > gap + 1) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in parts if len(run) > gap]


def _length(span: Span) -> int:
    return span[1] - span[0]


def _rims(weakest: Pixels, grey: float, guess: Floats) -> tuple[Floats, float]:
    """Fits four ellipses to the maps' rims, so that each has ink on it and none just outside.

    `guess` is `(4, 2, 2)`: a centre and radii for each map, as x and y. Returns the fitted
    ellipses, and the visible share of the faintest rim.
    """
    step = max(0.007, 0.7 / guess[0, 1].min())  # in radii: about the width of the rim's line

    def ink(ellipses: Floats, steps_out: float) -> Floats:
        centre, radii = ellipses[..., 0, :, None], ellipses[..., 1, :, None]
        points = centre + (1 + step * steps_out) * radii * [np.cos(_ANGLES), np.sin(_ANGLES)]
        x = points[..., 0, :].astype(int).clip(0, weakest.shape[1] - 1)
        y = points[..., 1, :].astype(int).clip(0, weakest.shape[0] - 1)
        return np.minimum(np.abs(weakest[y, x] - grey) / _INK, 1)

    best = guess
    moves = np.stack(np.meshgrid(_SLACK, _SLACK), axis=-1).reshape(-1, 1, 2)
    for axis in (0, 1, 0, 1):
        tried = np.repeat(best[None], len(moves), axis=0)
        tried[..., axis] = guess[..., axis] + moves * guess[0, 1, axis]
        best = tried[(ink(tried, -0.5) - ink(tried, 1.5)).sum(axis=(1, 2)).argmax()]
    on = np.max([ink(best, steps) for steps in (-2, -1, 0, 1)], axis=0)
    outside = np.minimum(ink(best, 2.5), ink(best, 3.5))
    return best, (on - outside > 0.25).mean(axis=1).min()
