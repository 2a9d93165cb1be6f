"""What one exam of a task may hold. `view` draws it as a form."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Files:
    column: str
    label: str
    hint: str = "JPEG, PNG, BMP or TIFF"
    most: int = 1
    named: str = ""  # of several files, how the name ends of the one that the sheet names


@dataclass(frozen=True)
class Number:
    column: str
    label: str
    unit: str


@dataclass(frozen=True)
class Choice:
    column: str
    label: str
    options: Mapping[str, str]  # a word for the sheet: its label


@dataclass(frozen=True)
class Switch:
    column: str  # in fact, a setting of the task's exports
    label: str


Field = Files | Number | Choice | Switch

EYE = Choice("eye", "Eye", {"OD": "Right (OD)", "OS": "Left (OS)"})
SEX = Choice("sex", "Sex", {"female": "Female", "male": "Male"})
