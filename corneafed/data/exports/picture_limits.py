"""What every reader of a picture format shares: its limits, and how it refuses a file."""

from corneafed.common.text import MEGABYTE

MAX_IMAGE_BYTES = 100 * MEGABYTE
MAX_PIXELS = 80_000_000  # of one picture, or of all the pages that are searched
MAX_PAGES = 20  # that are searched; a page that is named may be any
TOO_MANY_PIXELS = f"has more than the limit of {MAX_PIXELS // 1_000_000} million pixels"
NAME_THE_PAGE = "name the right page after the file, as in report.pdf#page=2"


class PictureError(Exception):
    """Why a file gives no picture, as a clause that follows its name."""


def check_pixels(count: int) -> None:
    if count > MAX_PIXELS:
        raise PictureError(TOO_MANY_PIXELS)


def page_indices(count: int, page: int | None) -> range:
    """Return the indices of the pages or frames to read: all `count`, or `page`, counted from 1."""
    if page is not None and not 1 <= page <= count:
        raise PictureError(f"has no page {page}: it has {count}")
    if page is None and count > MAX_PAGES:
        raise PictureError(f"has more than the limit of {MAX_PAGES} pages; {NAME_THE_PAGE}")
    return range(count) if page is None else range(page - 1, page)
