"""Finds a "4 Maps Refractive" screen on a page: inside its margins, and perhaps on its side."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from corneafed.common.arrays import Bools
from corneafed.devices.pentacam.layout import NotFound, Panel, locate, runs

_PAPER = 247  # paper is paler than this, and the screen's grey is not


@dataclass(frozen=True)
class Placement:
    """The part of a picture that is the screen, and the panels on it once it is upright."""

    panels: dict[str, Panel]
    box: tuple[int, int, int, int] | None = None
    turn: int = 0  # degrees anticlockwise

    def screen(self, picture: Image.Image) -> Image.Image:
        return picture.crop(self.box).rotate(self.turn, expand=True) if self.box else picture


def place(picture: Image.Image) -> Placement:
    """Raises `NotFound` if the picture shows no whole screen."""
    try:
        return Placement(locate(np.asarray(picture)))
    except NotFound:
        for box in _blocks(picture):
            for turn in (0, 90, 270):
                with suppress(NotFound):
                    screen = Placement({}, box, turn).screen(picture)
                    return Placement(locate(np.asarray(screen)), box, turn)
        raise


def shows_screen(picture: Image.Image) -> bool:
    with suppress(NotFound):
        return bool(place(picture))
    return False


def _blocks(picture: Image.Image) -> Iterator[tuple[int, int, int, int]]:
    """The largest block of print, which a letterhead is not. Then the whole picture."""
    printed = np.asarray(picture.convert("L")) < _PAPER
    top, bottom = _longest(printed)
    left, right = _longest(printed[top:bottom].T)
    yield from dict.fromkeys([(left, top, right, bottom), (0, 0, *picture.size)])


def _longest(printed: Bools) -> tuple[int, int]:
    """The longest run of rows that are well filled. All of them, if it could be either of two."""
    amounts = printed.sum(axis=1)
    spans = runs(amounts >= amounts.max() / 3, gap=len(amounts) // 200)
    longest = max((stop - start for start, stop in spans), default=0)
    rivals = [(start, stop) for start, stop in spans if stop - start > longest / 2]
    return rivals[0] if len(rivals) == 1 else (0, len(amounts))
