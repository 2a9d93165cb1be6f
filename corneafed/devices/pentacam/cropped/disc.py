"""Finds the disc in a cropped map, and how much of the cornea it shows."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from corneafed.common.arrays import Floats, Pixels
from corneafed.devices.pentacam.map_reading import UnreadableError

SIZE = 208  # pixels across a located disc, at which printed numbers are 7 to 10 high
_OFFSETS = (np.arange(SIZE) + 0.5) / (SIZE / 2) - 1
RADII = np.hypot(_OFFSETS[:, None], _OFFSETS)  # of each pixel, as a share of the disc's
_SEARCHED = 224  # pixels; a larger image is reduced to find its disc
_COLOURED = 35  # the least gap between a pixel's strongest and weakest channel
_ZOOMED, _WHOLE = 9.0, 12.0  # mm
# Where the device prints the magnifier of a zoomed map, and the angle 60°: in radii from the centre.
_MAGNIFIER, _DEGREES = (-1.0, -1.0, -0.8, -0.76), (0.46, -1.0, 0.7, -0.9)


@dataclass(frozen=True)
class Disc:
    pixels: Pixels  # (SIZE, SIZE, 3): the square around the disc
    diameter: float  # mm of cornea


def locate_disc(image: Image.Image) -> Disc:
    small = image.resize((_SEARCHED, _SEARCHED), Image.Resampling.BOX)
    centre, radii = _ellipse(np.asarray(small))
    box = np.append(centre - radii, centre + radii) * np.tile(image.size, 2) / _SEARCHED
    # The rim may touch the image's edge, and `resize` refuses a box that crosses it.
    outer = np.append(np.floor(box[:2]), np.ceil(box[2:]))
    inner = tuple(box - np.tile(outer[:2], 2))
    pixels = np.asarray(image.crop(tuple(outer)).resize((SIZE, SIZE), box=inner))
    # Only the device's own corner marks can show that a map is not of the central 9 mm.
    whole = _has_print(pixels, _DEGREES) and not _has_print(pixels, _MAGNIFIER)
    return Disc(pixels, _WHOLE if whole else _ZOOMED)


def _ellipse(pixels: Pixels) -> tuple[Floats, Floats]:
    """The centre and radii, as x and y, of what differs from the image's background."""
    red, green, blue = pixels.transpose(2, 0, 1)
    strongest = np.maximum(np.maximum(red, green), blue)
    weakest = np.minimum(np.minimum(red, green), blue)
    coloured = strongest - weakest > _COLOURED
    if coloured.mean() < 0.2:
        raise UnreadableError("it is not a colour map")
    # Unmeasured parts of a disc are white, on a grey background.
    grey = np.median(np.concatenate([weakest[:8, :8], weakest[-8:, :8], weakest[-8:, -8:]]))
    inside = (coloured | (weakest > grey + 8)).astype(np.uint8)
    inside = cv2.morphologyEx(inside, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    outlines, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        raise UnreadableError("it is not a colour map")
    outline = cv2.convexHull(max(outlines, key=cv2.contourArea))
    left, top, width, height = cv2.boundingRect(outline)
    filled = cv2.contourArea(outline) / (np.pi / 4 * width * height)
    if not (0.9 < filled < 1.1 and min(width, height) > 0.5 * _SEARCHED):
        raise UnreadableError("it does not show one round map")
    radii = np.array([width, height]) / 2
    return np.array([left, top]) + radii, radii


def _has_print(pixels: Pixels, box: tuple[float, float, float, float]) -> bool:
    left, top, right, bottom = (round((side + 1) * SIZE / 2) for side in box)
    grey = pixels[top:bottom, left:right].min(axis=2)
    return bool((grey < np.median(grey) - 60).mean() > 0.03)
