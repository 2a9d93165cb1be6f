"""A whole "4 Maps Refractive" screen as four pictures. Only what is inside a map's rim is kept."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from core.arrays import Pixels
from core.errors import InputError
from core.federation.cases import Picture
from tasks.cornea.drawing import STANDARD, framed
from tasks.exports.images import ImageFile, open_image, square_pixels
from tasks.pentacam.layout import ORDER, NotFound, Panel, locate

_REVISION = 1  # raise it when the pixels change, so that cached features go unused


@dataclass(frozen=True, eq=False)
class Screen:
    path: Path
    origin: str

    def maps(self) -> dict[str, Picture]:
        """Nothing is read until a picture is used."""
        return {name: _ScreenMap(self, name) for name in ORDER}

    @cached_property
    def digest(self) -> str:
        return ImageFile(self.path, self.origin).digest()

    @cached_property
    def panels(self) -> dict[str, Panel]:
        try:
            return locate(np.asarray(_image(self)))
        except NotFound as error:
            raise InputError(
                f'{self.origin}: {self.path} is not a whole "4 Maps Refractive" screen: {error}'
            ) from error


@lru_cache(maxsize=1)
def _image(screen: Screen) -> Image.Image:
    return open_image(screen.path, screen.origin)


@dataclass(frozen=True)
class _ScreenMap:
    screen: Screen
    name: str

    def digest(self) -> str:
        return hashlib.sha256(f"{self.screen.digest} {self.name} {_REVISION}".encode()).hexdigest()

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        box = self.screen.panels[self.name].central(STANDARD.diameter)
        return square_pixels(
            framed(_image(self.screen), box, round(size / (crop or 1))), size, crop
        )
