"""Finds the pictures on a PDF's pages, and renders each at the resolution that it is stored in.

A picture is rendered, not extracted, so that masks, rotation and whatever is drawn on it all count.
"""

import ctypes
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c
from PIL import Image

from corneafed.common.arrays import Floats
from corneafed.data.exports.picture_limits import PictureError, check_pixels, page_indices

MAX_OBJECTS = 50_000  # drawn on one page
_MAX_BITMAPS = 2_000
_DRAWN_SIDE, _PREVIEW_SIDE = 2400, 300  # pixels along the longer side of a page
# A picture has at least these shares of its page's ink and area. A logo has less.
_LEAST_INK, _LEAST_AREA = 0.12, 0.02
_NEARLY = 0.75  # of an area
_INSET = 0.05  # pixels
_LOCK = threading.Lock()  # PDFium is not thread-safe, even across documents


@dataclass(frozen=True)
class _Area:
    """A part of a page as it is displayed, and the pixels to render it in."""

    start: Floats  # x and y, in points from the top left
    stop: Floats
    scale: Floats  # pixels to a point, in x and y

    @property
    def size(self) -> tuple[int, int]:
        width, height = np.maximum((self.stop - self.start) * self.scale, 1).round()
        return int(width), int(height)

    def within(self, start: Floats, stop: Floats) -> "_Area":
        """The pixels of it that show between these corners."""
        before, beyond = np.floor(np.array([start - self.start, self.stop - stop]) * self.scale)
        return _Area(
            self.start + before.clip(0) / self.scale,
            self.stop - beyond.clip(0) / self.scale,
            self.scale,
        )

    def is_backdrop(self, over: "_Area", page: "_Area") -> bool:
        """Whether this is only stationery under `over`, or its frame. An inset is neither."""
        under = (self.start <= over.start + 1).all() and (over.stop <= self.stop + 1).all()
        own, top, whole = (np.prod(each.stop - each.start) for each in (self, over, page))
        return bool(under and (own > _NEARLY * whole or top > _NEARLY * own))

    def joined(self, other: "_Area") -> "_Area | None":
        """Both as one, if `other` is the next strip of this bitmap. Printer drivers cut them up."""
        start, stop = np.minimum(self.start, other.start), np.maximum(self.stop, other.stop)
        extents = self.stop - self.start, other.stop - other.start
        in_line = (stop - start - np.minimum(*extents)) * self.scale < 1.5
        touching = np.abs(stop - start - np.add(*extents)) * self.scale < 1.5
        if not (in_line & touching[::-1] & np.isclose(self.scale, other.scale, 0.01)).any():
            return None
        pixels = np.where(in_line, self.size, np.add(self.size, other.size))
        return _Area(start, stop, pixels / (stop - start))


def pdf_pictures(data: bytes, page: int | None, *, whole_pages: bool) -> list[Image.Image]:
    """Return the pictures on `page`, or on every page.

    If there are none, or given `whole_pages`, return all that is printed on each page instead.
    """
    try:
        with _LOCK, closing(pdfium.PdfDocument(data)) as document:
            pages = [document[index] for index in page_indices(len(document), page)]
            bitmaps = [_bitmaps(each) for each in pages]
            check_pixels(sum(int(np.prod(area.size)) for own in bitmaps for area in own))
            inks = [_ink(each) for each in pages]
            found = [
                (each, area)
                for each, own, ink in zip(pages, bitmaps, inks, strict=True)
                for area in _pictures(each, own, ink)
            ]
            if whole_pages or not found:
                inked = [(each, ink) for each, ink in zip(pages, inks, strict=True) if ink.any()]
                found = [(each, _printed(each, ink)) for each, ink in inked]
            check_pixels(sum(int(np.prod(area.size)) for _, area in found))
            return [_render(each, area) for each, area in found]
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium_c.FPDF_ERR_PASSWORD, pdfium_c.FPDF_ERR_SECURITY):
            raise PictureError("is a PDF with a password; save a copy without one") from error
        raise PictureError("is a damaged PDF") from error


def _bitmaps(page: pdfium.PdfPage) -> list[_Area]:
    """Where the page's bitmaps lie."""
    objects = list(islice(page.get_objects(), MAX_OBJECTS + 1))
    bitmaps = [each for each in objects if isinstance(each, pdfium.PdfImage)]
    if len(objects) > MAX_OBJECTS or len(bitmaps) > _MAX_BITMAPS:
        raise PictureError(
            f"has a page past the limit of {MAX_OBJECTS:,} objects, or {_MAX_BITMAPS:,} bitmaps"
        )
    return [area for bitmap in bitmaps if (area := _place(page, bitmap))]


