"""An inspection as one self-contained page. It shows patients' data, so it stays at the site."""

import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.files import restrict_to_owner
from corneafed.common.folders import make_private, pages_folder
from corneafed.inference.check.inspection import SUSPECTS_SHOWN, Inspection
from corneafed.inference.pages import templates


def refuse_unless_new(path: Path, export: Path) -> None:
    """Raise `InputError` if `path` exists or is inside the export."""
    if path.resolve().is_relative_to(export.resolve()):
        raise InputError(f"{path} is inside the export, which is only ever read. Name another.")
    if path.exists():
        raise InputError(f"{path} already exists. Name a new file.")


def write_page(inspection: Inspection, path: Path | None) -> Path:
    """Write the page, readable only by its owner, and return its path.

    By default it goes where a patient's withdrawal deletes it.
    """
    template = templates("corneafed.inference.check").get_template("check.html")
    causes = defaultdict(list)
    for each in (*inspection.export.problems, *inspection.export.warnings):
        causes[each.origin].append(each.cause)
        if each.other:
            causes[each.other].append(f"compare with {each.origin}")
    page = template.render(inspection=inspection, causes=causes, most=SUSPECTS_SHOWN)
    return write_private(page, path, f"check-{inspection.task.name}", ".html")


def write_private(text: str, path: Path | None, stem: str, suffix: str) -> Path:
    """Write a new file that only its owner can read: at `path`, or else in the pages' folder."""
    if path is None:
        make_private(folder := pages_folder())
        descriptor, name = tempfile.mkstemp(suffix, f"{stem}-{time.strftime('%Y%m%d')}-", folder)
        path = Path(name)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with os.fdopen(descriptor, "wb") as file:
        restrict_to_owner(path)  # Windows ignores the mode
        file.write(text.encode(errors="replace"))
    return path
