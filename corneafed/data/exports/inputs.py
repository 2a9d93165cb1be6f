"""What a column of a sheet holds: a picture, a number or a category.

Every task describes its columns this way, whether it is built in or a job declares it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from corneafed.data import form
from corneafed.data.cases import level
from corneafed.data.exports.quantities import Quantity

SEX = Quantity("", 0, 1, label="Sex")  # as an input, 1 for male


@dataclass(frozen=True)
class Picture:
    """A column that names an image file."""

    label: str


@dataclass(frozen=True)
class Category:
    """A column that holds one of a few words."""

    label: str
    values: tuple[str, ...]


Input = Picture | Quantity | Category


def input_names(columns: Mapping[str, Input]) -> dict[str, str]:
    """Map each input that these columns give a case to its column. A category has one a value."""
    names: dict[str, str] = {}
    for name, column in columns.items():
        own = [level(name, v) for v in column.values] if isinstance(column, Category) else [name]
        names |= dict.fromkeys(own, name)
    return names


def pictures_in(columns: Mapping[str, Input]) -> list[str]:
    return [name for name, column in columns.items() if isinstance(column, Picture)]


def numbers_in(columns: Mapping[str, Input]) -> dict[str, Quantity]:
    """The columns that are written as numbers, which sex is not."""
    return {n: each for n, each in columns.items() if isinstance(each, Quantity) and each != SEX}


def form_of(columns: Mapping[str, Input]) -> tuple[form.Field, ...]:
    """The fields for entering these columns of one exam."""

    def field(name: str, column: Input) -> form.Field:
        if isinstance(column, Picture):
            return form.Files(name, column.label)
        if isinstance(column, Category):
            return form.Choice(name, column.label, {each: each for each in column.values})
        return form.SEX if column == SEX else form.Number(name, column.label, column.unit)

    return tuple(field(name, column) for name, column in columns.items())


def in_words(name: str, column: Input) -> str:
    """Describe a column, for the person who approves reading it."""
    if isinstance(column, Picture):
        return f"{name} (a picture)"
    if isinstance(column, Category):
        return f"{name} (one of {', '.join(column.values)})"
    scale = f"{column.low:.10g} to {column.high:.10g} {column.unit}".strip()
    return name if column == SEX else f"{name} ({scale})"
