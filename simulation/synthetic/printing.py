"""Prints a map as a tomographer does: stepped colours, a marked rim, and numbers on top."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from corneafed.common.arrays import Floats
from corneafed.cornea.topography import CENTRE, RADIUS, STEP, X, Y
from corneafed.data.cases import Eye
from corneafed.simulation.synthetic.lettering import BLACK, WHITE, Font, contrasting
from corneafed.simulation.synthetic.styles import LABELS, STEPS, STYLES, PrintStyle

__all__ = ["STYLES", "PrintStyle", "print_map"]

GREY = (240, 240, 240)
FORMATS = {"sagittal": ".1f", "thickness": ".0f"}  # elevations have a sign: see `number`

Point = tuple[float, float]

# The rings of numbers on a 9 mm map: radius in mm, how many, and the first one's angle in degrees.
_SPARSE = ((0, 1, 0), (1.5, 6, 90), (3, 10, 90))
_DENSE = ((0, 1, 0), (1.1, 4, 45), (2.1, 6, 90), (3.1, 14, 90))
_COLUMN = (1, 2, 3)  # mm from the thinnest point
_PUPIL = 1.45  # mm, its radius
_SUPERSAMPLING = 3


def print_map(
    name: str, values: Floats, style: PrintStyle, size: int = 224, *, eye: Eye = "OD"
) -> Image.Image:
    """The map `name`, a `(141, 141)` grid, as a square cropped from the device's screen."""
    image = Image.new("RGB", (size, size), GREY)
    # People crop by eye, so how much is left around the disc differs from map to map.
    share, digits = (0.88, 8) if name in FORMATS else (0.95, 9)
    centre, radius, height = (size / 2, size / 2), share * size / 2, digits * size / 224
    paint_map(image, centre, radius, name, values, style, height=height)
    corner = 0.43 * size
    mark_rim(image, centre, radius, style, eye, corner=corner, degrees=name in FORMATS)
    return image


def paint_map(
    image: Image.Image,
    centre: Point,
    radius: float,
    name: str,
    values: Floats,
    style: PrintStyle,
    *,
    height: float,
) -> None:
    """Paints a map's disc and its numbers, whose digits are `height` pixels high."""
    per_mm = 2 * radius / style.diameter
    left, top = (int(each - radius) for each in centre)
    side = int(2 * radius) + 2
    x, y = (
        CENTRE + 0.5 + (a - b) / per_mm / STEP for a, b in zip((left, top), centre, strict=True)
    )
    box = x, y, x + side / per_mm / STEP, y + side / per_mm / STEP
    labels = style.labels(name, values)
    order = np.argsort(labels)
    steps = np.interp(values, labels[order], np.linspace(0, STEPS - 1, LABELS)[order])
    grid = Image.fromarray(steps.astype(np.float32))
    zoomed = np.asarray(grid.resize((side, side), Image.Resampling.BILINEAR, box))
    disc = Image.fromarray(np.where(np.isnan(zoomed), STEPS, zoomed + 0.5).astype(np.uint8))
    disc.putpalette(style.colours(name).tobytes() + bytes(WHITE))
    across, down = (np.arange(side) + 0.5 + a - b for a, b in zip((left, top), centre, strict=True))
    inside = across**2 + down[:, None] ** 2 <= radius**2
    image.paste(disc.convert("RGB"), (left, top), Image.fromarray(inside))
    if style.numbers == "none" or height < 4:
        return
    _dashed_circle(image, centre, _PUPIL * per_mm)
    if name == "thickness" and style.numbers == "column":
        _print_column(image, centre, per_mm, values, style.font, height)
        return
    for row, column in number_places(name, style):
        if np.isfinite(values[row, column]):
            at = centre[0] + X[row, column] * per_mm, centre[1] - Y[row, column] * per_mm
            ink = contrasting(tuple(style.colours(name)[round(steps[row, column])].tolist()))
            style.font.write(image, at, number(name, values[row, column]), height, ink)


def number(name: str, value: float) -> str:
    """A value of the map `name`, as printed."""
    if name in FORMATS:
        return format(value, FORMATS[name])
    return f"{round(value):+d}" if round(value) else "0"


@lru_cache(maxsize=64)
def number_places(name: str, style: PrintStyle) -> list[tuple[int, int]]:
    """The row and column on the grid of each number in the rings."""
    stretch = style.diameter / 9 / STEP
    return [
        (CENTRE - round(mm * stretch * np.sin(angle)), CENTRE + round(mm * stretch * np.cos(angle)))
        for mm, count, first in (_SPARSE if name in FORMATS else _DENSE)
        for angle in np.radians(first + np.arange(count) * 360 / count)
    ]


