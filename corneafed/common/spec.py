"""Plain, checked data. Recipes, queries and saved models are all trees of `Spec`."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass
from pathlib import PurePath
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import safetensors.numpy
from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    ValidationInfo,
    model_validator,
)

_ARRAY = "$array"
_LENGTH_BYTES = 8


class Spec(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        arbitrary_types_allowed=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
        validate_by_name=True,  # an alias is the key under which a field is stored
    )


class Variant(Spec):
    """A spec that stands for one of several classes, told apart by `kind`.

    Only kinds in the reader's own vocabulary are built, so a message or file cannot name code.
    """

    kind: ClassVar[str]

    @model_validator(mode="wrap")
    @classmethod
    def _choose_class(
        cls, data: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        if not isinstance(data, dict) or (hasattr(cls, "kind") and "kind" not in data):
            return handler(data)
        known = {each.kind: each for each in info.context or () if issubclass(each, cls)}
        fields = dict(data)
        kind = fields.pop("kind", None)
        if not isinstance(kind, str) or kind not in known:
            given = "missing" if kind is None else repr(kind)
            raise ValueError(f"kind is {given}; it must be one of {', '.join(sorted(known))}")
        return known[kind].model_validate(fields, context=info.context)


Registry = Iterable[type[Variant]]
Migration = Callable[[Any], Any]
"""From stored data of any released format, as dictionaries and lists, to today's."""
S = TypeVar("S", bound=Spec)
T = TypeVar("T", bound=Spec)


def build_registry(classes: Iterable[type[Variant]]) -> tuple[type[Variant], ...]:
    """The distinct classes. Two of one `kind` are an error: a reader could build the wrong one."""
    by_kind: dict[str, type[Variant]] = {}
    for each in classes:
        if (first := by_kind.setdefault(each.kind, each)) is not each:
            names = " and ".join(f"{it.__module__}.{it.__name__}" for it in (first, each))
            raise TypeError(f"{names} both have the kind {each.kind!r}")
    return tuple(by_kind.values())


def rewrite(spec: S, cls: type[T], change: Callable[[T], T]) -> S:
    """A copy of `spec` in which every `cls`, at any depth, has been through `change`."""

    def walk(value: Any) -> Any:
        if isinstance(value, cls):
            return change(value)
        if isinstance(value, Spec):
            return value.model_copy(update={name: walk(field) for name, field in value})
        if isinstance(value, dict):
            return {key: walk(each) for key, each in value.items()}
        return tuple(map(walk, value)) if isinstance(value, tuple) else value

    return walk(spec)


def find(spec: Spec, cls: type[T]) -> list[T]:
    """Every distinct `cls` in `spec`, at any depth."""
    found: dict[T, T] = {}
    rewrite(spec, cls, lambda each: found.setdefault(each, each))
    return list(found)


def split(spec: Spec, *, indent: int | None = None) -> tuple[str, bytes]:
    """A spec as JSON text, and the arrays that it refers to as safetensors."""
    arrays: dict[str, np.ndarray] = {}

    def plain(value: object) -> object:
        if isinstance(value, np.ndarray):
            key = str(len(arrays))
            arrays[key] = np.asarray(value, order="C")
            return {_ARRAY: key}
        if isinstance(value, Spec):
            fields = type(value).model_fields
            kind = {"kind": value.kind} if isinstance(value, Variant) else {}
            return kind | {fields[name].alias or name: each for name, each in value}
        if is_dataclass(value):
            return vars(value)
        if isinstance(value, PurePath):
            return str(value)
        raise TypeError(f"a spec cannot hold a {type(value).__name__}")

    return json.dumps(spec, default=plain, indent=indent), safetensors.numpy.save(arrays)


def join(
    cls: type[S],
    text: str | bytes,
    tensors: bytes,
    registry: Registry = (),
    migrate: Migration | None = None,
) -> S:
    """The inverse of `split`."""
    arrays = safetensors.numpy.load(tensors)

    def restore(node: Mapping[str, Any]) -> object:
        return arrays[node[_ARRAY]] if _ARRAY in node else node

    data = json.loads(text, object_hook=restore)
    return cls.model_validate(migrate(data) if migrate else data, context=tuple(registry))


def pack(spec: Spec) -> bytes:
    text, tensors = split(spec)
    return framed(text.encode(), tensors)


def framed(header: bytes, tensors: bytes) -> bytes:
    return b"".join([len(header).to_bytes(_LENGTH_BYTES), header, tensors])


def digest_of(spec: Spec) -> bytes:
    return hashlib.sha256(pack(spec)).digest()


def unpack(
    cls: type[S], message: bytes, registry: Registry = (), migrate: Migration | None = None
) -> S:
    """The inverse of `pack`."""
    end = _LENGTH_BYTES + int.from_bytes(message[:_LENGTH_BYTES])
    return join(cls, message[_LENGTH_BYTES:end], message[end:], registry, migrate)
