"""Finding an export's sheet, and the files that it names."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from corneafed.common.errors import InputError
from corneafed.common.text import quote
from corneafed.data.exports.settings import ExportSettings

_SHEET_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods"}
IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".bmp",
    ".tif",
    ".tiff",
    ".webp",
    ".gif",
    ".heic",
    ".heif",
)
PICTURE_SUFFIXES = (*IMAGE_SUFFIXES, ".pdf", ".dcm", ".dicom")
SCAN_SUFFIX = ".3dv"
_NAMES_SHOWN = 6
_PAGE = re.compile(r"#page=([0-9]{1,6})$", re.IGNORECASE)  # as in a link to a PDF's page


class FileNameError(ValueError):
    """A file name does not identify exactly one file in the export."""


class ExportFiles:
    """Resolves file names as Windows would (ignoring case, with either slash), on any system.

    Each folder is listed only once. Unless `infer`, no name has a say in how another is resolved.
    """

    def __init__(self, folder: Path, *, infer: bool = True) -> None:
        self.folder, self._infer = folder, infer
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._moved_from: tuple[str, ...] | None = None

    def find(self, name: str) -> Path:
        """Return the file of the export that `name` refers to, or raise `FileNameError`.

        A name may end in `#page=2`, and then so does the path. `split_page` takes it off.
        """
        name = posixpath.normpath(name.strip('"').replace("\\", "/"))
        if page := _PAGE.search(name):
            file = self.find(name[: page.start()])
            return file.with_name(file.name + page[0])
        if PureWindowsPath(name).anchor:
            return self._find_absolute(name)
        parts = name.split("/")
        if parts[0] == "..":
            raise FileNameError("is outside the export")
        if path := self._walk(parts):
            return path
        raise FileNameError("is missing from the export")

    def _find_absolute(self, name: str) -> Path:
        """Resolve an absolute path, which may date from before the export was moved."""
        parts = PureWindowsPath(name).parts
        for start in range(1, len(parts)):
            if not (path := self._walk(list(parts[start:]))):
                continue
            if os.path.exists(name):  # noqa: PTH110 (never raises, whatever the name)
                if path.samefile(name):
                    return path
                continue
            if not self._infer:
                return path
            prefix = tuple(map(_key, parts[:start]))
            self._moved_from = self._moved_from or prefix
            if prefix == self._moved_from:  # or a/1.jpg and b/1.jpg would be taken for one file
                return path
        raise FileNameError("is outside the export, or missing from it")

    def _walk(self, parts: list[str]) -> Path | None:
        """Every spelling of a folder is searched, so that a new one hides no file."""
        paths = [self.folder]
        for part in parts:
            paths = [p / name for p in paths for name in self._listing(p).get(_key(part), [])]
        paths = [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (never raises)
        for depth, part in enumerate(parts, -len(parts)):
            paths = [path for path in paths if path.parts[depth] == part] or paths
        if len(paths) > 1:
            names = (path.relative_to(self.folder).as_posix() for path in paths)
            raise FileNameError(f"could be {' or '.join(map(quote, names))}")
        return paths[0] if paths else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            names: dict[str, list[str]] = {}
            try:
                for entry in folder.iterdir() if folder.is_dir() else ():
                    names.setdefault(_key(entry.name), []).append(entry.name)
            except OSError as error:
                raise FileNameError(
                    f"cannot be looked for in {folder}: {error.strerror}"
                ) from error
            self._listings[folder] = names
        return self._listings[folder]


def split_page(path: Path) -> tuple[Path, int | None]:
    """Return the file of a path that `ExportFiles` found, and the page that it names, if any."""
    page = _PAGE.search(path.name)
    return (Path(str(path).removesuffix(page[0])), int(page[1])) if page else (path, None)


def file_name(name: str) -> str:
    """Normalise a path as `ExportFiles` does, so that its spellings can be compared."""
    return _key(posixpath.normpath(_PAGE.sub("", name.strip('"')).replace("\\", "/")))


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def sheets_in(folder: Path) -> list[Path]:
    """List a folder's spreadsheets, except hidden files and Office's lock files."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"the export {folder} cannot be read: {error.strerror}") from error
    return [
        path
        for path in paths
        if path.suffix.lower() in _SHEET_SUFFIXES and not path.name.startswith(("~$", "."))
    ]


def find_sheet(
    settings: ExportSettings,
    candidates: list[Path] | None = None,
    lists_cases: Callable[[Path], bool] = lambda path: True,
) -> Path:
    """Return the path of the export's sheet, or raise `InputError` if it is missing or unclear.

    A device's reader passes `candidates` to rule out the tables that the device itself wrote.
    Unless `infer`, several are told apart by `lists_cases`, so that a patient's file is no rival.
    """
    if settings.sheet and settings.sheet.is_absolute() and os.path.isfile(settings.sheet):  # noqa: PTH113 (never raises)
        return settings.sheet
    if settings.sheet:
        try:
            return ExportFiles(settings.folder).find(str(settings.sheet))
        except FileNameError as error:
            raise InputError(f"{settings.folder}: the sheet {settings.sheet} {error}") from error
    if settings.export.is_file():
        return settings.export
    sheets = sheets_in(settings.export) if candidates is None else candidates
    sheets = [path for path in sheets if path.stem.lower() == "cases"] or sheets
    if len(sheets) > 1 and not settings.infer:
        sheets = list(filter(lists_cases, sheets)) or sheets
    if not sheets:
        raise InputError(f"{settings.export} has no cases.csv, cases.xlsx or other sheet")
    if len(sheets) > 1:
        names = ", ".join(path.name for path in sheets[:_NAMES_SHOWN])
        raise InputError(
            f"{settings.export} has {len(sheets)} sheets ({names}); "
            "give the path of the right one as the export, or set `sheet`"
        )
    return sheets[0]
