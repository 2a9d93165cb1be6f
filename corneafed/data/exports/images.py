"""Photos, maps and printouts, whether in an image file, a PDF or DICOM."""

import hashlib
import io
import math
import re
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from corneafed.common.arrays import Pixels
from corneafed.common.errors import InputError
from corneafed.common.text import read_bytes
from corneafed.data.exports.colour import is_deep, profile_transform, restore_low_bits, srgb
from corneafed.data.exports.files import split_page
from corneafed.data.exports.picture_limits import (
    MAX_IMAGE_BYTES,
    NAME_THE_PAGE,
    TOO_MANY_PIXELS,
    PictureError,
    check_pixels,
    page_indices,
)

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, IndexError, struct.error)
_FIRST_TAG = re.compile(rb"[\x02\x08]\x00[\x00-\x16]\x00")  # of DICOM without its preamble
_REVISION = 1  # increment when a conversion changes, to invalidate cached features

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # see MAX_PIXELS

Wanted = Callable[[Image.Image], bool]
"""Tells the picture that is looked for from the others in its file."""


def open_image(
    path: Path, origin: str, *, shorter_side: int | None = None, wanted: Wanted | None = None
) -> Image.Image:
    """Return the whole image, upright and in sRGB.

    Given `shorter_side`, a JPEG is decoded at the smallest scale that is at least that large.
    A PDF or DICOM file must hold one picture, or one that is `wanted`, unless `path` names a page.
    """
    with _opened(path, origin, wanted) as (image, data):
        if shorter_side:
            image.draft(None, (shorter_side, shorter_side))
        restore_low_bits(image, data)
        ImageOps.exif_transpose(image, in_place=True)
        return srgb(image)


def upright_size(path: Path, origin: str) -> tuple[int, int]:
    """Return the full width and height of the upright image, without decoding a JPEG or HEIC."""
    with _opened(path, origin) as (image, _):
        if image.format not in ("JPEG", "MPO", "HEIF"):
            return ImageOps.exif_transpose(image).size
        sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if sideways else image.size


def is_dicom(data: bytes) -> bool:
    """Whether a file that starts so is DICOM, with its preamble or without."""
    return data[128:132] == b"DICM" or bool(_FIRST_TAG.match(data))


def _is_pdf(data: bytes) -> bool:
    return data[:16].lstrip(b"\xef\xbb\xbf\r\n ").startswith(b"%PDF-")


@contextmanager
def _opened(
    path: Path, origin: str, wanted: Wanted | None = None
) -> Iterator[tuple[Image.Image, bytes]]:
    file, page = split_page(path)
    data = read_bytes(file, limit=MAX_IMAGE_BYTES, origin=origin)
    where = f"{origin}: {file}"
    try:
        if is_dicom(data) or _is_pdf(data):
            yield _picture_in(data, page, wanted), data
        else:
            yield _image_file(data, page), data
    except PictureError as error:
        raise InputError(f"{where} {error}") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{where} {TOO_MANY_PIXELS}") from error
    except UnidentifiedImageError as error:
        known = ", ".join([*_FORMATS, "HEIC", "PDF", "DICOM"])
        cause = f"is not a readable image ({known})" if data else "is empty"
        raise InputError(f"{where} {cause}") from error
    except (*_DAMAGE, RuntimeError) as error:
        raise InputError(f"{where} is a damaged image: {error}") from error


def _image_file(data: bytes, page: int | None = None) -> Image.Image:
    formats: tuple[str, ...] = _FORMATS
    if data[4:8] == b"ftyp":
        import pi_heif

        pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
        formats = ("HEIF",)
    image = Image.open(io.BytesIO(data), formats=formats)
    if page is not None:
        image.seek(*page_indices(getattr(image, "n_frames", 1), page))
    check_pixels(image.width * image.height)
    return image


def _picture_in(data: bytes, page: int | None, wanted: Wanted | None) -> Image.Image:
    """The one picture that a PDF or DICOM file is for."""
    pictures = _pictures_in(data, page)
    if wanted:
        # A page that draws a screen has each of its maps as a picture, or none.
        pictures = (
            [each for each in pictures if wanted(srgb(each))]
            or [each for each in _pictures_in(data, page, whole_pages=True) if wanted(srgb(each))]
            or pictures[:1]  # whoever wanted it says what is wrong with it
        )
    if not pictures:
        raise PictureError("is blank")
    if len(pictures) > 1:
        remedy = "save the right one as a file" + ("" if page else f", or {NAME_THE_PAGE}")
        raise PictureError(f"holds {len(pictures)} pictures that could each be meant; {remedy}")
    return pictures[0]


def _pictures_in(data: bytes, page: int | None, *, whole_pages: bool = False) -> list[Image.Image]:
    if is_dicom(data):
        from corneafed.data.exports.dicom import dicom_content

        if isinstance(content := dicom_content(data, page), list):
            return content
        data = content
    from corneafed.data.exports.pdf import pdf_pictures

    return pdf_pictures(data, page, whole_pages=whole_pages)


def _is_converted(data: bytes) -> bool:
    """Whether the file's pixels depend on our conversions, as a plain image file's do not."""
    if data.startswith(b"\xff\xd8") and b"ICC_PROFILE" not in data:
        return False
    if is_dicom(data) or _is_pdf(data):
        return True
    with suppress(*_DAMAGE, PictureError, Image.DecompressionBombError):  # `pixels` reports it
        image = _image_file(data)
        return is_deep(image, data) or profile_transform(image) is not None
    return False


def square_pixels(image: Image.Image, size: int, crop: float | None = None) -> Pixels:
    """Resize an open image to `(size, size, channels)`, as `ImageInput.pixels` does."""
    width, height = image.size
    box: tuple[float, float, float, float] = (0, 0, width, height)
    if crop is not None:
        side = crop * min(width, height)
        box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
    return np.array(image.resize((size, size), Image.Resampling.BICUBIC, box=box))


@dataclass(frozen=True)
class ImageFile:
    """An `ImageInput` read from a file."""

    path: Path
    origin: str
    wanted: Wanted | None = None

    def digest(self) -> str:
        file, page = split_page(self.path)
        data = read_bytes(file, limit=MAX_IMAGE_BYTES, origin=self.origin)
        digest = hashlib.sha256(data)
        if page or _is_converted(data):
            chooser = self.wanted is not None and (is_dicom(data) or _is_pdf(data))
            digest.update(f"{page} {chooser} {_REVISION}".encode())
        return digest.hexdigest()

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        side = math.ceil(size / (crop or 1))
        image = open_image(self.path, self.origin, shorter_side=side, wanted=self.wanted)
        return square_pixels(image, size, crop)
