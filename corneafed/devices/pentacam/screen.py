"""Cuts the maps out of a "4 Maps Refractive" screen. Only what is inside a map's rim is kept."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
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
from corneafed.devices.pentacam.layout import NotFound, Panel
from corneafed.devices.pentacam.map_reading import Reading
from corneafed.devices.pentacam.placement import Placement, place, shows_screen
from corneafed.devices.pentacam.settings import PentacamSettings
from corneafed.features.batching import cached_per_batch

_REVISION = 1  # increment when the pixels change, to invalidate cached features
_MARGIN = 0.1  # as a share of the disc, because resampling reads a little beyond its box


@dataclass(frozen=True, eq=False)
class Screen:
    """A file that shows a whole screen, read on demand."""

    path: Path
    origin: str

    def map(self, name: str, scale: Sequence[float] = ()) -> ImageInput:
        """The map `name`, redrawn on the standard scale if `scale` gives its bar's numbers."""
        return ScreenMap(self, name, tuple(scale))

    @property
    def file(self) -> ImageFile:
        return ImageFile(self.path, self.origin, shows_screen)

    @cached_property
    def digest(self) -> str:
        return self.file.digest()

    @property
    def panels(self) -> dict[str, Panel]:
        return self.placement.panels

    @cached_property
    def placement(self) -> Placement:
        try:
            return place(_picture(self))
        except NotFound as error:
            raise self.fault(f'is not a whole "4 Maps Refractive" screen: {error}') from error

    @cached_per_batch
    def cut_outs(self) -> dict[str, tuple[Image.Image, tuple[float, float, float, float]]]:
        """A crop around each map, and the disc's box in it, so the screen need not be kept."""
        image, crops = _image(self), {}
        for name, panel in self.panels.items():
            disc = np.reshape(panel.central(STANDARD.diameter), (2, 2))
            around = disc + np.outer([-_MARGIN, _MARGIN], disc[1] - disc[0])
            corners = around.clip(0, image.size).round()
            crops[name] = image.crop(tuple(corners.ravel())), tuple((disc - corners[0]).ravel())
        return crops

    @cached_per_batch
    def values(self, name: str, scale: tuple[float, ...]) -> Floats:
        """The map's `(141, 141)` values, given the numbers on its colour bar."""
        try:
            return colour_bar.values(_image(self), self.panels[name], scale)
        except NotFound as error:
            raise self.fault(f"has a {name} map that cannot be read: {error}") from error

    def read(self, scales: Mapping[str, Sequence[float]]) -> Reading:
        """Its values and printed indices. `scales` has any bars' numbers that the site states."""
        from corneafed.devices.pentacam.screen_reading import read_screen

        return read_screen(_image(self), self.panels, scales)

    def through_bar(
        self, name: str, scale: Sequence[float], disc: Pixels, diameter: float
    ) -> Floats:
        """The values of a cropped map that has the colours of this screen's bar for `name`."""
        return colour_bar.values_through_bar(disc, diameter, _image(self), self.panels[name], scale)

    def numerals(self, name: str) -> Floats:
        return colour_bar.numerals(_image(self), self.panels[name].bar)

    def fault(self, cause: str) -> InputError:
        return InputError(f"{self.origin}: {self.path} {cause}")


class Screens:
    """Opens an export's screens, and checks them against the colour scales that the site states.

    Staff change scales between exams, and a relative scale moves with the eye. So a bar with a
    stated scale must be numbered like one in `scales_from`, or its map would be redrawn with the
    wrong values.
    """

    def __init__(self, settings: PentacamSettings, files: ExportFiles) -> None:
        self._scales = {str(name): numbers for name, numbers in settings.scales.items()}
        self._examples: list[dict[str, Floats]] = []
        for path in settings.examples(files):
            example = Screen(path, "`scales_from`")
            self._examples.append({each: example.numerals(each) for each in self._scales})

    def maps(self, path: Path, origin: str, names: Iterable[str]) -> dict[str, ImageInput]:
        """The named maps of one screen. Raises `InputError` if a bar matches no example."""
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


@lru_cache(maxsize=4)  # a few cores may each be reading one
def _picture(screen: Screen) -> Image.Image:
    return open_image(screen.path, screen.origin, wanted=shows_screen)


def _image(screen: Screen) -> Image.Image:
    return screen.placement.screen(_picture(screen))


@dataclass(frozen=True)
class ScreenMap:
    """One map of a screen, as it was exported or, given its `scale`, redrawn."""

    screen: Screen
    name: str
    scale: tuple[float, ...]

    def digest(self) -> str:
        recipe = f"{self.screen.digest} {self.name} {self.scale} {_REVISION}"
        return hashlib.sha256(recipe.encode()).hexdigest()

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        return square_pixels(self._render(round(size / (crop or 1))), size, crop)

    def _render(self, size: int) -> Image.Image:
        if self.scale:
            return draw(self.name, self.screen.values(self.name, self.scale), size=size)
        return framed(*self.screen.cut_outs()[self.name], size)
