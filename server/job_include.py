"""Reads the `include` of a job file, and refuses one that no patient could meet."""

import datetime
import re
from collections.abc import Mapping
from typing import Any

from corneafed.common.errors import InputError
from corneafed.common.text import fold, quote, suggestion
from corneafed.common.validation import validate
from corneafed.data.exports.added import DEMOGRAPHICS
from corneafed.data.exports.cases import SEXES
from corneafed.data.exports.inputs import Category, Picture
from corneafed.data.exports.quantities import AGE, Quantity
from corneafed.data.include import Include, Range
from corneafed.tasks.base import Task
from corneafed.tasks.declared.vocabulary import known_as

_EYES = "eyes"


def parse_include(given: Mapping[str, Any], task: Task, where: str) -> Include | None:
    """Return the criteria, or None if there are none. Errors start with `where`."""
    columns = {n: each for n, each in task.columns.items() if not isinstance(each, Picture)}
    keys = list(dict.fromkeys([*DEMOGRAPHICS, "date", _EYES, *columns]))
    fields: dict[str, Any] = {"numbers": {}, "categories": {}}
    for key, value in given.items():
        name = key if key in keys else known_as(key) or key
        at = f"{where}, include, {quote(key)[1:-1]}"
        if name not in keys:
            raise InputError(
                f"{where}: include cannot choose by {quote(key)}; it can by {', '.join(keys)}, or "
                f"by a number or category under `inputs`{suggestion(key, keys)}"
            )
        if name == "date":
            fields[name] = _dates(value, at)
        elif name == "age":
            fields[name] = _ages(value, at)
        elif name == "sex":
            sexes = {SEXES.get(fold(each)) for each in _words(value, at)}
            if None in sexes or len(sexes) > 1:
                raise InputError(f"{at}: should be female or male.")
            fields[name] = sexes.pop()
        elif name == _EYES:
            if value not in ("one", "both"):
                raise InputError(f"{at}: should be one, for one eye of each patient, or both.")
            fields["one_eye"] = value == "one"
        elif isinstance(column := columns[name], Category):
            fields["categories"][name] = _values(value, column, at)
        else:
            fields["numbers"][name] = _numbers(value, column, at)
    include = validate(Include, fields, f"{where}, include")
    return None if include == Include() else include


def _ends(value: Any, at: str, example: str) -> dict[str, Any]:
    if not (isinstance(value, list | tuple) and len(value) == 2):
        raise InputError(f"{at}: should be a range, like {example}. Write null for an open end.")
    return {"low": value[0], "high": value[1]}


def _numbers(value: Any, possible: Quantity, at: str) -> Range[float]:
    wanted = validate(Range[float], _ends(value, at, "[10, 19]"), at)
    low = possible.low if wanted.low is None else max(wanted.low, possible.low)
    if low > possible.high or low not in wanted:
        scale = f"{possible.low:g} to {possible.high:g} {possible.unit}".strip()
        raise InputError(f"{at}: nobody could be chosen, since its values are {scale}.")
    return wanted


def _ages(value: Any, at: str) -> Range[float]:
    wanted = _numbers(value, AGE, at)
    if any(end % 1 for end in (wanted.low, wanted.high) if end):
        raise InputError(f"{at}: should be in whole years. Someone of 19½ counts as 19.")
    return wanted


def _dates(value: Any, at: str) -> Range[datetime.date]:
    def day(end: Any, of_year: str) -> datetime.date | None:
        text = f"{end}-{of_year}" if re.fullmatch(r"[0-9]{4}", str(end)) else str(end)
        try:
            return None if end is None else datetime.date.fromisoformat(text)
        except ValueError:
            raise InputError(
                f"{at}: {quote(text)} is not a year, or a day like 2024-12-31."
            ) from None

    ends = _ends(value, at, "[2020-01-01, 2024-12-31]")
    days = {"low": day(ends["low"], "01-01"), "high": day(ends["high"], "12-31")}
    wanted = validate(Range[datetime.date], days, at)
    if wanted.low and wanted.low > datetime.date.today():
        raise InputError(f"{at}: nobody could be chosen, since {wanted.low} is still to come.")
    return wanted


def _words(value: Any, at: str) -> list[str]:
    words = value if isinstance(value, list) else [value]
    if not words or not all(isinstance(each, str) for each in words):
        raise InputError(f"{at}: should be a value, or a list of values.")
    return words


def _values(value: Any, category: Category, at: str) -> tuple[str, ...]:
    wanted = {fold(word): word for word in _words(value, at)}
    for word in wanted.keys() - set(map(fold, category.values)):
        raise InputError(
            f"{at}: {quote(wanted[word])} is not one of {', '.join(category.values)}"
            f"{suggestion(word, category.values)}"
        )
    return tuple(each for each in category.values if fold(each) in wanted)
