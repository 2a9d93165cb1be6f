"""Plain, checked data. Recipes, queries and saved models are all trees of `Spec`."""

import json
from collections.abc import Iterable, Mapping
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
            raise ValueError(f"kind is {kind!r}; it must be one of {', '.join(sorted(known))}")
        return known[kind].model_validate(fields, context=info.context)


Vocabulary = Iterable[type[Variant]]
S = TypeVar("S", bound=Spec)


def split(spec: Spec, *, indent: int | None = None) -> tuple[str, bytes]:
    """A spec as JSON text, and the arrays that it refers to as safetensors."""
    arrays: dict[str, np.ndarray] = {}

    def plain(value: object) -> object:
        if isinstance(value, np.ndarray):
            key = str(len(arrays))
            arrays[key] = np.asarray(value, order="C")
            return {_ARRAY: key}
        if isinstance(value, Spec):
            return ({"kind": value.kind} if isinstance(value, Variant) else {}) | dict(value)
        if isinstance(value, PurePath):
            return str(value)
        raise TypeError(f"a spec cannot hold a {type(value).__name__}")

    return json.dumps(spec, default=plain, indent=indent), safetensors.numpy.save(arrays)


def join(cls: type[S], text: str | bytes, tensors: bytes, vocabulary: Vocabulary = ()) -> S:
    arrays = safetensors.numpy.load(tensors)

    def restore(node: Mapping[str, Any]) -> object:
        return arrays[node[_ARRAY]] if _ARRAY in node else node

    return cls.model_validate(json.loads(text, object_hook=restore), context=tuple(vocabulary))


def pack(spec: Spec) -> bytes:
    text, tensors = split(spec)
    header = text.encode()
    return b"".join([len(header).to_bytes(_LENGTH_BYTES), header, tensors])


def unpack(cls: type[S], message: bytes, vocabulary: Vocabulary = ()) -> S:
    end = _LENGTH_BYTES + int.from_bytes(message[:_LENGTH_BYTES])
    return join(cls, message[_LENGTH_BYTES:end], message[end:], vocabulary)
