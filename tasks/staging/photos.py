"""Photographs, and the eye boxes and crops in them.

Every box is (x0, y0, x1, y1) in the pixels of the upright photo as an examiner sees the patient.
A mirrored photo is flipped back as it is opened, so only its reader and `predict` know of it.
"""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from PIL import Image, ImageOps

from corneafed.common.arrays import Floats, Pixels
from corneafed.data.cases import Case, ImageInput
from corneafed.data.exports.images import ImageFile, open_image, square_pixels, upright_size

IMAGE, BOXES = "image", "boxes"  # as read
EYE_CROP, WHOLE_PHOTO = "eye_crop", "whole_photo"  # once the eye has been found

Box = tuple[float, float, float, float]

_MARGIN = 1.2
_CROP_SHAPE = 3 / 2


@dataclass(frozen=True)
class Photo:
    """A photograph of a face or an eye, read on demand."""

    file: ImageFile
    mirrored: bool = False
    cropped: bool = False  # to one eye, by the site

    @cached_property
    def size(self) -> tuple[int, int]:
        return upright_size(self.file.path, self.file.origin)

    def open(self, scale: float) -> Image.Image:
        """Decodes the photo, unmirrored, at no less than `scale` times its full size."""
        side = math.ceil(min(self.size) * scale)
        image = open_image(self.file.path, self.file.origin, shorter_side=side)
        return ImageOps.mirror(image) if self.mirrored else image

    def as_stored(self, box: Box) -> Box:
        """Converts a box to the file's own coordinates, or back: mirroring is its own inverse."""
        x0, y0, x1, y1 = box
        return (self.size[0] - x1, y0, self.size[0] - x0, y1) if self.mirrored else box

    def digest(self) -> str:
        return _digest(self.file, self.mirrored)

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        return square_pixels(self.open(size / (crop or 1) / min(self.size)), size, crop)


@dataclass(frozen=True)
class BoxedPhoto:
    """A photo with the eye boxes that a site drew on it."""

    photo: Photo
    boxes: tuple[Box, ...]

    def digest(self) -> str:
        return _digest(self.photo, self.boxes)

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        return self.photo.pixels(size, crop)


@dataclass(frozen=True)
class EyeCrop:
    """An eye with its lids. The aspect ratio is fixed, so a narrow eye is not stretched open."""

    photo: Photo
    box: Box

    def digest(self) -> str:
        return _digest(self.photo, self.box)

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        x0, y0, x1, y1 = self.box
        width = _MARGIN * max(x1 - x0, y1 - y0)
        image = self.photo.open(size / (crop or 1) / width)
        half = np.array([width, width / _CROP_SHAPE]) / 2
        middle = np.array([x0 + x1, y0 + y1]) / 2
        region = np.append(middle - half, middle + half) * image.width / self.photo.size[0]
        return square_pixels(image.crop(tuple(region)), size, crop)


def photo_of(case: Case) -> Photo:
    return cast(Photo, case.images[IMAGE])


def boxed_photo_of(case: Case) -> BoxedPhoto | None:
    return cast(BoxedPhoto | None, case.images.get(BOXES))


def overlap(one: Box | Floats, other: Box | Floats) -> float:
    """Intersection over union."""
    boxes = np.array([one, other], dtype=float)
    shared = (boxes[:, 2:].min(axis=0) - boxes[:, :2].max(axis=0)).clip(0).prod()
    return float(shared / ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum() - shared))


def _digest(image: ImageInput, setting: object) -> str:
    return hashlib.sha256(f"{image.digest()} {setting}".encode()).hexdigest()
