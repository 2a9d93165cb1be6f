"""What a job may declare. Every site validates it again, since it arrives in a message."""

from collections import Counter
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from corneafed.common.plain_text import Line, Name, Paragraph, Word
from corneafed.common.spec import Spec
from corneafed.common.text import quote, suggestion
from corneafed.data.cases import Target
from corneafed.data.exports.added import DEMOGRAPHICS, AddedColumns
from corneafed.data.exports.header import header_key
from corneafed.data.exports.inputs import Category, Input, Picture, input_names, pictures_in
from corneafed.data.exports.missing import is_missing
from corneafed.data.exports.quantities import Quantity
from corneafed.data.exports.rows import Words
from corneafed.tasks.declared.vocabulary import HEADERS, KNOWN, USUAL, check_column_name, known_as

MOST_PICTURES, MOST_COLUMNS, MOST_VALUES, MOST_TARGETS, MOST_CLASSES = 4, 32, 12, 4, 8
_LARGEST = 1e6  # so that sums of squares fit the secure sum
_KEYS = {"picture": (), "number": ("unit", "range"), "category": ("values",)}
_SUFFIXES = ("band", "decision", "flag")  # of a target's other columns in `predictions.csv`


def _listed_as_keys(given: Any) -> Any:
    """Read `[a, b]` as `{a: , b: }`."""
    if not (isinstance(given, list) and all(isinstance(each, str) for each in given)):
        return given
    if len(set(given)) < len(given):
        raise ValueError("lists something twice")
    return dict.fromkeys(given)


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    if not -_LARGEST <= ends[0] < ends[1] <= _LARGEST:
        raise ValueError(f"should be [lowest, highest], each within ±{_LARGEST:,.0f}")
    return ends


def _distinct(words: Any) -> Any:
    if len(Words(dict.fromkeys(words))) < len(words):
        raise ValueError("two of these would be read as the same word")
    return words


def _not_blank(word: str) -> str:
    if is_missing(word.casefold()):
        raise ValueError(f"{quote(word)} means a blank cell, so it cannot be a class or a value")
    return word


Keys = BeforeValidator(_listed_as_keys)
ColumnName = Annotated[Name, AfterValidator(check_column_name)]
Ends = Annotated[tuple[float, float], AfterValidator(_ordered)]
Value = Annotated[Word, AfterValidator(_not_blank)]
Classes = Annotated[
    dict[Value, Line | None],
    Field(min_length=2, max_length=MOST_CLASSES),
    Keys,
    AfterValidator(_distinct),
]
Values = Annotated[
    tuple[Value, ...], Field(min_length=2, max_length=MOST_VALUES), AfterValidator(_distinct)
]


class DeclaredInput(Spec):
    """One input, as a job file gives it."""

    type: Literal["picture", "number", "category"]
    label: Line | None = None
    unit: Word | None = None
    range: Ends | None = None
    values: Values | None = None

    @model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        for key in ("unit", "range", "values"):
            if getattr(self, key) and key not in _KEYS[self.type]:
                raise ValueError(f"a {self.type} has no {key}")
        if self.type == "category" and not self.values:
            raise ValueError("a category needs its values, like `values: [never, current]`")
        return self

    def column(self, name: str) -> Input:
        """Raises `ValueError` if it contradicts what corneafed knows by that name."""
        label = self.label or f"{name[0].upper()}{name[1:]}".replace("_", " ")
        if (known := KNOWN.get(name)) is None:
            if self.type == "number" and self.range is None:
                raise ValueError(f"{name} needs the range of its values, like `range: [0, 12]`")
            if self.range:
                return Quantity(self.unit or "", *self.range, label=label)
            return Category(label, self.values) if self.values else Picture(label)
        if name == "sex" and self.type == "category":
            return known
        if self.type != "number" or (self.unit and not _same_unit(self.unit, known)):
            unit = f" in {known.unit}" if known.unit else ""
            raise ValueError(f"{name} is a number{unit} to corneafed; give yours another name")
        if name in DEMOGRAPHICS or self.range is None:
            return known
        return replace(
            known, low=self.range[0], high=self.range[1], label=self.label or known.label
        )


