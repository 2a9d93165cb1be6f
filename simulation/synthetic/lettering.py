"""Fonts that every install has, drawn at a given height of digit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
BLACK, WHITE = (0, 0, 0), (255, 255, 255)

_LINE, _BASELINE = 72, 50  # pixels, of the large characters that all sizes are reduced from
_LEGIBLE = 4  # pixels


def pillow_sans(character: str) -> Image.Image:
    font = ImageFont.load_default(40)
    mask = Image.new("L", (round(font.getlength(character)), _LINE))
    ImageDraw.Draw(mask).text((0, _BASELINE), character, 255, font, anchor="ls")
    return mask


def opencv_sans(character: str) -> Image.Image:
    return _opencv(character, face=0)


def opencv_bold(character: str) -> Image.Image:
    return _opencv(character, face=2)


def _opencv(character: str, *, face: int) -> Image.Image:
    import cv2

    # OpenCV 4 draws strokes of any thickness. In OpenCV 5 a thickness above 1 means bold.
    thickness = 3 + face // 2 if cv2.__version__.startswith("4.") else 1
    (width, _), _ = cv2.getTextSize(character, face, 1.3, thickness)
    mask = np.zeros((_LINE, max(width, 10)), np.uint8)
    cv2.putText(mask, character, (0, _BASELINE), face, 1.3, (255,), thickness, cv2.LINE_AA)
    return Image.fromarray(mask)


@dataclass(frozen=True)
class Font:
    """A typeface, condensed as a device's is."""

    # Draws one ASCII character in white on black, with half a digit's height free above and below.
    face: Callable[[str], Image.Image] = pillow_sans
    width: float = 0.66  # from one digit to the next, as a share of their height

    def mask(self, text: str, height: int) -> Image.Image:
        """The ink of `text`, with digits `height` pixels high and centred from top to bottom."""
        return _mask(self, text, height)

    def write(
        self,
        image: Image.Image,
        at: tuple[float, float],
        text: str,
        height: float,
        colour: Colour = BLACK,
        *,
        align: float = 0.5,
    ) -> None:
        """Prints `text` at `at`, unless it would be too small to read.

        `align` is 0 to start there, 0.5 to be centred there and 1 to end there.
        """
        if text and height >= _LEGIBLE:
            mask = self.mask(text, round(height))
            corner = round(at[0] - align * mask.width), round(at[1] - mask.height / 2)
            image.paste(colour, corner, mask)


def contrasting(ground: Colour) -> Colour:
    """Black or white, whichever shows better on `ground`."""
    red, green, blue = ground
    return BLACK if 0.3 * red + 0.59 * green + 0.11 * blue > 95 else WHITE


@lru_cache(maxsize=8192)
def _mask(font: Font, text: str, height: int) -> Image.Image:
    line = Image.fromarray(np.hstack([np.asarray(_glyph(font.face, each)) for each in text]))
    top, bottom, advance = _digit(font.face)
    margin = round(0.35 * height)
    beyond = margin * (bottom - top) / height
    size = max(round(line.width / advance * font.width * height), 1), height + 2 * margin
    box = 0, top - beyond, line.width, bottom + beyond
    # Reducing leaves thin strokes pale, where a device prints them in full ink.
    return line.resize(size, Image.Resampling.HAMMING, box).point(_INKED)


_INKED = [min(round(1.35 * level), 255) for level in range(256)]


@cache
def _digit(face: Callable[[str], Image.Image]) -> tuple[int, int, int]:
    """The top and bottom rows of a digit, and the distance to the next one."""
    zero = face("0")
    rows = np.flatnonzero(np.asarray(zero).max(axis=1) > 127)
    return int(rows[0]), int(rows[-1]) + 1, zero.width


@cache
def _glyph(face: Callable[[str], Image.Image], character: str) -> Image.Image:
    """One character. Built-in fonts may stop at ASCII, so units' signs are made from letters."""
    if character.isascii():
        return face(character)
    top, bottom, _ = _digit(face)
    letter = face({"µ": "u", "°": "o", "³": "3"}[character])
    left, upper, right, lower = letter.getbbox() or (0, 0, 1, 1)
    height = bottom - top
    if character == "µ":
        letter.paste(255, (left, upper, left + max(height // 8, 1), bottom + height // 3))
        return letter
    small = letter.crop((left, upper, right, lower)).resize((height * 2 // 5, height // 2))
    raised = Image.new("L", (height * 3 // 5, letter.height))
    raised.paste(small, (height // 10, top))
    return raised
