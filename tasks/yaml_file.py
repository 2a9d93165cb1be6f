"""Job, site and recipe files: YAML as people type it, checked against a `Spec`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from core.errors import InputError
from core.spec import S, Variant, Vocabulary
from tasks.exports.settings import QUOTE_BACKSLASHES
from tasks.exports.text import MEGABYTE, decode, nearest, quote, read_bytes

MAX_YAML_BYTES = MEGABYTE // 4
MAX_VALUES = 50_000  # with aliases expanded
_MAX_DEPTH = 32
_NULLS = {"", "~", "null", "Null", "NULL"}
_QUOTED_WINDOWS_PATH = re.compile(r'"((?:[A-Za-z]:|\.\.?|\\\\[\w.$-]+)\\(?!\\)[^"\n]*)"')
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


class _Composer(yaml.BaseLoader):
    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        """In "C:\\new\\table" the backslashes are not escapes."""
        path = _QUOTED_WINDOWS_PATH.match(self.buffer, self.pointer)
        if not path:
            return super().scan_flow_scalar(style)
        start = self.get_mark()
        self.forward(len(path[0]))
        return yaml.ScalarToken(path[1], False, start, self.get_mark(), style)


def read_yaml(path: Path) -> object:
    """Mappings, lists, None and text. A scalar stays as typed until `validate` gives it a type.

    So `no`, `007` and `1e-5` are words where a word belongs, and false, 7 and 0.00001 elsewhere.
    """
    text = decode(read_bytes(path, limit=MAX_YAML_BYTES))
    if text is None:
        raise InputError(f"{path} is not text; save it as UTF-8")
    try:
        root = yaml.compose(text.replace("\u00a0", " "), _Composer)  # pasted from a web page
        return None if root is None else _plain(root, iter(range(MAX_VALUES)), depth=0)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}, {_syntax_fault(error)}") from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{path}, line {line}: it holds a control character") from error
    except (ValueError, OverflowError) as error:  # an escape that is no character
        raise InputError(f"{path}: {QUOTE_BACKSLASHES}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested more than {_MAX_DEPTH} deep") from error


def _plain(node: yaml.Node, budget: Iterator[int], depth: int) -> object:
    if next(budget, None) is None or depth > _MAX_DEPTH:
        raise _fault(node, f"past the limit of {MAX_VALUES:,} values, {_MAX_DEPTH} deep")
    if node.tag.rpartition(":")[2] not in ("str", "seq", "map", "int", "float", "bool"):
        raise _fault(node, "tags are not read; put quotes around a value that starts with !")
    if isinstance(node, yaml.ScalarNode):
        return None if node.style is None and node.value in _NULLS else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(each, budget, depth + 1) for each in node.value]
    merged: dict[str, object] = {}
    own: dict[str, object] = {}
    for key, child in node.value:
        value = _plain(child, budget, depth + 1)
        if not isinstance(key, yaml.ScalarNode):
            raise _fault(key, "a key must be a word")
        if key.value in own:
            raise _fault(key, f"the key {quote(key.value)} is a duplicate")
        if key.value != "<<":
            own[key.value] = value
            continue
        for base in value if isinstance(value, list) else [value]:
            if not isinstance(base, dict):
                raise _fault(key, "<< merges only `key: value` lines")
            merged = base | merged
    return merged | own


def _fault(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _syntax_fault(error: yaml.MarkedYAMLError) -> str:
    problem, context = error.problem or "", error.context or ""
    mark = error.problem_mark or error.context_mark
    if "'\\t'" in problem:
        problem = "it has a tab; YAML needs spaces"
    elif "escape" in problem + context or "hexadecimal" in problem:
        problem = QUOTE_BACKSLASHES
    elif "mapping values" in problem:
        problem = "check the indentation, and put quotes around a value that holds ': '"
    elif error.context_mark:
        problem += f" ({context} from line {error.context_mark.line + 1})"
    return f"line {mark.line + 1 if mark else 1}: {problem}"


def validate(cls: type[S], data: object, source: str, vocabulary: Vocabulary = ()) -> S:
    vocabulary = tuple(vocabulary)
    try:
        return cls.model_validate(data, context=vocabulary)
    except ValidationError as error:
        causes: dict[str, list[str]] = {}
        for fault in error.errors():
            path, keys = _locate(cls, data, fault, vocabulary)
            causes.setdefault(path or "the file", []).append(_cause(fault, keys))
        # Of a union's members, report the one that the value was meant for: it got further in.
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
    cls: type[BaseModel], data: Any, fault: ErrorDetails, vocabulary: Sequence[type[Variant]]
) -> tuple[str, list[str]]:
    """A fault's key path as the file spells it, and the keys allowed beside its last key."""
    path, keys = "", []
    annotations: list[Any] = [cls]
    for depth, step in enumerate(fault["loc"], start=1):
        shapes = [shape for each in annotations for shape in _shapes(each, data, vocabulary)]
        fields = [shape.model_fields for shape in shapes if hasattr(shape, "model_fields")]
        annotations = [arg for shape in shapes for arg in get_args(shape)]
        if isinstance(data, list | tuple) and isinstance(step, int) and step < len(data):
            path, data = f"{path}[{step + 1}]", data[step]
        elif (isinstance(data, dict) and step in data) or (
            fault["type"] == "missing" and depth == len(fault["loc"])
        ):
            path, keys = f"{path}.{step}", [name for each in fields for name in each]
            annotations += [each[step].annotation for each in fields if step in each]
            data = data.get(step) if isinstance(data, dict) else None
        else:  # pydantic's name for a member of a union
            annotations = shapes
    return path.removeprefix("."), keys


def _shapes(annotation: Any, data: object, vocabulary: Sequence[type[Variant]]) -> Iterator[Any]:
    """The models and containers that an annotation stands for."""
    origin = get_origin(annotation)
    if isinstance(origin, type) and hasattr(origin, "__iter__"):
        yield annotation
    elif origin:
        for member in get_args(annotation):
            yield from _shapes(member, data, vocabulary)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        kind = data.get("kind") if isinstance(data, dict) else None
        chosen: list[Any] = [
            each for each in vocabulary if issubclass(each, annotation) and each.kind == kind
        ]
        yield from chosen or [annotation]
