"""Parses cells into typed values.

A blank cell gives None. A bad cell also gives None, and is recorded as a problem of its row.
"""

import datetime
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from corneafed.common.text import fold, printable, quote, suggestion
from corneafed.data.exports.export import Finding
from corneafed.data.exports.files import ExportFiles, FileNameError
from corneafed.data.exports.grid import StoredDate, StoredNumber
from corneafed.data.exports.missing import (
    NUMERIC_CODES,
    SMALL_CODES,
    codes_among,
    is_missing,
    is_missing_measurement,
)
from corneafed.data.exports.quantities import Quantity
from corneafed.data.exports.questions import PossibleCode, Question, UnknownWord
from corneafed.data.exports.settings import EVERY_COLUMN, ExportSettings
from corneafed.data.exports.spellings import (
    ANY,
    date_readings,
    is_impossible_date,
    number_readings,
    time_of_day,
)

T = TypeVar("T")

_NONE = {"none", "nil"}  # no value, except as a label, where it may mean "no disease"
_IDS = ("patient", "case")  # a code for all columns is not for these: a patient may be number 99
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u202a\u202c\u2060"))
_KEPT_AS_TEXT = re.compile(r'="(.*)"|\'(\d+)')  # two ways to make Excel keep leading zeros
_SPOILED_ID = re.compile(r"\d[.,]\d+E\+\d+|#(REF!|VALUE!|NAME\?|DIV/0!|NUM!|#+|NOT CALCULATED.*)")


def trim(cell: str) -> str:
    """Remove padding, invisible characters and Excel's markers for text from a cell."""
    if isinstance(cell, StoredNumber | StoredDate):
        return cell
    cell = (cell if cell.isascii() else cell.translate(_INVISIBLE)).strip()
    kept = _KEPT_AS_TEXT.fullmatch(cell)
    return (kept[1] or kept[2] or "") if kept else cell


@dataclass(frozen=True)
class Column:
    """One column's cells, and the number and date conventions inferred from all of them."""

    header: str
    cells: list[str]
    settings: ExportSettings
    comma_separated: bool
    sources: dict[int, int] = field(default_factory=dict)  # by index, the row a cell was taken from

    @property
    def _evidence(self) -> Sequence[str]:
        return self.cells if self.settings.infer else ()

    @cached_property
    def decimal(self) -> set[str]:
        """The decimal marks ("point", "comma") that this column could be using."""
        if self.settings.decimal:
            return {self.settings.decimal}
        typed = (cell for cell in self._evidence if not isinstance(cell, StoredNumber))
        return _conventions(typed, number_readings, {"point", "comma"})

    @cached_property
    def date_orders(self) -> set[str]:
        """The date orders that this column could be using."""
        if self.settings.date_order:
            return {self.settings.date_order}
        return _conventions(
            self._evidence, date_readings, {"day-first", "month-first", "year-first"}
        )

    @cached_property
    def codes(self) -> dict[float, bool]:
        """Each usual code for no value in this column, and whether it looks like a measurement."""
        readings = filter(None, map(number_readings, self._evidence))
        return codes_among([min(each.values(), key=abs) for each in readings])

    @cached_property
    def half_converted(self) -> bool:
        """Whether Excel seems to have swapped day and month in this column.

        Excel in another locale converts the dates that are valid when swapped, and leaves the rest
        as text.
        """
        stored = [date_readings(cell) for cell in self._evidence if isinstance(cell, StoredDate)]
        if not stored or any(date.day > 12 for each in stored for date in each.values()):
            return False
        typed = [date_readings(cell) for cell in self.cells if not isinstance(cell, StoredDate)]
        orders = [each.keys() & {"day-first", "month-first"} for each in typed]
        return max(map(len, orders), default=0) == 1


def _conventions(
    cells: Iterable[str], read: Callable[[str], Mapping[str, object]], possible: set[str]
) -> set[str]:
    """Return the conventions that fit every cell, or all of them if the cells disagree."""
    fitting = possible.intersection(
        *(readings for cell in set(cells) if (readings := read(cell)) and ANY not in readings)
    )
    return fitting or possible


