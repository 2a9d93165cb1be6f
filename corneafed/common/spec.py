"""Validated, serialisable data. Recipes, queries and saved models are all trees of `Spec`."""

import datetime
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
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

from corneafed.common.plugin_loading import plugin_parts

_ARRAY = "$array"
_CHECKSUM = "$sha256"
_LENGTH_BYTES = 8

OMIT_NONE = object()
"""Annotates a field that is not stored while it is None, so that adding it changes no hash."""


class Spec(BaseModel):
    """An immutable pydantic model that may hold arrays, and that rejects unknown fields."""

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
    """A spec whose concrete class is chosen by its `kind` when it is loaded.

    Only classes in the reader's own registry or plug-ins are built, so a message or file cannot
    bring code.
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
        known |= plugin_parts(kind, cls) if info.context else {}
        if not isinstance(kind, str) or kind not in known:
            given = "missing" if kind is None else repr(kind)
            raise ValueError(f"kind is {given}; it must be one of {', '.join(sorted(known))}")
        return known[kind].model_validate(fields, context=info.context)


Registry = Iterable[type[Variant]]
Migration = Callable[[Any], Any]
"""Converts stored data (dictionaries and lists) from any released format to the current one."""
S = TypeVar("S", bound=Spec)
T = TypeVar("T", bound=Spec)


def build_registry(classes: Iterable[type[Variant]]) -> tuple[type[Variant], ...]:
    """Return the distinct classes.

    Raises `TypeError` if two share a `kind`, because a reader could then build the wrong one.
    """
    by_kind: dict[str, type[Variant]] = {}
    for each in classes:
        if (first := by_kind.setdefault(each.kind, each)) is not each:
            names = " and ".join(f"{cls.__module__}.{cls.__name__}" for cls in (first, each))
            raise TypeError(f"{names} both have the kind {each.kind!r}")
    return tuple(by_kind.values())


def rewrite(spec: S, cls: type[T], change: Callable[[T], T]) -> S:
    """Return a copy of `spec` with `change` applied to every `cls`, at any depth."""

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
    """Return every distinct instance of `cls` in `spec`, at any depth."""
    distinct: dict[T, T] = {}
    rewrite(spec, cls, lambda each: distinct.setdefault(each, each))
    return list(distinct)


def children(value: object) -> list[object]:
    """Return the fields of a spec, or the values of a collection. Anything else has none."""
    if isinstance(value, Spec):
        return [each for _, each in value]
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, tuple | list) else []


def within(value: object) -> Iterator[object]:
    """Yield `value` and all that it holds. Unlike `find`, it looks inside what it has found."""
    yield value
    for child in children(value):
        yield from within(child)


def split(spec: Spec, *, indent: int | None = None, checksum: bool = True) -> tuple[str, bytes]:
    """Serialise a spec as JSON text, and the arrays that it refers to as safetensors.

    With `checksum`, text that refers to arrays gets a hash of both parts, which `join` verifies.
    """
    arrays: dict[str, np.ndarray] = {}

    def plain(value: object) -> object:
        if isinstance(value, np.ndarray):
            key = str(len(arrays))
            arrays[key] = np.asarray(value, order="C")
            return {_ARRAY: key}
        if isinstance(value, Spec):
            fields = type(value).model_fields
            kind = {"kind": value.kind} if isinstance(value, Variant) else {}
            return kind | {
                fields[name].alias or name: each
                for name, each in value
                if each is not None or OMIT_NONE not in fields[name].metadata
            }
        if is_dataclass(value):
            return vars(value)
        if isinstance(value, PurePath | datetime.date):
            return str(value)
        raise TypeError(f"a spec cannot hold a {type(value).__name__}")

    text, tensors = json.dumps(spec, default=plain, indent=indent), safetensors.numpy.save(arrays)
    if checksum and arrays:
        data = json.loads(text)
        text = json.dumps(data | {_CHECKSUM: _checksum(data, tensors)}, indent=indent)
    return text, tensors


def _checksum(data: Mapping[str, Any], tensors: bytes) -> str:
    """The JSON is hashed as parsed, so that a change of line endings does no harm."""
    content = {key: value for key, value in data.items() if key != _CHECKSUM}
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    digest.update(tensors)
    return digest.hexdigest()


def join(
    cls: type[S],
    text: str | bytes,
    tensors: bytes,
    registry: Registry = (),
    migrate: Migration | None = None,
) -> S:
    """Rebuild a spec from the output of `split`. Raises `ValueError` if its checksum fails."""
    stored = json.loads(text)
    checked = isinstance(stored, dict) and _CHECKSUM in stored
    if checked and stored[_CHECKSUM] != _checksum(stored, tensors):
        raise ValueError(
            "its description and its arrays do not match their checksum. One of them was altered, "
            "or comes from another run."
        )
    arrays = safetensors.numpy.load(tensors)

    def restore(node: Mapping[str, Any]) -> object:
        return arrays[node[_ARRAY]] if _ARRAY in node else node

    data = json.loads(text, object_hook=restore)
    if checked:
        del data[_CHECKSUM]
    return cls.model_validate(migrate(data) if migrate else data, context=tuple(registry))


def pack(spec: Spec, *, checksum: bool = False) -> bytes:
    """Serialise a spec and its arrays as one byte string. Give a file a `checksum`.

    Jobs, queries and cached features are known by these bytes, so the default adds nothing.
    """
    text, tensors = split(spec, checksum=checksum)
    return framed(text.encode(), tensors)


def framed(header: bytes, tensors: bytes) -> bytes:
    """Concatenate the header's length, the header and the tensors: the layout of `pack`."""
    return b"".join([len(header).to_bytes(_LENGTH_BYTES), header, tensors])


def digest_of(spec: Spec) -> bytes:
    """Return the SHA-256 of the packed spec."""
    return hashlib.sha256(pack(spec)).digest()


def unpack(
    cls: type[S], message: bytes, registry: Registry = (), migrate: Migration | None = None
) -> S:
    """Rebuild a spec from the output of `pack`."""
    end = _LENGTH_BYTES + int.from_bytes(message[:_LENGTH_BYTES])
    return join(cls, message[_LENGTH_BYTES:end], message[end:], registry, migrate)
