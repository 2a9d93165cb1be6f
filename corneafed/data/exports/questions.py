"""What a setting could put right, as data, so that `check` and the console can offer a guess."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from corneafed.data.exports.settings import ExclusionRole


@dataclass(frozen=True)
class AbsentColumn:
    """The sheet needs one of these columns."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class UnknownWord:
    """A cell holds a word that has none of its column's `meanings`."""

    column: str
    word: str
    meanings: tuple[str, ...]


@dataclass(frozen=True)
class PossibleExclusion:
    """A header looks as if its column leaves patients out, most likely in the way of `role`."""

    header: str
    role: ExclusionRole


@dataclass(frozen=True)
class PossibleCode:
    """A number is a possible measurement, and also a usual code for no value."""

    column: str
    code: str


Question = AbsentColumn | UnknownWord | PossibleExclusion | PossibleCode


@dataclass(frozen=True)
class SheetHeader:
    """How a sheet's headers were matched to the columns that its reader looked for."""

    path: Path
    wanted: Mapping[str, Sequence[str]]  # by our name, its other usual headers
    matched: Mapping[str, str]  # by our name, its header
    samples: Mapping[str, Sequence[str]]  # by header, its commonest cells
    unread: Sequence[str]  # the headers that mean nothing to the reader
    optional: frozenset[str] = frozenset()  # columns that the reader looks for at other times