class DeclaredNumber(Spec):
    """A numeric target, as a job file gives it."""

    range: Ends
    unit: Word | None = None
    cut: float | None = None  # where its high band starts; by default, half way

    @model_validator(mode="after")
    def _cut_is_inside(self) -> Self:
        if self.cut is not None and not self.range[0] < self.cut < self.range[1]:
            raise ValueError("cut must be inside the range")
        return self

    def target(self, name: str) -> Target:
        (low, high), unit = self.range, f" {self.unit}" if self.unit else ""
        cut = (low + high) / 2 if self.cut is None else self.cut
        bands = {"low": f"Under {cut:g}{unit}", "high": f"{cut:g}{unit} or more"}
        return Target(name=name, classes=bands, edges=(low, cut, high), unit=self.unit)


class Declaration(Spec):
    """The inputs that a job adds to a task and, if the task is its own, the rest of it."""

    title: Line | None = None
    caution: Paragraph | None = None
    # An input with no definition is one that corneafed knows by name.
    inputs: Annotated[dict[ColumnName, DeclaredInput | None], Keys] = Field(
        {}, max_length=MOST_PICTURES + MOST_COLUMNS
    )
    classes: dict[ColumnName, Classes] = Field({}, max_length=MOST_TARGETS)
    numbers: dict[ColumnName, DeclaredNumber] = Field({}, max_length=MOST_TARGETS)

    @field_validator("inputs")
    @classmethod
    def _within_limits(cls, given: dict[str, DeclaredInput | None]) -> dict[str, Any]:
        inputs = {_own_name(name, each): each for name, each in given.items()}
        if len(inputs) < len(given):
            raise ValueError("two of these are the same input")
        columns = _columns(inputs)
        if (pictures := len(pictures_in(columns))) > MOST_PICTURES:
            raise ValueError(f"past the limit of {MOST_PICTURES} pictures")
        if len(input_names(columns)) - pictures > MOST_COLUMNS:
            raise ValueError(f"past the limit of {MOST_COLUMNS} numbers and categories' values")
        return inputs

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        targets = [*self.classes, *self.numbers]
        if len(targets) > MOST_TARGETS:
            raise ValueError(f"past the limit of {MOST_TARGETS} targets")
        made = [target + suffix for target in targets for suffix in _SUFFIXES]
        made += [
            f"{p} {t} {c}" for t in self.classes for c in self.classes[t] for p in ("p", "risk")
        ]
        keys = Counter(map(header_key, [*self.inputs, *targets]))
        keys.update(set(map(header_key, made)))
        if same := [name for name in (*self.inputs, *targets) if keys[header_key(name)] > 1]:
            raise ValueError(f"{same[-1]} is the name of two columns; each needs its own")
        return self

    @property
    def targets(self) -> tuple[Target, ...]:
        return (
            *(Target(name=name, classes=defined(each)) for name, each in self.classes.items()),
            *(number.target(name) for name, number in self.numbers.items()),
        )

    @property
    def defines_columns(self) -> bool:
        """Whether the job, and not corneafed, says what some column may hold."""
        return bool(self.targets) or any(self.inputs.values())

    def added(self) -> AddedColumns:
        aliases = {name: HEADERS[name] for name in self.inputs if name in HEADERS}
        return AddedColumns(_columns(self.inputs), (*self.classes, *self.numbers), aliases)

    def expected(self, name: str, possible: Quantity) -> tuple[float, float]:
        """The range that most values of a number are expected in. It comes from no patient."""
        given = self.inputs.get(name)
        return (given and given.range) or USUAL.get(name, (possible.low, possible.high))


def defined(classes: dict[str, str | None]) -> dict[str, str]:
    """Give a class that was only named an empty definition."""
    return {name: definition or "" for name, definition in classes.items()}


def _own_name(name: str, given: DeclaredInput | None) -> str:
    """Spell a known input as corneafed does. One that is defined keeps any unlike name."""
    known = known_as(name)
    if known and (given is None or header_key(known) == header_key(name) or known in DEMOGRAPHICS):
        return known
    if given is None:
        raise ValueError(
            f"corneafed does not know {quote(name)}{suggestion(name, KNOWN)}. Define it, like "
            f"`{name}: {{type: number, range: [0, 1]}}`; the types are {', '.join(_KEYS)}"
        )
    return name


def _columns(inputs: dict[str, DeclaredInput | None]) -> dict[str, Input]:
    return {name: each.column(name) if each else KNOWN[name] for name, each in inputs.items()}


def _same_unit(unit: str, known: Quantity) -> bool:
    return header_key(unit) in map(header_key, known.unit_spellings) or not known.unit
