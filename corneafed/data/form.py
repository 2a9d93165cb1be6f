"""The fields of one exam of a task, which the `view` command shows as a form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Files:
    """A field that takes up to `most` files."""

    column: str
    label: str
    hint: str = "JPEG, PNG, TIFF, HEIC, PDF or DICOM"
    most: int = 1
    named: str = ""  # with several files, the suffix of the one that the sheet refers to


@dataclass(frozen=True)
class Number:
    """A field that takes one measurement."""

    column: str
    label: str
    unit: str


@dataclass(frozen=True)
class Choice:
    """A field that takes one of a fixed set of values."""

    column: str
    label: str
    options: Mapping[str, str]  # from the value in the sheet to its label


@dataclass(frozen=True)
class Switch:
    """A field that turns one export setting on or off."""

    column: str  # the name of the setting; it is not a column of the sheet
    label: str


@dataclass(frozen=True)
class Text:
    """A field that takes a few words."""

    column: str
    label: str


Field = Files | Number | Choice | Switch | Text

NAME = Text("case", "Exam name or id")
EYE = Choice("eye", "Eye", {"OD": "Right (OD)", "OS": "Left (OS)"})
SEX = Choice("sex", "Sex", {"female": "Female", "male": "Male"})


def with_identity(form: Sequence[Field]) -> tuple[Field, ...]:
    """A task's form, with the fields that say whose exam it is."""
    return (NAME, EYE, *(field for field in form if field != EYE))
