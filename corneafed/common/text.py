"""Reading a file within a limit, and comparing what people type."""

import difflib
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from charset_normalizer import from_bytes

from corneafed.common.errors import InputError

MEGABYTE = 1_000_000
QUOTE_BACKSLASHES = "a backslash in double quotes is an escape; use 'single quotes'"
_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_QUOTED_LENGTH = 80


def read_bytes(path: Path, *, limit: int, origin: str = "") -> bytes:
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
    """None where the bytes are not text in that encoding, or in one that Windows usually saves."""
    if encoding:
        try:
            return data.decode(encoding)
        except UnicodeError:
            return None
    match = from_bytes(data, cp_isolation=_USUAL_ENCODINGS, threshold=100).best()
    return None if match is None or "\0" in str(match) else str(match)


def fold(text: str) -> str:
    """The same for spellings that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def quote(text: str) -> str:
    """A user's text in a message: on one line, short, and with no control characters."""
    shown = "".join(each if each.isprintable() else " " for each in text[:_QUOTED_LENGTH])
    return f"'{shown}{'...' if len(text) > _QUOTED_LENGTH else ''}'"


def nearest(text: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    spelled = {fold(each): each for each in known}
    close = difflib.get_close_matches(fold(text)[:_QUOTED_LENGTH], spelled, n=1, cutoff=cutoff)
    return spelled[close[0]] if close else None


def suggestion(text: str, known: Iterable[str]) -> str:
    near = nearest(text, known)
    return f" (did you mean {quote(near)}?)" if near else ""
