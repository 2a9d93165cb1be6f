"""Reads a Casia2 .3dv file: sixteen frames, each a cross-section of the eye along a meridian."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.errors import InputError
from corneafed.common.spec import Spec

FRAMES = 16
MERIDIANS = np.arange(FRAMES) * np.pi / FRAMES
_BRIGHTEST = 0.995  # the quantile shown as white, which ignores the specular reflection

Frames = NDArray[np.uint16]  # `(frames, rows, columns)`


class Layout(Spec):
    """How the file is laid out. The defaults are inferred from a paper, not from a real file."""

    width: int = Field(800, ge=64, le=4096)
    height: int = Field(1464, ge=128, le=4096)
    byte_order: Literal["little", "big"] = "little"
    stored_by: Literal["rows", "columns"] = "rows"
    header_bytes: int = Field(0, ge=0)
    width_mm: float = Field(16, ge=12, le=24)
    depth_mm: float = Field(13, ge=5, le=20)  # of optical path

    @property
    def dtype(self) -> np.dtype[np.uint16]:
        return np.dtype(np.uint16).newbyteorder(self.byte_order)

    @property
    def frame_bytes(self) -> int:
        return self.width * self.height * self.dtype.itemsize

    @property
    def file_bytes(self) -> int:
        return self.header_bytes + FRAMES * self.frame_bytes

    @property
    def rows(self) -> slice:
        """The rows of the crop, which drops the lower 60% of a frame."""
        return slice(0, self.height * 2 // 5)

    @property
    def columns(self) -> slice:
        """The columns of the crop, which drops 25% of a frame on each side."""
        return slice(self.width // 4, self.width - self.width // 4)

    @property
    def row_mm(self) -> float:
        return self.depth_mm / self.height

    def across(self) -> Floats:
        """Each column's signed distance in mm from the middle of the frame, `(width,)`."""
        return (np.arange(self.width) - (self.width - 1) / 2) * self.width_mm / self.width


def read_crop(path: Path, layout: Layout, frames: Sequence[int] = range(FRAMES)) -> Frames:
    """Reads the crop of the given frames, `(frames, rows, columns)`.

    Only the lines that the crop touches are read: 40% of a file stored by rows.
    """
    by_rows = layout.stored_by == "rows"
    lines, within = (layout.rows, layout.columns) if by_rows else (layout.columns, layout.rows)
    length = layout.width if by_rows else layout.height
    block = np.empty((lines.stop - lines.start, length), layout.dtype)
    crop = np.empty((len(frames), len(block), within.stop - within.start), np.uint16)
    first = layout.header_bytes + lines.start * block[0].nbytes
    try:
        with path.open("rb") as file:
            _check_size(path, os.fstat(file.fileno()).st_size, layout)
            for number, frame in zip(frames, crop, strict=True):
                file.seek(first + number * layout.frame_bytes)
                if file.readinto(block.data) != block.nbytes:
                    raise InputError(f"{path} changed while it was being read")
                frame[:] = block[:, within]
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    return crop if by_rows else np.ascontiguousarray(crop.transpose(0, 2, 1))


def _check_size(path: Path, size: int, layout: Layout) -> None:
    if size != layout.file_bytes:
        cause = "it is truncated" if size < layout.file_bytes else "it is another kind of scan"
        raise InputError(
            f"{path} has {size:,} bytes, but {FRAMES} frames of {layout.width} x {layout.height} "
            f"need {layout.file_bytes:,}: {cause}, or `layout` is wrong"
        )


def to_pixels(crop: Frames, size: int) -> Pixels:
    """Converts a crop to 8-bit `(size, size, frames)`.

    Levels are normalised, so that background is black and tissue bright whatever the gain.
    """
    images = (Image.fromarray(f).resize((size, size), Image.Resampling.BILINEAR) for f in crop)
    frames = np.stack([np.asarray(image) for image in images], axis=-1)
    black, white = np.quantile(frames[::3, ::3], [0.5, _BRIGHTEST]).tolist()
    levels = (frames.astype(np.float32) - black) * (255 / max(white - black, 1))
    return np.rint(levels).clip(0, 255).astype(np.uint8)
