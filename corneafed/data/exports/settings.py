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


TypedPath = Annotated[Path, AfterValidator(_portable)]  # accepts either kind of slash


class ExportSettings(Spec):
    """Where an export is and how to read it. A task subclasses this to add device settings."""

    export: TypedPath  # the folder, or the sheet in it
    sheet: TypedPath | None = None  # within the folder
    worksheet: str | None = None  # the tab of a workbook
    columns: dict[str, str] = {}  # from our column name to the site's
    words: dict[str, dict[str, str]] = {}  # per target, from the site's word to the job's class
    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: DateOrder | None = None
    # Whether one patient's rows or files may decide how another's are read. Never in a private run.
    infer: bool = True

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
        """Return settings for this device's files in `folder`, with a sheet that we wrote.

        The device's settings, the encoding and the date order are kept. The rest are reset.
        """
        ours = ExportSettings(export=folder, encoding=self.encoding, date_order=self.date_order)
        return self.model_copy(update=dict(ours))
