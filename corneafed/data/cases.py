"""What a site holds: cases, their inputs, and the targets that they are labelled for."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol, Self

from pydantic import Field, model_validator

from corneafed.common.arrays import Pixels
from corneafed.common.spec import Spec

Eye = Literal["OD", "OS"]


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

    def has(self, name: str) -> bool:
        """Return whether the case has the input `name`."""
        return name in self.images or name in self.numbers


class Target(Spec):
    """Something to predict. A numeric target's classes are bands of its scale."""

    name: str
    classes: dict[str, str] = Field(min_length=2, max_length=8)  # in order, with their definitions
    mergeable: tuple[str, ...] = ()  # adjacent classes that may merge if one is too small
    contrasts: tuple[tuple[str, str], ...] = ()  # (negative, positive) pairs to report separately
    edges: tuple[float, ...] = ()  # numeric only: the scale's ends, and where each band starts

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