def thinnest_point(thickness: Floats) -> Point:
    """The x and y of the thinnest point in the central 8 mm, in mm."""
    at = np.nanargmin(np.where(RADIUS <= 4, thickness, np.nan))
    return float(X.flat[at]), float(Y.flat[at])


def _print_column(
    image: Image.Image, centre: Point, per_mm: float, values: Floats, font: Font, height: float
) -> None:
    x, y = thinnest_point(values)
    distance = np.hypot(X - x, Y - y)
    across, down = centre[0] + x * per_mm, centre[1] - y * per_mm
    pen = ImageDraw.Draw(image)
    for mm in _COLUMN:
        pen.circle((across, down), mm * per_mm, outline=(40, 40, 40))
    for mm in (0, *_COLUMN):
        text = number("thickness", np.nanmean(values[np.abs(distance - mm) < STEP / 2]))
        middle, half = down + mm * per_mm, font.mask(text, round(height)).width / 2 + 1
        box = across - half, middle - 0.75 * height, across + half, middle + 0.75 * height
        pen.rectangle(box, WHITE)
        font.write(image, (across, middle), text, height)


def _dashed_circle(image: Image.Image, centre: Point, radius: float) -> None:
    pen, angles = ImageDraw.Draw(image), np.linspace(0, 2 * np.pi, 49)
    points = (centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])).tolist()
    for dash in range(len(points) - 1):
        pen.line([*points[dash], *points[dash + 1]], (200, 200, 200) if dash % 2 else (60, 60, 60))


def mark_rim(
    image: Image.Image,
    centre: Point,
    radius: float,
    style: PrintStyle,
    eye: Eye,
    *,
    corner: float,
    degrees: bool = True,
) -> None:
    """Draws what surrounds a map. Its corner marks are `corner` pixels across from the centre."""
    mask = _rim(radius, style.font, style.diameter, eye, corner, degrees)
    image.paste(BLACK, (round(centre[0] - mask.width / 2), round(centre[1] - mask.width / 2)), mask)


@lru_cache(maxsize=64)
def _rim(
    radius: float, font: Font, diameter: int, eye: Eye, corner: float, degrees: bool
) -> Image.Image:
    """The ink of the rim, its degree marks, the eye, the sides and the magnifier."""
    zoom = _SUPERSAMPLING
    middle, radius, corner = zoom * round(1.25 * radius), zoom * radius, zoom * corner
    ink = Image.new("RGB", (2 * middle, 2 * middle))
    pen, small = ImageDraw.Draw(ink), 0.062 * radius
    pen.circle((middle, middle), radius + zoom / 2, outline=(130, 130, 130), width=zoom)
    for degree in range(0, 360, 15 if degrees else 30):
        way = np.array([np.cos(np.radians(degree)), -np.sin(np.radians(degree))])
        pen.line([*(middle + 0.98 * radius * way), *(middle + 1.02 * radius * way)], WHITE, zoom)
        if degrees and degree % 30 == 0:
            label = font.mask(f"{degree}°", max(round(small), 1))
            label = label.rotate(degree % 180 - 90 if degree else -90, expand=True)
            x, y = middle + 1.075 * radius * way - np.array(label.size) / 2
            ink.paste((200, 200, 200), (round(x), round(y)), label)
    Font(font.face, 0.85).write(
        ink, (middle + corner, middle - 0.97 * radius), eye, 0.11 * radius, WHITE
    )
    for side, letter in zip((-1, 1), "TN" if eye == "OD" else "NT", strict=True):
        at = middle + side * 1.05 * corner, middle + 1.05 * corner + 0.02 * radius
        font.write(ink, at, letter, 1.2 * small, WHITE)
    if diameter == 9:
        x, y, lens = middle - 1.04 * corner, middle - 0.98 * radius, 0.05 * radius
        pen.circle((x, y), lens, outline=WHITE, width=zoom + 1)
        pen.line((x + 0.7 * lens, y + 0.7 * lens, x + 1.6 * lens, y + 1.6 * lens), WHITE, zoom + 2)
        font.write(ink, (x, y + 2.3 * lens), "9mm", small, WHITE)
    return ink.convert("L").reduce(zoom)
