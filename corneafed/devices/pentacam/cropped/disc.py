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
# Where the device prints the magnifier of a zoomed map, and the angle 60° or the eye. Each is left,
# top, right and bottom, in radii from the centre.
_MAGNIFIER = (-1.04, -1.02, -0.78, -0.74)  # clear of the ruler and the line under the title
_OTHER_MARKS = ((0.4, -1.1, 0.7, -0.88), (0.74, -1.2, 1.2, -0.74))


@dataclass(frozen=True)
class Disc:
    pixels: Pixels  # (SIZE, SIZE, 3): the square around the disc
    diameter: float  # mm of cornea


def locate_disc(image: Image.Image) -> Disc:
    small = np.asarray(image.resize((_SEARCHED, _SEARCHED), Image.Resampling.BOX))
    centre, radii = _ellipse(small)
    box = np.append(centre - radii, centre + radii) * np.tile(image.size, 2) / _SEARCHED
    # The rim may touch the image's edge, and `resize` refuses a box that crosses it.
    outer = np.append(np.floor(box[:2]), np.ceil(box[2:]))
    inner = tuple(box - np.tile(outer[:2], 2))
    pixels = np.asarray(image.crop(tuple(outer)).resize((SIZE, SIZE), box=inner))

    def has_print(where: tuple[float, ...]) -> bool:
        (left, top), (right, bottom) = (
            (centre + radii * np.reshape(where, (2, 2))).clip(0).astype(int)
        )
        grey = small[top:bottom, left:right].max(axis=2)
        return grey.size > 0 and (grey < np.median(grey) - 50).sum() >= 12

    # Only the device's own corner marks can show that a map is not of the central 9 mm.
    whole = any(map(has_print, _OTHER_MARKS)) and not has_print(_MAGNIFIER)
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
    luma = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    grey = np.median(np.concatenate([luma[:8, :8], luma[-8:, :8], luma[-8:, -8:]]))
    inside = (coloured | (luma > grey + 6)).astype(np.uint8)
    inside = cv2.morphologyEx(
        inside, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    )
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
