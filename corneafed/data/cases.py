"""What a site holds: cases, their inputs, and the targets that they are labelled for."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal, Protocol, Self

from pydantic import Field, model_validator

from corneafed.common.arrays import Pixels
from corneafed.common.spec import OMIT_NONE, Spec

Eye = Literal["OD", "OS"]
_IS = "="


def level(category: str, value: str) -> str:
    """Name the input that a case has if its `category` is `value`.

    Each value is an input of its own, so that the minimum covers the patients who have a rare one.
    """
    return f"{category}{_IS}{value}"


def column_of(name: str) -> str:
    """Return the category of an input that `level` named, or else the name itself."""
    return name.partition(_IS)[0]


class ImageInput(Protocol):
    """An image input, read only when it is needed. Both methods raise `InputError`."""

    def digest(self) -> str:
        """Return a hash of everything that the pixels depend on, for use as a cache key."""

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        """Return the image resized to `(size, size, channels)`.

        `crop` keeps a central square whose side is that fraction of the shorter side. Without it,
        the whole image is stretched to fit.
        """


@dataclass(frozen=True)
class Case:
    """One exam of one eye. A missing input or label is absent from its mapping."""

    id: str
    patient: str
    origin: str  # where to correct it, such as "cases.csv, row 7"
    images: Mapping[str, ImageInput] = field(default_factory=dict)
    numbers: Mapping[str, float] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, float] = field(default_factory=dict)  # of numeric targets
    eye: Eye | None = None
    date: datetime.date | None = None
    age: float | None = None
    sex: Literal["female", "male"] | None = None
    derived: frozenset[str] = frozenset()  # the inputs, or "eye", that were read off its images
    declared: frozenset[str] = frozenset()  # the inputs and targets that only the job asks for

    def has(self, name: str) -> bool:
        """Return whether the case has the input `name`."""
        return name in self.images or name in self.numbers

    def number(self, name: str) -> float:
        """Return a numeric input, or NaN. A category's value is 0 if the case has another."""
        if name in self.numbers:
            return self.numbers[name]
        return 0.0 if _IS in name and column_of(name) in map(column_of, self.numbers) else math.nan


class Target(Spec):
    """Something to predict. A numeric target's classes are bands of its scale."""

    name: str
    classes: dict[str, str] = Field(min_length=2, max_length=8)  # in order, with their definitions
    mergeable: tuple[str, ...] = ()  # adjacent classes that may merge if one is too small
    contrasts: tuple[tuple[str, str], ...] = ()  # (negative, positive) pairs to report separately
    edges: tuple[float, ...] = ()  # numeric only: the scale's ends, and where each band starts
    unit: Annotated[str | None, OMIT_NONE] = None  # numeric only

    @model_validator(mode="after")
    def _edges_bound_the_bands(self) -> Self:
        if self.edges and len(self.edges) != len(self.classes) + 1:
            raise ValueError(f"{self.name} needs exactly {len(self.edges) - 1} classes")
        return self

    @property
    def numeric(self) -> bool:
        return bool(self.edges)

    def band(self, value: float) -> str:
        """Return the class of a numeric target that `value` falls in."""
        return list(self.classes)[sum(value >= edge for edge in self.edges[1:-1])]
