"""A whole "4 Maps Refractive" screen as pictures. Only what is inside a map's rim is kept."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.errors import InputError
from corneafed.cornea.drawing import STANDARD, draw, framed
from corneafed.data.cases import ImageInput
from corneafed.data.exports.files import ExportFiles
from corneafed.data.exports.images import ImageFile, open_image, square_pixels
from corneafed.devices.pentacam import colour_bar
from corneafed.devices.pentacam.layout import NotFound, Panel, locate
from corneafed.devices.pentacam.settings import PentacamSettings
from corneafed.features.batching import cached_per_batch

_REVISION = 1  # raise it when the pixels change, so that cached features go unused
_MARGIN = 0.1  # of a disc: shrinking it reads a little beyond its box


@dataclass(frozen=True, eq=False)
class Screen:
    """Nothing is read until it is needed."""

    path: Path
    origin: str

    def map(self, name: str, scale: Sequence[float] = ()) -> ImageInput:
        """Given the numbers on its colour bar, the map is drawn again on the standard scale."""
        return _ScreenMap(self, name, tuple(scale))

    @cached_property
    def digest(self) -> str:
        return ImageFile(self.path, self.origin).digest()

    @cached_property
    def panels(self) -> dict[str, Panel]:
        try:
            return locate(np.asarray(_image(self)))
        except NotFound as error:
            raise self.fault(f'is not a whole "4 Maps Refractive" screen: {error}') from error

    @cached_per_batch
    def cut_outs(self) -> dict[str, tuple[Image.Image, tuple[float, float, float, float]]]:
        """Each map's part of the screen, which is all that need be held, and its disc in that."""
        image, found = _image(self), {}
        for name, panel in self.panels.items():
            disc = np.reshape(panel.central(STANDARD.diameter), (2, 2))
            around = disc + np.outer([-_MARGIN, _MARGIN], disc[1] - disc[0])
            corners = around.clip(0, image.size).round()
            found[name] = image.crop(tuple(corners.ravel())), tuple((disc - corners[0]).ravel())
        return found

    @cached_per_batch
    def values(self, name: str, scale: tuple[float, ...]) -> Floats:
        try:
            return colour_bar.values(_image(self), self.panels[name], scale)
        except NotFound as error:
            raise self.fault(f"has a {name} map that cannot be read: {error}") from error

    def numerals(self, name: str) -> Floats:
        return colour_bar.numerals(_image(self), self.panels[name].bar)

    def fault(self, cause: str) -> InputError:
        return InputError(f"{self.origin}: {self.path} {cause}")


class Screens:
    """One export's screens, and the scales that its site says they have.

    Staff change scales between exams, and a relative one moves with the eye. So a stated bar must
    be numbered like one that the site vouches for, or a map would be drawn with the wrong values.
    """

    def __init__(self, settings: PentacamSettings, files: ExportFiles) -> None:
        self._scales = {str(name): numbers for name, numbers in settings.scales.items()}
        self._examples: list[dict[str, Floats]] = []
        for path in settings.examples(files):
            example = Screen(path, "`scales_from`")
            self._examples.append({each: example.numerals(each) for each in self._scales})

    def maps(self, path: Path, origin: str, names: Iterable[str]) -> dict[str, ImageInput]:
        screen = Screen(path, origin)
        maps = {name: screen.map(name, self._scales.get(name, ())) for name in names}
        for name in filter(self._scales.__contains__, maps):
            numerals = screen.numerals(name)
            if not any(colour_bar.numbered_alike(numerals, e[name]) for e in self._examples):
                raise screen.fault(
                    f"has a {name} colour bar that is not numbered like that of `scales_from`. "
                    "If only its size or layout differs, add it to `scales_from`"
                )
        return maps


@lru_cache(maxsize=1)
def _image(screen: Screen) -> Image.Image:
    return open_image(screen.path, screen.origin)


@dataclass(frozen=True)
class _ScreenMap:
    screen: Screen
    name: str
    scale: tuple[float, ...]

    def digest(self) -> str:
        recipe = f"{self.screen.digest} {self.name} {self.scale} {_REVISION}"
        return hashlib.sha256(recipe.encode()).hexdigest()

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        return square_pixels(self._picture(round(size / (crop or 1))), size, crop)

    def _picture(self, size: int) -> Image.Image:
        if self.scale:
            return draw(self.name, self.screen.values(self.name, self.scale), size=size)
        return framed(*self.screen.cut_outs()[self.name], size)
