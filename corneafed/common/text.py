"""Size-limited file reading, text decoding, and fuzzy matching of what users type."""

import difflib
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from charset_normalizer import from_bytes

from corneafed.common.errors import InputError

MEGABYTE = 1_000_000
QUOTE_BACKSLASHES = "a backslash in double quotes is an escape; use 'single quotes'"
_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_QUOTED_LENGTH = 80


def read_bytes(path: Path, *, limit: int, origin: str = "") -> bytes:
    """Read a file of at most `limit` bytes. Any `InputError` starts with `origin`, if given."""
    where = f"{origin}: {path}" if origin else str(path)
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise InputError(f"{where} is not a file")
        if size > limit:
            raise InputError(f"{where} is larger than the limit of {limit / MEGABYTE:g} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{where} cannot be read: {error.strerror}") from error


def decode(data: bytes, encoding: str | None = None) -> str | None:
    """Decode `data`, or return None if it is not text in `encoding`.

    Without an `encoding`, the usual Windows ones are detected: UTF-8, UTF-16 and cp1252.
    """
    if encoding:
        try:
            return data.decode(encoding)
        except UnicodeError:
            return None
    if 0 not in data:  # UTF-16 of Latin letters is valid UTF-8 too
        with suppress(UnicodeError):  # a short file may look more like cp1252 than like itself
            return data.decode("utf_8_sig")
    match = from_bytes(data, cp_isolation=_USUAL_ENCODINGS, threshold=100).best()
    return None if match is None or "\0" in str(match) else str(match)


def fold(text: str) -> str:
    """Normalise letter case, spacing and Unicode form, so that spellings can be compared."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def printable(text: str) -> str:
    """Blank out control characters, so that another's text cannot command the terminal."""
    return "".join(each if each.isprintable() else " " for each in text)


def quote(text: str) -> str:
    """Quote a user's text for a message: one line, truncated, with no control characters."""
    shown = printable(text[:_QUOTED_LENGTH])
    return f"'{shown}{'...' if len(text) > _QUOTED_LENGTH else ''}'"


def nearest(text: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the closest of `known`, or None if no similarity (0 to 1) reaches `cutoff`."""
    spelled = {fold(each): each for each in known}
    close = difflib.get_close_matches(fold(text)[:_QUOTED_LENGTH], spelled, n=1, cutoff=cutoff)
    return spelled[close[0]] if close else None


def suggestion(text: str, known: Iterable[str]) -> str:
    """Return a "did you mean" suffix for an error message, or "" if nothing is close."""
    near = nearest(text, known)
    return f" (did you mean {quote(near)}?)" if near else ""