def _word(text: str) -> str | float:
    """Normalise a cell: 2, 2.0 and "2,0" match, as do Front_Elevation and "front elevation"."""
    numbers = list(number_readings(text).values())
    return numbers[0] if numbers else fold(text.replace("_", " ")).removesuffix(".")


class Words(dict[str | float, T]):
    """A mapping from the normalised words of a column to their meanings.

    `foreign` holds the words that the site has given a meaning which this job lacks.
    """

    def __init__(self, meanings: Mapping[str, T], foreign: Mapping[str, str] = {}) -> None:
        super().__init__({_word(word): meaning for word, meaning in meanings.items()})
        self.foreign = {_word(word): meaning for word, meaning in foreign.items()}


@dataclass
class Row:
    """One row of a sheet. Its methods parse a cell, and add to `problems` if the cell is bad."""

    origin: str
    line: int  # as a spreadsheet numbers it
    index: int  # into each column's cells
    columns: Mapping[str, Column]
    settings: ExportSettings
    problems: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)

    def fault(self, cause: str, question: Question | None = None) -> None:
        """Record a problem with the row."""
        self.problems.append(Finding(self.origin, cause, question=question))

    def reject(self, column: str, cause: str, question: Question | None = None) -> None:
        """Record a problem with one cell, quoting its header and content."""
        self.fault(f"{self._quoted(column)} {cause}", question)

    def _quoted(self, column: str) -> str:
        header, source = self.columns[column].header, self.columns[column].sources.get(self.index)
        return f"{printable(header)} {quote(self.raw(column))}" + (
            f", from row {source}," if source else ""
        )

    def _is_site_code(self, column: str) -> bool:
        listed = self.settings.codes
        codes = (*listed.get(column, ()), *(() if column in _IDS else listed.get(EVERY_COLUMN, ())))
        return bool(codes) and _word(self.raw(column)) in map(_word, codes)

    def raw(self, column: str) -> str:
        """Return the cell unparsed, or "" if the sheet lacks the column."""
        return self.columns[column].cells[self.index] if column in self.columns else ""

    def text(self, column: str) -> str | None:
        """Return the cell, or None if it is blank or a placeholder such as "n/a"."""
        word = fold(cell := self.raw(column))
        return None if is_missing(word) or word in _NONE or self._is_site_code(column) else cell

    def _measurement(self, column: str) -> str | None:
        text = self.text(column)
        return None if text is None or is_missing_measurement(fold(text)) else text

    def identifier(self, column: str) -> str | None:
        """Return an id, recording a problem if a spreadsheet corrupted it, as in 1.2E+11."""
        text = self.text(column)
        if text and _SPOILED_ID.fullmatch(text):
            self.reject(column, "was spoiled by a spreadsheet; format the column as text")
        return text and str(text)

    def number(
        self,
        column: str,
        *,
        within: tuple[float, float] = (-math.inf, math.inf),
        units: Sequence[str] = (),
    ) -> float | None:
        """Parse a number with either decimal mark, optionally followed by one of `units`.

        `within` only resolves ambiguity: 43.125 D cannot be forty-three thousand.
        """
        if (text := self._measurement(column)) is None:
            return None
        if isinstance(text, StoredNumber):
            return float(text)
        text = fold(text)
        unit = next((unit for unit in units if text.endswith(unit)), "")
        readings = number_readings(text.removesuffix(unit))
        if not readings:
            self.reject(column, "is not a number; if it means no value, list it under `missing`")
            return None
        values = set(readings.values())
        possible = {value for value in values if within[0] <= value <= within[1]}
        if len(possible) < 2:
            return min(possible or values, key=abs)
        if len(marks := self.columns[column].decimal) == 1:
            return readings[next(iter(marks))]
        if "." in text and self.columns[column].comma_separated:
            return readings["point"]
        either = " or ".join(f"{value:g}" for value in sorted(values))
        self.reject(column, f"could be {either}; set `decimal` to point or comma")
        return None

    def measure(self, column: str, quantity: Quantity) -> float | None:
        """Parse a measurement, and reject it if it is outside the quantity's possible range."""
        value = self.number(
            column, within=(quantity.low, quantity.high), units=quantity.unit_spellings
        )
        if value is None:
            return None
        written, value = value, abs(value) if quantity.magnitude else value
        cause = quantity.fault(value)
        if self.settings.missing != ():
            if cause and (written in NUMERIC_CODES or written in SMALL_CODES):
                return None
            in_doubt = written in NUMERIC_CODES and column not in self.settings.codes
            if in_doubt and not self._accepts(column, written):
                return None
        if cause:
            self.reject(column, cause)
            return None
        return value

    def _accepts(self, column: str, code: float) -> bool:
        """Question a possible measurement that is also a usual code. True if it is kept."""
        found = self.columns[column].codes
        codes = sorted({code, *(each for each, ordinary in found.items() if not ordinary)})
        advice = (
            f"if it is a code for no value, set `missing: {{{column}: "
            f"[{', '.join(f'{each:g}' for each in codes)}]}}`; if it is a measurement, "
            f"`missing: {{{column}: []}}`"
        )
        if found.get(code):
            reading = "is read as a measurement, since others are near it"
        elif not self.settings.infer:  # a private run would drop the whole row for a problem
            reading = "is read as absent, since no other row may decide it"
        else:
            self.reject(column, f"is in doubt: {advice}", PossibleCode(column, f"{code:g}"))
            return False
        self.warnings.append(Finding(self.origin, f"{self._quoted(column)} {reading}; {advice}"))
        return bool(found.get(code))

    def date(self, column: str, *, needed: bool = True) -> datetime.date | None:
        """Parse a date. An unreadable one is recorded as a problem only if it is `needed`."""
        if (text := self._measurement(column)) is None:
            return None
        if isinstance(text, StoredDate) and self.columns[column].half_converted:
            if needed:
                self.reject(
                    column,
                    "may have had its day and month swapped by Excel, which left this column's "
                    "other dates as text; check them, and write them all like 2021-04-23",
                )
            return None
        readings = date_readings(text)
        orders = self.columns[column].date_orders | {ANY}
        fitting = {order: date for order, date in readings.items() if order in orders}
        if len(dates := set(fitting.values())) == 1:
            return dates.pop()
        if needed and dates:
            either = " or ".join(f"{date.day} {date:%B %Y}" for date in fitting.values())
            self.reject(column, f"could be {either}; set `date_order` to {' or '.join(fitting)}")
        elif needed and readings:
            self.reject(column, f"is not {self.settings.date_order}, as `date_order` says")
        elif needed and is_impossible_date(text):
            self.reject(column, "is not a date that exists")
        elif needed:
            self.reject(column, "is not a date; write it like 2021-04-23")
        return None

    def time(self, column: str) -> datetime.time | None:
        if (text := self.text(column)) is None:
            return None
        if (time := time_of_day(text)) is None:
            self.reject(column, "is not a time; write it like 14:05")
        return time

    def choice(self, column: str, words: Words[T]) -> T | None:
        """Return the meaning of the cell in `words`, rejecting an unknown word."""
        cell = self.raw(column)
        meaning = words.foreign.get(word := _word(cell))
        if word in words and not meaning:
            return words[word]
        if not meaning and (is_missing(fold(cell)) or self._is_site_code(column)):
            return None
        known = tuple(each for each in dict.fromkeys(words.values()) if isinstance(each, str))
        cause = f"is not one of {', '.join(known)}{suggestion(meaning or cell, known)}; correct it"
        if meaning:
            cause = (
                f"means {quote(meaning)}, which {cause} under `words: {column}:`. If it is another "
                f"job's class, list a meaning for each job, as in [{printable(meaning)}, unknown]"
            )
        else:
            cause += f", or say what it means under `words: {column}:`"
        self.reject(column, cause, UnknownWord(column, str(cell), known))
        return None

    def file(self, column: str, files: ExportFiles) -> Path | None:
        """Return the path of the file that the cell names."""
        try:
            return files.find(name) if (name := self.text(column)) else None
        except FileNameError as error:
            self.reject(column, str(error))
            return None
