"""Lists this machine's folders, so that one can be chosen in a page."""

import os
import string
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.text import quote

SHEETS, YAML = (".csv", ".tsv", ".xlsx", ".xlsm"), (".yaml", ".yml")
_MOST_READ, _MOST_SHOWN = 20_000, 200


@dataclass(frozen=True)
class FolderContents:
    """A folder's subfolders, and its files of the kinds that were asked for."""

    folder: Path
    folders: list[Path]
    files: list[Path]
    other_files: int
    unlisted: bool  # whether it holds more than is shown
    problem: str | None  # why this is not the folder that was asked for
    places: list[Path]  # where to start from


def typed_path(text: str) -> Path:
    """Read a path as a person types or pastes it. Windows copies one with quotation marks."""
    path = Path(os.path.expanduser(text.strip().strip('"')))  # noqa: PTH111 (Path's can raise)
    if not path.is_absolute() or "\0" in text:
        raise InputError(f"{quote(text)} is not a whole path, such as {Path.home()}.")
    return Path(os.path.normpath(path))


def browse(typed: str, suffixes: Collection[str]) -> FolderContents:
    """List the folder at or around the path `typed`. If that fails, list the home folder."""
    try:
        path = typed_path(typed) if typed else Path.home()
        return _listing(path.parent if path.is_file() else path, suffixes, None)
    except InputError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{quote(typed)} cannot be opened: {error.strerror}."
    return _listing(Path.home(), suffixes, problem)


def _listing(folder: Path, suffixes: Collection[str], problem: str | None) -> FolderContents:
    with os.scandir(folder) as scan:
        read = list(islice(scan, _MOST_READ))
    entries = [each for each in read if each.name[0] not in ".$~" and each.name.isprintable()]
    entries.sort(key=lambda each: each.name.casefold())
    folders = [each.name for each in entries if each.is_dir()]
    wanted = tuple(suffixes)
    files = [e.name for e in entries if e.name.lower().endswith(wanted) and not e.is_dir()]
    return FolderContents(
        folder,
        [folder / name for name in folders[:_MOST_SHOWN]],
        [folder / name for name in files[:_MOST_SHOWN]],
        other_files=len(entries) - len(folders) - len(files),
        unlisted=len(read) == _MOST_READ or max(len(folders), len(files)) > _MOST_SHOWN,
        problem=problem,
        places=_places(),
    )


def _places() -> list[Path]:
    drives = [Path(f"{letter}:\\") for letter in string.ascii_uppercase[2:] if os.name == "nt"]
    return [Path.home(), *(filter(os.path.exists, drives) if drives else [Path("/")])]
