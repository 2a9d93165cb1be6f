"""Faults that make a picture useless to any task: it is tiny, blank, grey or noise."""

from collections.abc import Callable

import numpy as np

from corneafed.common.arrays import Pixels
from corneafed.common.cache import Cache
from corneafed.common.errors import InputError
from corneafed.data.cases import ImageInput
from corneafed.data.exports.images import ImageFile, open_image, square_pixels, upright_size

_METHOD = "general faults 1"  # increment when a rule changes, to invalidate cached faults
SIZE = 96  # pixels across the square that a picture is judged on
_LEAST_SIDE = 24  # pixels
_LEAST_CONTRAST, _LEAST_CHROMA = 12, 10  # of 255; JPEG alone leaves a grey picture less than this
_CERTAIN = b"!"  # begins a cached `CertainFault`

Judge = Callable[[Pixels], str | None]
"""Given `(SIZE, SIZE, 3)` pixels, why they are not a picture of the right kind, or None."""


class CertainFault(str):
    """A fault that is a matter of fact. Any other comes from a test that can fail a good input."""


def picture_fault(
    file: ImageFile, method: str, judge: Judge, cache: Cache, *, colour: bool = True
) -> str | None:
    """Why the picture cannot be used, as a clause, or None. It is cached under `method`.

    A file that cannot be opened has no fault here, since whatever reads it reports the error.
    Unless `colour`, greyscale is no fault.
    """

    def find() -> str | None:
        width, height = upright_size(file.path, file.origin)
        if min(width, height) < _LEAST_SIDE:
            return CertainFault(f"it is only {width} by {height} pixels")
        pixels = square_pixels(open_image(file.path, file.origin, shorter_side=2 * SIZE), SIZE)
        return _general_fault(pixels, colour=colour) or judge(pixels)

    try:
        return remembered(file, f"{method}, after {_METHOD}", find, cache)
    except InputError:
        return None


def remembered(
    image: ImageInput, method: str, find: Callable[[], str | None], cache: Cache
) -> str | None:
    """What `find` says of the image, cached by the image's content."""
    digest = image.digest()
    if (found := cache.get(method, [digest]).get(digest)) is None:
        fault = find() or ""
        found = (_CERTAIN if isinstance(fault, CertainFault) else b"") + fault.encode()
        cache.put(method, {digest: found})
    if found.startswith(_CERTAIN):
        return CertainFault(found.removeprefix(_CERTAIN).decode())
    return found.decode() or None


def _general_fault(pixels: Pixels, *, colour: bool) -> CertainFault | None:
    # Channels go first, since NumPy is slow to reduce over a short last axis.
    values = np.ascontiguousarray(pixels.transpose(2, 0, 1), float)
    low, high = np.quantile(values, [0.005, 0.995], axis=(1, 2))
    if (high - low).max() < _LEAST_CONTRAST:
        return CertainFault("it is blank")
    if colour and np.quantile(np.ptp(values, axis=0), 0.99) < _LEAST_CHROMA:
        return CertainFault("it is in greyscale")
    # In a picture of anything, nearby pixels are more alike than distant ones.
    if np.square(values[:, 2:] - values[:, :-2]).mean() > 1.5 * values.var(axis=(1, 2)).mean():
        return CertainFault("it shows only noise")
    return None
