"""Checks the arguments of a public function against its annotations."""

import functools
import inspect
import numbers
import os
import types
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin

import numpy as np

from corneafed.api.tables import DataFrame
from corneafed.common.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")

_WORDS: dict[Any, str] = {
    str: "text",
    Path: "a path",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    Mapping: "a dict",
    DataFrame: "a DataFrame",
    Callable: "a function",
    types.NoneType: "None",
}
_LIKE: dict[Any, type] = {int: numbers.Integral, float: numbers.Real}


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` raise `InputError`, before it does anything, for an argument's wrong type."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checking(*args: P.args, **kwargs: P.kwargs) -> R:
        given = signature.bind(*args, **kwargs)
        for name, value in given.arguments.items():
            if (hint := signature.parameters[name].annotation) is not inspect.Parameter.empty:
                given.arguments[name] = as_type(value, hint, f"`{name}`")
        return function(*given.args, **given.kwargs)

    return checking


def as_type(value: object, hint: Any, name: str) -> Any:
    """Return `value` in Python's own types, or raise `InputError` if it does not fit `hint`."""
    if isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, os.PathLike):
        value = Path(os.fsdecode(value))
    if isinstance(value, str | Path) and "\0" in str(value):
        raise InputError(f"{name} holds a null character.")
    options = get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)
    for option in options:
        kind = get_origin(option) or option
        if kind is Sequence and _is_several(value):
            items: Any = value
            return [as_type(each, get_args(option)[0], f"Each of {name}") for each in items]
        if kind is not Sequence and _is(value, kind):
            return value
    *others, last = dict.fromkeys(_WORDS.get(get_origin(o) or o, "a list") for o in options)
    wanted = f"{', '.join(others)} or {last}" if others else last
    raise InputError(f"{name} should be {wanted}, not {type_name(value)}.")


def type_name(value: object) -> str:
    """The value itself may be long, or hold patients' data."""
    return "None" if value is None else f"of type {type(value).__name__}"


def _is(value: object, kind: Any) -> bool:
    return kind is bool if isinstance(value, bool) else isinstance(value, _LIKE.get(kind, kind))


def _is_several(value: object) -> bool:
    single = str | bytes | Mapping | DataFrame
    return isinstance(value, Collection | Iterator) and not isinstance(value, single)
