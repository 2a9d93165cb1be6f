"""The words and codes that stand for a missing value."""

import re
from collections import Counter
from collections.abc import Collection

_BLANK = {"", "-", "--", "---", "–", "—", ".", "...", "?", "na", "n/a", "n.a.", "#n/a", "<na>"}
_BLANK |= {"nan", "nat", "null", "(null)", "#null!", "\\n", "missing", "unknown", "not available"}
_BLANK |= {"nd", "n.d.", "not done", "not measured", "not recorded"}
# REDCap's codes and their labels. They are HL7's null flavours.
_CODES = {"unk", "nask", "asku", "navu", "not asked", "asked but unknown", "no information"}
_CODES |= {"not applicable", "temporarily unavailable", "not known"}
# These could be a name or a class, as NP is for "not progressive", but never a number or a date.
_SHORT_CODES = {"ni", "inv", "np", "oth", "der", "unc", "qs", "qi", "trc", "nav", "msk", "ninf"}
_SHORT_CODES |= {"pinf", "invalid", "masked", "not present", "dk", "nk", "nr", "k.a.", "n/d"}
_LABELLED = re.compile(r"[a-z ]+ \(([a-z]+)\)")  # Not asked (NASK)
_SAS = re.compile(r"\.[a-z]")

# Where no eye can have one of these, it is a code. Where an eye can, it could be either.
NUMERIC_CODES = frozenset(
    {99, 999, 9999, 99999, 99.9, 99.99, 999.9, 999.99, 777, 888, 997, 998, 7777, 8888}
    | {-9, -77, -88, -99, -888, -999, -9999}
)
# These are too ordinary to question, so they are codes only where no eye can have them.
SMALL_CODES = frozenset({-1, -7, -8})
_NEAR = 0.1  # of a code's size
_NEAR_MINUS_NINE = 6  # a column of minus cylinders reaches -9 in steps that are far apart


def is_blank(word: str) -> bool:
    """Whether a folded cell is empty, or a placeholder such as "n/a"."""
    return word in _BLANK


def is_missing(word: str) -> bool:
    """Whether a folded cell means "no value", whatever its column."""
    labelled = _LABELLED.fullmatch(word)
    return word in _BLANK or word in _CODES or bool(labelled and _is_code(labelled[1]))


def is_missing_measurement(word: str) -> bool:
    """Whether a folded cell means "no value" in a column of numbers or dates."""
    return is_missing(word) or word in _SHORT_CODES or bool(_SAS.fullmatch(word))


def _is_code(word: str) -> bool:
    return word == "na" or word in _CODES or word in _SHORT_CODES


def codes_among(values: Collection[float]) -> dict[float, bool]:
    """Each of the `NUMERIC_CODES` in a column, and whether it looks like a measurement.

    Such a value has others near it, and is not much commoner than they are.
    """
    counts, ordinary = Counter(values), {}
    for code in counts.keys() & NUMERIC_CODES:
        reach = _NEAR_MINUS_NINE if code == -9 else _NEAR * abs(code)
        near = [
            count
            for value, count in counts.items()
            if value not in NUMERIC_CODES and abs(value - code) <= reach
        ]
        ordinary[code] = counts[code] <= 2 * max(near, default=0)
    return ordinary
