"""Validates a user's file against a `Spec`, and reports faults by the file's own keys."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from corneafed.common.errors import InputError
from corneafed.common.plugin_loading import plugin_parts
from corneafed.common.spec import Registry, S, Variant
from corneafed.common.text import nearest, quote

_EXPECTED = {
    "model_type": "should hold `key: value` lines",
    "dict_type": "should hold `key: value` lines",
    "tuple_type": "should be a list, like [a, b]",
    "list_type": "should be a list, like [a, b]",
    "float_parsing": "should be a number, like 0.5",
    "int_parsing": "should be a whole number",
    "bool_parsing": "should be yes or no",
    "string_type": "should be text",
    "path_type": "should be a path",
}


def validate(cls: type[S], data: object, source: str, registry: Registry = ()) -> S:
    """Build `cls` from `data`, or raise one `InputError` that lists every fault in `source`."""
    registry = tuple(registry)
    try:
        return cls.model_validate(data, context=registry)
    except ValidationError as error:
        causes: dict[str, list[str]] = {}
        for fault in error.errors():
            path, keys = _locate(cls, data, fault, registry)
            causes.setdefault(path or "the file", []).append(_cause(fault, keys))
        # For a union, report only the deepest fault: that is the type the user meant.
        lines = [
            f"{path}: {', or '.join(dict.fromkeys(each))}"
            for path, each in causes.items()
            if not any(other.startswith((f"{path}.", f"{path}[")) for other in causes)
        ]
        raise InputError("\n  ".join([f"{source} cannot be used as it is:", *lines])) from error


def _cause(fault: ErrorDetails, keys: Sequence[str]) -> str:
    if fault["type"] == "missing":
        return "is missing"
    if fault["type"] == "extra_forbidden":
        if near := nearest(str(fault["loc"][-1]), keys):
            return f"unknown key (did you mean '{near}'?)"
        return f"unknown key; the keys here are {', '.join(keys)}" if keys else "unknown key"
    if fault["type"] == "value_error":
        return fault["msg"].removeprefix("Value error, ")
    cause = _EXPECTED.get(fault["type"], fault["msg"].removeprefix("Input "))
    if fault["input"] is None:
        return f"is empty but {cause}"
    return f"{quote(fault['input'])} {cause}" if isinstance(fault["input"], str) else cause


def _locate(
    cls: type[BaseModel], data: Any, fault: ErrorDetails, registry: Sequence[type[Variant]]
) -> tuple[str, list[str]]:
    """Return a fault's key path as the file spells it, and the keys allowed at that level."""
    path, keys = "", []
    annotations: list[Any] = [cls]
    for depth, step in enumerate(fault["loc"], start=1):
        shapes = [shape for each in annotations for shape in _shapes(each, data, registry)]
        fields = [shape.model_fields for shape in shapes if hasattr(shape, "model_fields")]
        annotations = [arg for shape in shapes for arg in get_args(shape)]
        if isinstance(data, list | tuple) and isinstance(step, int) and step < len(data):
            path, data = f"{path}[{step + 1}]", data[step]
        elif (isinstance(data, dict) and step in data) or (
            fault["type"] == "missing" and depth == len(fault["loc"])
        ):
            path, keys = f"{path}.{step}", [name for each in fields for name in each]
            annotations += [
                field.annotation
                for each in fields
                for name, field in each.items()
                if step in (name, field.alias)
            ]
            data = data.get(step) if isinstance(data, dict) else None
        else:  # pydantic's name for a member of a union
            annotations = shapes
    return path.removeprefix("."), keys


def _shapes(annotation: Any, data: object, registry: Sequence[type[Variant]]) -> Iterator[Any]:
    """Yield the model classes and container types that an annotation allows."""
    origin = get_origin(annotation)
    if isinstance(origin, type) and hasattr(origin, "__iter__"):
        yield annotation
    elif origin:
        for member in get_args(annotation):
            yield from _shapes(member, data, registry)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        kind = data.get("kind") if isinstance(data, dict) else None
        chosen: list[Any] = [
            each for each in registry if issubclass(each, annotation) and each.kind == kind
        ]
        chosen += [each for name, each in plugin_parts(kind, annotation).items() if name == kind]
        yield from chosen or [annotation]
