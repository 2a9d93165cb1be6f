"""Photos and maps stored as ordinary image files."""

import hashlib
import io
import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from corneafed.common.arrays import Pixels
from corneafed.common.errors import InputError
from corneafed.common.text import MEGABYTE, read_bytes

MAX_IMAGE_BYTES = 100 * MEGABYTE
MAX_PIXELS = 80_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, IndexError, struct.error)

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # see MAX_PIXELS


def open_image(path: Path, origin: str, *, shorter_side: int | None = None) -> Image.Image:
    """Return the whole image, upright and in RGB.

    Given `shorter_side`, a JPEG is decoded at the smallest scale that is at least that large.
    """
    with _opened(path, origin) as image:
        if shorter_side:
            image.draft(None, (shorter_side, shorter_side))
        ImageOps.exif_transpose(image, in_place=True)
        return _rgb(image)


def upright_size(path: Path, origin: str) -> tuple[int, int]:
    """Return the full width and height of the upright image, without decoding a JPEG."""
    with _opened(path, origin) as image:
        if image.format not in ("JPEG", "MPO"):
            return ImageOps.exif_transpose(image).size
        sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if sideways else image.size


@contextmanager
def _opened(path: Path, origin: str) -> Iterator[Image.Image]:
    data = read_bytes(path, limit=MAX_IMAGE_BYTES, origin=origin)
    where = f"{origin}: {path}"
    too_large = f"{where} has more than the limit of {MAX_PIXELS // 1_000_000} million pixels"
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise InputError(too_large)
        yield image
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except UnidentifiedImageError as error:
        cause = f"is not a readable image ({', '.join(_FORMATS)})" if data else "is empty"
        raise InputError(f"{where} {cause}") from error
    except _DAMAGE as error:
        raise InputError(f"{where} is a damaged image: {error}") from error


def square_pixels(image: Image.Image, size: int, crop: float | None = None) -> Pixels:
    """Resize an open image to `(size, size, channels)`, as `ImageInput.pixels` does."""
    width, height = image.size
    box: tuple[float, float, float, float] = (0, 0, width, height)
    if crop is not None:
        side = crop * min(width, height)
        box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
    return np.array(image.resize((size, size), Image.Resampling.BICUBIC, box=box))


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = 1 if image.mode == "F" and values.max() <= 1 else 65535
        image = Image.fromarray(np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:  # flatten onto white, as an image viewer does
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


@dataclass(frozen=True)
class ImageFile:
    """An `ImageInput` read from an ordinary image file."""

    path: Path
    origin: str

    def digest(self) -> str:
        data = read_bytes(self.path, limit=MAX_IMAGE_BYTES, origin=self.origin)
        return hashlib.sha256(data).hexdigest()

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        image = open_image(self.path, self.origin, shorter_side=math.ceil(size / (crop or 1)))
        return square_pixels(image, size, crop)