def _place(page: pdfium.PdfPage, bitmap: pdfium.PdfImage) -> _Area | None:
    matrix, pixels = bitmap.get_matrix(), np.maximum(bitmap.get_px_size(), 1)
    # PDFium rounds a bitmap's edges outwards, and would blur one that grew by a pixel.
    inset = pdfium.PdfMatrix().scale(*(1 - 2 * _INSET / pixels)).translate(*(_INSET / pixels))
    bitmap.set_matrix(inset.multiply(matrix))
    outer, form = pdfium.PdfMatrix(), bitmap.container
    while form:
        outer, form = outer.multiply(form.get_matrix()), form.container
    outer = outer.multiply(_to_display(page))
    matrix = matrix.multiply(outer)
    start, stop = np.reshape(matrix.on_rect(0, 0, 1, 1), (2, 2))
    if not (stop > start).all():
        return None
    sideways = abs(matrix.b) > abs(matrix.a)
    area = _Area(start, stop, (pixels[::-1] if sideways else pixels) / (stop - start))
    for box in _clips(bitmap):
        area = area.within(*np.reshape(outer.on_rect(*box), (2, 2)))
    return area if (area.stop > area.start).all() else None


def _clips(bitmap: pdfium.PdfImage) -> Iterator[Floats]:
    """The boxes that a bitmap is cut to. That is how a word processor crops one."""
    clip, x, y = pdfium_c.FPDFPageObj_GetClipPath(bitmap), ctypes.c_float(), ctypes.c_float()
    for path in range(pdfium_c.FPDFClipPath_CountPaths(clip)):
        points = []
        for index in range(pdfium_c.FPDFClipPath_CountPathSegments(clip, path)):
            segment = pdfium_c.FPDFClipPath_GetPathSegment(clip, path, index)
            pdfium_c.FPDFPathSegment_GetPoint(segment, x, y)
            points.append((x.value, y.value))
        if points:
            yield np.append(np.min(points, axis=0), np.max(points, axis=0))


def _to_display(page: pdfium.PdfPage) -> pdfium.PdfMatrix:
    """From the page's own coordinates to those of `_Area`."""
    turned = pdfium.PdfMatrix().rotate(page.get_rotation()).scale(1, -1)
    left, top, _, _ = turned.on_rect(*page.get_bbox())
    return turned.translate(-left, -top)


def _ink(page: pdfium.PdfPage) -> Floats:
    """(rows, columns): how far from white each part of the page is."""
    preview = np.asarray(_render(page, _whole(page, _PREVIEW_SIDE)))
    ink: Floats = 255.0 - preview.min(axis=2)
    return ink


def _whole(page: pdfium.PdfPage, side: int) -> _Area:
    size = np.maximum(page.get_size(), 1.0)
    return _Area(np.zeros(2), size, np.full(2, side / size.max()))


def _pictures(page: pdfium.PdfPage, bitmaps: Sequence[_Area], ink: Floats) -> list[_Area]:
    """The bitmaps that are a main part of the page, cut to its edges."""
    joined: list[_Area] = []
    for bitmap in bitmaps:
        if joined and (both := joined[-1].joined(bitmap)):
            joined[-1] = both
        else:
            joined.append(bitmap)
    preview = _whole(page, _PREVIEW_SIDE)
    main = []
    for area in (each.within(preview.start, preview.stop) for each in joined):
        corners = np.array([area.start, area.stop]).clip(0) * preview.scale
        (left, top), (right, bottom) = corners.astype(int)
        part = ink[top:bottom, left:right]
        if part.sum() > _LEAST_INK * ink.sum() and part.size >= _LEAST_AREA * ink.size:
            main.append(area)
    return [
        area
        for index, area in enumerate(main)
        if not any(area.is_backdrop(over, preview) for over in main[index + 1 :])
    ]


def _printed(page: pdfium.PdfPage, ink: Floats) -> _Area:
    """The page inside its margins."""
    scale = _whole(page, _PREVIEW_SIDE).scale
    places = np.argwhere(ink)[:, ::-1]
    start, stop = places.min(axis=0) / scale, (places.max(axis=0) + 1) / scale
    return _Area(start, stop, _whole(page, _DRAWN_SIDE).scale)


def _render(page: pdfium.PdfPage, area: _Area) -> Image.Image:
    matrix = pdfium.PdfMatrix().translate(*-area.start).scale(*area.scale)
    clip = pdfium_c.FS_RECTF(0, 0, *area.size)
    with closing(pdfium.PdfBitmap.new_native(*area.size, pdfium_c.FPDFBitmap_BGR)) as bitmap:
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, *area.size)
        pdfium_c.FPDF_RenderPageBitmapWithMatrix(bitmap, page, matrix.to_raw(), clip, 0)
        image: Image.Image = bitmap.to_pil()  # a copy, since the channels change order
        return image
