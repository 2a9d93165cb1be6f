"""An inspection as one self-contained page. It shows patients' data, so it stays at the site."""

import base64
import io
import os
import tempfile
import time
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from PIL import Image

from core.arrays import Pixels
from core.errors import InputError
from tasks.check.inspection import Inspection


def refuse_unless_new(path: Path, export: Path) -> None:
    if _within(path, export):
        raise InputError(f"{path} is inside the export, which is only ever read. Name another.")
    if path.exists():
        raise InputError(f"{path} already exists. Name a new file.")


def write_page(inspection: Inspection, path: Path | None) -> Path:
    """Without a path: a new file in the working folder or, if that is in the export, elsewhere."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader("tasks.check"), PackageLoader("core.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["data_url"] = _data_url
    page = templates.get_template("check.html").render(found=inspection)
    if path is None:
        folder = None if _within(Path(), inspection.export.folder) else Path()
        stem = time.strftime(f"check-{inspection.task.name}-%Y%m%d-")
        descriptor, name = tempfile.mkstemp(".html", stem, folder)
        path = Path(name)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with os.fdopen(descriptor, "wb") as file:
        file.write(page.encode(errors="replace"))
    return path


def _within(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _data_url(pixels: Pixels) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
