"""Converts a picture of any bit depth and colour profile to 8-bit sRGB."""

import io
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from corneafed.common.arrays import Pixels
from corneafed.data.exports.picture_limits import PictureError

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
_PNG_DEPTH = 24  # the offset of a PNG's bits per sample
_AS_SRGB = 2  # of 255: the versions of the sRGB profile differ by up to this


def srgb(image: Image.Image) -> Image.Image:
    """Return the picture as an image viewer shows it."""
    transform = profile_transform(image)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255
        image = Image.fromarray(eight_bit(np.asarray(image)))
    if image.has_transparency_data:  # flatten onto white
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if transform:
        image = transform.apply(image.convert(transform.input_mode))
    return image if image.mode == "RGB" else image.convert("RGB")


def eight_bit(values: NDArray[np.generic], white: float | None = None) -> Pixels:
    """Scale samples to 0..255. Without `white`, it is that of the fewest bits that hold them.

    Cameras store 10, 12 or 14 bits in 16 without scaling them, and few files say so.
    """
    samples = np.nan_to_num(values.astype(np.float32))
    if white is None:
        highest, some = samples.max(), samples.ravel()[::31]
        white = next((each for each in _WHITES if highest <= each), _WHITES[-1])
        if values.dtype.kind == "f" and highest <= 1:
            white = 1
        elif highest > 255 and any(not (some % step).any() for step in (256, 257)):
            white = _WHITES[-1]  # 8 bits that were scaled up, so the picture is truly dark
    scaled: Pixels = np.rint(samples * (255 / white)).clip(0, 255).astype(np.uint8)
    return scaled


def is_deep(image: Image.Image, data: bytes) -> bool:
    """Whether a file that has just been opened has more than 8 bits to a sample."""
    if image.format == "TIFF":
        return bool(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 8)) > 8)
    return image.format == "PNG" and data[_PNG_DEPTH] > 8


def restore_low_bits(image: Image.Image, data: bytes) -> None:
    """Pillow keeps the high byte of 16-bit colour, which leaves a 12-bit picture nearly black."""
    if image.mode not in ("RGB", "RGBA") or not is_deep(image, data):
        return
    high = np.asarray(image)[..., :3]
    if high.max() > _WHITES[-2] >> 8:
        return
    import cv2

    whole = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if whole is None or not np.array_equal(whole[..., 2::-1] // 256, high):
        raise PictureError("has 16-bit colour in a layout that cannot be read; save it as 8-bit")
    image.paste(Image.fromarray(eight_bit(whole[..., 2::-1])))


def profile_transform(image: Image.Image) -> "ImageCmsTransform | None":
    """Return the conversion from the picture's colour profile, unless that would change nothing."""
    profile = image.info.get("icc_profile")
    if not (profile and isinstance(profile, bytes)):
        return None
    grey = Image.getmodebase(image.mode) == "L"
    return _transform(profile, "CMYK" if image.mode == "CMYK" else "L" if grey else "RGB")


@lru_cache(maxsize=16)  # a camera puts the same profile in every photo
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:  # viewers too ignore one that is damaged, or for other channels
        return None
    colours = list(product(range(0, 256, 51), repeat=Image.getmodebands(mode)))
    chart = Image.frombytes(mode, (len(colours), 1), np.array(colours, np.uint8).tobytes())
    moved = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(moved).max() > _AS_SRGB else None
