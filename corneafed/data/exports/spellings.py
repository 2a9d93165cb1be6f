"""Parses numbers and dates as people and spreadsheets write them.

A cell can be ambiguous, so the `*_readings` functions return every possible value, keyed by the
convention that gives it.
"""

import datetime
import math
import re
from contextlib import suppress

from corneafed.common.text import fold

_NUMBERS = {
    convention: (
        re.compile(
            rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group} '\u2019]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
            r"(e[+-]?\d+)?"
        ),
        str.maketrans(mark, ".", group + " '\u2019"),
    )
    for convention, mark, group in [("point", ".", ","), ("comma", ",", ".")]
}
_DASHES = str.maketrans("−–", "--")
_LONGEST = 64

_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_TIME = re.compile(r"(t|,? (at )?)\d{1,2}:\d\d.*$")
_CLOCK = re.compile(r"(\d{1,2})[:.](\d\d)(?:[:.](\d\d))? ?(?:([ap])\.?m\.?)?")
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b( of\b)?")
_DATE_PART = re.compile(r"[0-9]+|[a-z]+")
_POSITIONS = {"day-first": (2, 1, 0), "month-first": (2, 0, 1), "year-first": (0, 1, 2)}
_EXCEL_DAY_ZERO = datetime.date(1899, 12, 30)
_EXCEL_DAY = re.compile(r"([1-6]\d{4})([.,]\d+)?")
_YEARS = range(1900, 2100)
ANY = "any"  # the key of a value that is the same under every convention


def number_readings(text: str) -> dict[str, float]:
    """Return the possible values by decimal mark: "point", "comma", or `ANY` if they agree."""
    text = fold(text[: _LONGEST + 1]).translate(_DASHES)
    readings = {
        convention: value
        for convention, (pattern, plain) in _NUMBERS.items()
        if len(text) <= _LONGEST
        and pattern.fullmatch(text)
        and math.isfinite(value := float(text.translate(plain)))
    }
    if len(readings) == 2 and readings["point"] == readings["comma"]:
        return {ANY: readings["point"]}
    return readings


def date_readings(text: str) -> dict[str, datetime.date]:
    """Return the possible dates by order, such as "day-first", or `ANY` if the order is clear."""
    text = _ORDINAL.sub("", _TIME.sub("", _WEEKDAY.sub("", fold(text[:_LONGEST]))))
    if serial := _EXCEL_DAY.fullmatch(text):
        return {ANY: _EXCEL_DAY_ZERO + datetime.timedelta(int(serial[1]))}
    if re.fullmatch(r"[0-9]{8}", text):
        if date := _date(text[:4], text[4:6], text[6:]):
            return {ANY: date}
        text = f"{text[:2]} {text[2:4]} {text[4:]}"
    parts = _DATE_PART.findall(text)
    if len(parts) != 3:
        return {}
    digits = [part for part in parts if part.isdigit()]
    if len(digits) == 2:
        (name,) = set(parts) - set(digits)
        months = [n for n, month in enumerate(_MONTHS, 1) if month.startswith(name)]
        year, day = digits if len(digits[0]) == 4 else digits[::-1]
        date = _date(year, str(months[0]), day) if len(name) >= 3 and months else None
        return {ANY: date} if date else {}
    if len(parts[0]) == 4:
        return {ANY: date} if (date := _date(*parts)) else {}
    readings = {
        order: date
        for order, positions in _POSITIONS.items()
        if (date := _date(*(parts[position] for position in positions)))
    }
    if len(readings) > 1 and "year-first" in readings and readings["year-first"].year < 1990:
        del readings["year-first"]  # 31/03/21 is not an exam in 1931
    return readings


def is_impossible_date(text: str) -> bool:
    """Whether the text is written like a date, but names no day in any order, as 2021-02-30."""
    parts = _DATE_PART.findall(_TIME.sub("", fold(text[:_LONGEST])))
    numbers = [part for part in parts if part.isdigit()]
    months = [p for p in parts if len(p) >= 3 and any(month.startswith(p) for month in _MONTHS)]
    like_a_date = len(parts) == len(numbers) + len(months) == 3 and len(numbers) >= 2
    like_a_date |= len(parts) == len(numbers) == 1 and len(numbers[0]) == 8
    # Databases write 0000-00-00 for no date.
    return like_a_date and any(map(int, numbers)) and not date_readings(text)


def time_of_day(text: str) -> datetime.time | None:
    """Parse a 12-hour or 24-hour time, or return None."""
    if clock := _CLOCK.fullmatch(fold(text[:_LONGEST])):
        hour, minute, second = (int(part or 0) for part in clock.group(1, 2, 3))
        with suppress(ValueError):
            return datetime.time(
                hour % 12 + 12 * (clock[4] == "p") if clock[4] else hour, minute, second
            )
    return None


def _date(year: str, month: str, day: str) -> datetime.date | None:
    if len(year) in (2, 4) and len(month) <= 2 and len(day) <= 2:
        with suppress(ValueError):
            full = int(year)
            if len(year) == 2:
                full += 2000 if 2000 + full <= datetime.date.today().year else 1900
            if full in _YEARS:
                return datetime.date(full, int(month), int(day))
    return None
