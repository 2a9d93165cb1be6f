"""Text that one person writes and another reads, such as a job's purpose or a class's meaning."""

import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

_JOINERS = "\u200c\u200d"  # invisible, but Persian and Indic spelling needs them
_UNSEEN = ("Cc", "Cf", "Cs")  # control codes, changes of direction, and half characters


def _plain(text: str) -> str:
    """Return the text as one line. Raise `ValueError` if a reader could not see all of it."""
    line = " ".join(text.split())
    if not line:
        raise ValueError("is empty")
    for each in line:
        if unicodedata.category(each) in _UNSEEN and each not in _JOINERS:
            raise ValueError(f"should be plain text, but holds the code U+{ord(each):04X}")
    return line


Line = Annotated[str, StringConstraints(max_length=200), AfterValidator(_plain)]
Paragraph = Annotated[str, StringConstraints(max_length=2000), AfterValidator(_plain)]
Word = Annotated[str, StringConstraints(max_length=40), AfterValidator(_plain)]  # or a few


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", text):
        raise ValueError(
            "a name starts with a letter, and has up to 40 letters, digits, _ and -. A site can "
            "match it to any header under `columns`"
        )
    return text


Name = Annotated[str, AfterValidator(_name)]  # safe in a path, a page and a terminal as it is
