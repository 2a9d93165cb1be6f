"""Reads the eye boxes that a site drew: four columns of its sheet, or a YOLO file per photo."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from corneafed.common.errors import InputError
from corneafed.common.text import MEGABYTE, decode, quote, read_bytes
from corneafed.data.cases import Eye
from corneafed.data.exports.files import ExportFiles, FileNameError
from corneafed.data.exports.rows import Row
from corneafed.data.exports.spellings import number_readings
from corneafed.tasks.staging.photos import Box, Photo, overlap

COLUMNS = {"x0": ("xmin",), "y0": ("ymin",), "x1": ("xmax",), "y1": ("ymax",)}
_SLACK = 0.01  # of the photo: drawing tools round, and let a box stray over the edge
_SMALLEST = 4  # pixels
_SAME_EYE = 0.1  # two eyes' boxes never overlap by more


class BadBox(ValueError):
    """A box is malformed or implausible. The message says how to correct it."""

    pass


def from_columns(row: Row, photo: Photo) -> Box | None:
    """The box in the row's x0, y0, x1 and y1 columns, or None if it has none."""
    given = [name for name in COLUMNS if row.text(name) is not None]
    if not given:
        return None
    if absent := [name for name in COLUMNS if name not in given]:
        raise BadBox(f"its box has no {' or '.join(absent)}; give all of x0, y0, x1 and y1")
    limit = 2 * max(photo.size)
    x0, y0, x1, y1 = (row.number(name, within=(-limit, limit), units=("px",)) for name in COLUMNS)
    if x0 is None or y0 is None or x1 is None or y1 is None:
        return None  # the row has recorded why
    return _checked((x0, y0, x1, y1), photo, "its box")


def from_yolo(photo: Photo, files: ExportFiles) -> list[Box]:
    """The boxes in the photo's YOLO text file, if it has one."""
    if (path := _yolo_file(photo.file.path.relative_to(files.folder), files)) is None:
        return []
    name = path.relative_to(files.folder).as_posix()
    try:
        text = decode(read_bytes(path, limit=MEGABYTE))
    except InputError as error:
        raise BadBox(str(error)) from error
    if text is None:
        raise BadBox(f"{name} is not text")
    return [
        _yolo_box(line, photo, f"{name}, line {number}")
        for number, line in enumerate(text.splitlines(), start=1)
        if line.strip()
    ]


def check_together(boxes: Sequence[Box], named: dict[Eye | None, Box], photo: Photo) -> None:
    """Raises `BadBox` unless one photo's boxes are consistent with each other.

    `named` holds the boxes whose row says which eye they are.
    """
    if len(boxes) > 2:
        raise BadBox(f"its photo has {len(boxes)} boxes; draw one around each eye, and no others")
    if any(overlap(*pair) > _SAME_EYE for pair in itertools.combinations(boxes, 2)):
        raise BadBox("its photo has two boxes that overlap; draw one around each eye")
    if "OD" in named and "OS" in named and named["OD"] > named["OS"]:
        side, advice = ("left", "remove") if photo.mirrored else ("right", "set")
        raise BadBox(
            f"the box of OD is to the {side} of the box of OS; swap them, or {advice} "
            "`mirrored: true` in the site file"
        )


def _yolo_file(image: Path, files: ExportFiles) -> Path | None:
    """Looks in a `labels` folder parallel to `images` or near the photo, then beside the photo."""
    folder = image.parent
    parallel = Path(*("labels" if part.casefold() == "images" else part for part in folder.parts))
    for place in (parallel, folder.parent / "labels", folder / "labels", folder):
        with suppress(FileNameError):
            return files.find(str(place / f"{image.stem}.txt"))
    return None


def _yolo_box(line: str, photo: Photo, where: str) -> Box:
    readings = [number_readings(word).values() for word in line.split()[1:]]
    # A sixth number is a detector's confidence.
    if len(readings) not in (4, 5) or not all(readings):
        raise BadBox(f"{where} is {quote(line)}, not YOLO's 'class x y width height'")
    x, y, wide, high = map(min, readings[:4])  # 1.000 is one, not a thousand
    if max(x, y, wide, high) > 1 + _SLACK:
        raise BadBox(f"{where} has a number above 1; YOLO gives shares of the photo, not pixels")
    width, height = photo.size
    box = (
        (x - wide / 2) * width,
        (y - high / 2) * height,
        (x + wide / 2) * width,
        (y + high / 2) * height,
    )
    return _checked(box, photo, f"in {where}, the box")


def _checked(box: Box, photo: Photo, what: str) -> Box:
    x0, y0, x1, y1 = box
    width, height = photo.size
    shown = f"{what} ({x0:g}, {y0:g}) to ({x1:g}, {y1:g})"
    if x1 <= x0 or y1 <= y0:
        raise BadBox(f"{shown} is inverted or empty; it must run from top left to bottom right")
    if max(-x0, x1 - width) > _SLACK * width or max(-y0, y1 - height) > _SLACK * height:
        raise BadBox(f"{shown} is outside the photo, which upright is {width} by {height} pixels")
    x0, y0, x1, y1 = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
    if min(x1 - x0, y1 - y0) < _SMALLEST:
        raise BadBox(f"{shown} is under {_SMALLEST} pixels across, too small for an eye")
    return photo.as_stored((x0, y0, x1, y1))
