"""Reads the pictures in a DICOM file, and whose eye they show.

pydicom's messages quote a file's bytes, which hold the patient's name. None of them is passed on.
"""

import datetime
import io
import logging
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, convert_color_space
from pydicom.pixels.utils import get_nr_frames, pixel_array

from corneafed.common.arrays import Pixels
from corneafed.common.text import MEGABYTE, fold
from corneafed.data.cases import Eye
from corneafed.data.exports.colour import eight_bit
from corneafed.data.exports.picture_limits import (
    MAX_IMAGE_BYTES,
    PictureError,
    check_pixels,
    page_indices,
)

_LOSSLESS_JPEG = (uid.JPEGLossless, uid.JPEGLosslessSV1)
_READABLE = (*uid.UncompressedTransferSyntaxes, *uid.JPEGTransferSyntaxes, uid.RLELossless)
_READABLE += (uid.JPEG2000, uid.JPEG2000Lossless)
_META = 144  # the offset of the file's meta information, after four bytes that give its length
_EYES: dict[str, Eye] = {"R": "OD", "L": "OS"}
_DATES = ("AcquisitionDateTime", "AcquisitionDate", "StudyDate", "ContentDate")  # best first
_NOBODY = re.compile(r"[\W_0]*|anon\D*|unknown|none|removed|patient ?id|no ?id")

warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").disabled = True
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE


@dataclass(frozen=True)
class DicomHeader:
    """What a DICOM file says of its exam."""

    patient: str | None
    eye: Eye | None
    date: datetime.date | None


def dicom_header(data: bytes) -> DicomHeader:
    with _dataset(data) as dataset:
        sides = (str(dataset.get(key) or "") for key in ("ImageLaterality", "Laterality"))
        dates = (_date(str(dataset.get(key) or "")) for key in _DATES)
        eye = _EYES.get(next(filter(None, sides), "").upper())
        return DicomHeader(_patient(dataset), eye, next(filter(None, dates), None))


def dicom_content(data: bytes, page: int | None) -> list[Image.Image] | bytes:
    """Return the frame `page` or every frame, or else the PDF that the file wraps."""
    with _dataset(data) as dataset:
        if b"%PDF-" in (document := bytes(dataset.get("EncapsulatedDocument") or b""))[:1024]:
            return document
        if "PixelData" not in dataset:
            raise PictureError("is a DICOM file with no picture or PDF in it")
        indices = page_indices(get_nr_frames(dataset, warn=False), page)
        check_pixels(dataset.Rows * dataset.Columns * len(indices))
        frames = [_frame(dataset, index) for index in indices]
        # Ophthalmic photos, like other DICOM pictures, keep their profile outside the pixels.
        for frame in frames if dataset.get("ICCProfile") else ():
            frame.info["icc_profile"] = bytes(dataset.ICCProfile)
        return frames


@contextmanager
def _dataset(data: bytes) -> Iterator[pydicom.Dataset]:
    try:
        _check_inflated_size(data)
        dataset = pydicom.dcmread(io.BytesIO(data), force=True)
        if "TransferSyntaxUID" not in dataset.file_meta:  # as some archives store what they receive
            implicit = dataset.original_encoding[0]
            syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
            dataset.file_meta.TransferSyntaxUID = syntax
        yield dataset
    except PictureError:
        raise
    except Exception:  # pydicom parses lazily, and raises errors of a dozen kinds
        raise PictureError("is a damaged DICOM file") from None


def _check_inflated_size(data: bytes) -> None:
    start = _META + int.from_bytes(data[_META - 4 : _META], "little")
    if uid.DeflatedExplicitVRLittleEndian.encode() in data[:1024]:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        if len(inflater.decompress(data[start:], MAX_IMAGE_BYTES + 1)) > MAX_IMAGE_BYTES:
            raise PictureError(
                f"unpacks to more than the limit of {MAX_IMAGE_BYTES // MEGABYTE} MB"
            )


def _frame(dataset: pydicom.Dataset, index: int) -> Image.Image:
    syntax, colours = dataset.file_meta.TransferSyntaxUID, str(dataset.PhotometricInterpretation)
    unread = PictureError(
        f"is DICOM in a compression that is not read ({syntax.name if syntax.keyword else '?'}"
        f"); have the archive export it uncompressed, or as 8-bit JPEG or JPEG 2000"
    )
    is_jpeg = syntax in uid.JPEGTransferSyntaxes
    if syntax not in _READABLE or (is_jpeg and dataset.BitsStored > 8):
        raise unread
    values = None
    if is_jpeg:
        frames = get_nr_frames(dataset, warn=False)
        stream = get_frame(dataset.PixelData, index, number_of_frames=frames)
        jpeg = Image.open(io.BytesIO(stream), formats=["JPEG"])
        check_pixels(jpeg.width * jpeg.height)
        if syntax in _LOSSLESS_JPEG:  # pydicom has no decoder for it
            values = np.asarray(jpeg)
            if colours.startswith("YBR"):
                values = convert_color_space(values, "YBR_FULL", "RGB")
        elif jpeg.mode == "RGB" and (colours.startswith("YBR") or "jfif" in jpeg.info):
            return jpeg  # so that it gives the very pixels of the JPEG file, and as quickly
    if values is None:
        values = pixel_array(dataset, index=index)
    return Image.fromarray(_displayed(values, dataset))


def _displayed(values: NDArray[Any], dataset: pydicom.Dataset) -> Pixels:
    colours, bits = dataset.PhotometricInterpretation, dataset.BitsStored
    if colours == "PALETTE COLOR":
        return eight_bit(apply_color_lut(values, dataset)[..., :3])
    if colours.startswith("MONOCHROME") and dataset.get("WindowWidth"):
        centre, width = (
            float(np.ravel(dataset[f"Window{k}"].value)[0]) for k in ("Center", "Width")
        )
        shown = eight_bit(
            apply_modality_lut(values, dataset) - centre + width / 2, max(width - 1, 1)
        )
    elif values.dtype == np.uint8 and bits == 8:
        shown = values
    else:
        shown = eight_bit(values, None if bits == 16 else 2**bits - 1)
    return 255 - shown if colours == "MONOCHROME1" else shown


def _patient(dataset: pydicom.Dataset) -> str | None:
    """The patient's id, unless an anonymiser blanked it or staff typed the name into it."""
    identifier = str(dataset.get("PatientID") or "").strip()
    if not identifier.isprintable():  # a damaged length takes in the elements that follow
        return None
    names = re.findall(r"[^\W\d_]{3,}", fold(str(dataset.get("PatientName") or "")))
    # An anonymiser may give both the same code, as in CASE017.
    is_code = fold(str(dataset.get("PatientName"))) == fold(identifier) and re.fullmatch(
        r"[^\W\d_]+[-_ ]?\d{1,5}", identifier
    )
    has_name = not is_code and any(name in fold(identifier) for name in names)
    return None if has_name or _NOBODY.fullmatch(fold(identifier)) else identifier


def _date(text: str) -> datetime.date | None:
    with suppress(ValueError):
        date = datetime.datetime.strptime(text.replace(".", "")[:8], "%Y%m%d").date()
        return date if date.year > 1970 else None  # anonymisers write 1900 or 1970 for no date
    return None
