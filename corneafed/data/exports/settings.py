"""How a site describes one export in its site file."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, field_validator

from corneafed.common.spec import Spec
from corneafed.common.text import QUOTE_BACKSLASHES

DateOrder = Literal["day-first", "month-first", "year-first"]


def _portable(path: Path) -> Path:
    if any(character < " " for character in str(path)):
        raise ValueError(QUOTE_BACKSLASHES)
    return Path(str(path).replace("\\", "/"))


TypedPath = Annotated[Path, AfterValidator(_portable)]  # with either kind of slash


class ExportSettings(Spec):
    """A task with device settings of its own subclasses this."""

    export: TypedPath  # the folder, or the sheet in it
    sheet: TypedPath | None = None  # within the folder
    worksheet: str | None = None  # the tab of a workbook
    columns: dict[str, str] = {}  # our column name: the site's
    words: dict[str, dict[str, str]] = {}  # per target, the site's word: the job's class
    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: DateOrder | None = None
    infer: bool = True  # whether other rows may settle an ambiguous date or number

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is not the name of an encoding, such as cp1250") from None
        return name

    @property
    def folder(self) -> Path:
        return self.export.parent if self.export.is_file() else self.export

    def moved_to(self, folder: Path) -> Self:
        """For the same device's files in another folder, under a sheet in our own words."""
        ours = ExportSettings(export=folder, encoding=self.encoding, date_order=self.date_order)
        return self.model_copy(update=dict(ours))
