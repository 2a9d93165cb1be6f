"""Reads an exam's CUR, ELE and PAC files: grids of radius, height and thickness, and a footer."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import nan
from pathlib import Path

import numpy as np

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.errors import InputError
from corneafed.common.spec import Spec
from corneafed.common.text import MEGABYTE, read_bytes
from corneafed.cornea.drawing import draw
from corneafed.cornea.model import KERATOMETRIC
from corneafed.cornea.topography import MAPS, RADIUS, Topography, X, Y, elevation
from corneafed.data.cases import ImageInput
from corneafed.data.exports.delimited import delimited_grids
from corneafed.data.exports.files import ExportFiles, FileNameError
from corneafed.data.exports.images import square_pixels
from corneafed.data.exports.spellings import number_readings
from corneafed.data.exports.summaries import Summary, summary_of
from corneafed.features.batching import cached_per_batch

MAX_MATRIX_BYTES = 2 * MEGABYTE
KIND = re.compile(r"(?<=_)(CUR|ELE|PAC)(?=\.CSV$)", re.IGNORECASE)
# How far an index computed from the grids may be from the one that the device wrote below them.
TOLERANCE = {"kmax": 0.1, "thinnest": 1.0}

_REVISION = 1  # increment when the pixels change, to invalidate cached features
_METHOD = "matrices 1"  # increment when `GridFacts` changes, to invalidate cached ones
_SIDE = len(X)
_KINDS = ("CUR", "ELE", "PAC")
# By map: its file, its grid's heading, the plausible range of its central median, and its meaning.
_SOURCES = {
    "sagittal": ("CUR", "FRONT", 3, 13, "radii in mm"),
    "thickness": ("PAC", "", 150, 1500, "thickness in µm"),
    "front_elevation": ("ELE", "FRONT", 100, 2000, "heights in µm"),
    "back_elevation": ("ELE", "BACK", 100, 2500, "heights in µm"),
}
_FOOTER = {
    "kmax": "K Max (Front)",
    "thinnest": "Pachy Min",
    "pachy_apex": "Pachy Apex",
    "acd": "Chamber Height",
}


class GridFacts(Spec):
    """What it takes all three files' grids to learn. It names nobody, so it can be cached."""

    indices: dict[str, float]
    eyes: dict[str, str]  # as each footer writes it, by kind of file


@dataclass(frozen=True, eq=False)
class Matrices:
    """The three matrix files of one exam, read on demand."""

    path: Path  # any one of the three files
    origin: str
    files: ExportFiles
    encoding: str | None = None

    def maps(self) -> dict[str, ImageInput]:
        return {name: MatrixMap(self, name) for name in MAPS}

    @cached_property
    def footer(self) -> Mapping[str, str]:
        """The keys and values below the PAC grid, such as the patient's id and some indices."""
        return self._footer("PAC")

    def stated_eyes(self) -> dict[str, str]:
        """The eye in each file's footer, as written, by the file's name."""
        return {self.file(kind).name: eye for kind, eye in self.summary.value.eyes.items()}

    def _footer(self, kind: str) -> dict[str, str]:
        rows = _rows(self, kind)[_SIDE + 1 :]
        return {row[0]: row[1].strip() for row in rows if len(row) > 1 and row[1] != "..."}

    def computed_indices(self) -> dict[str, float]:
        """The indices that can be computed from the grids."""
        return self.summary.value.indices

    @cached_property
    def summary(self) -> Summary[GridFacts]:
        key = hashlib.sha256(f"{self.digests} {self.encoding}".encode()).hexdigest()
        return summary_of(GridFacts, _METHOD, key, self._grid_facts)

    @cached_property
    def digests(self) -> dict[str, str]:
        """By map."""
        contents = {kind: self.content(kind) for kind in _KINDS}
        return {
            name: hashlib.sha256(contents[kind] + f"{name} {_REVISION}".encode()).hexdigest()
            for name, (kind, *_) in _SOURCES.items()
        }

    def _grid_facts(self) -> GridFacts:
        topography = Topography(**{name: self.values(name) for name in MAPS}, acd=np.nan)
        try:
            indices = {name: each for name, each in topography.indices().items() if each == each}
        except InputError as error:
            raise InputError(f"{self.origin}: in {self.path}, {error}") from error
        eyes = {kind: eye for kind in _KINDS if (eye := self._footer(kind).get("Eye"))}
        return GridFacts(indices=indices, eyes=eyes)

    def stated_indices(self) -> dict[str, float]:
        """The indices in the footer, which match what other sites' tables and sheets hold."""

        def number(key: str) -> float:
            return min(number_readings(self.footer.get(key, "")).values(), default=0)

        stated = {name: value for name, key in _FOOTER.items() if (value := number(key)) > 0}
        steep, flat = sorted(number(f"Cornea Front {key}") for key in ("Rh", "Rv"))
        if steep > 0:
            k1, k2 = KERATOMETRIC / flat, KERATOMETRIC / steep
            stated |= {"k1": k1, "k2": k2, "kmean": (k1 + k2) / 2, "astigmatism": k2 - k1}
        return stated

    @cached_per_batch
    def values(self, name: str) -> Floats:
        """The `(141, 141)` values of the map `name`, in the units of `Topography`."""
        kind, heading, low, high, meaning = _SOURCES[name]
        where = f"{self.origin}: {self.file(kind)}"
        grid = _grid(_rows(self, kind), heading, where)
        central = grid[RADIUS <= 4]
        if np.isnan(central).mean() > 0.5:
            raise InputError(f"{where} has less than half of the central cornea measured")
        if not low <= np.nanmedian(central) <= high:
            raise InputError(f"{where} does not hold {meaning}")
        if kind == "ELE":
            return elevation(grid / 1000)
        positive = np.where(grid > 0, grid, np.nan)
        return KERATOMETRIC / positive if kind == "CUR" else positive

    def file(self, kind: str) -> Path:
        """The path of this exam's "CUR", "ELE" or "PAC" file."""
        name = str(self.path.with_name(KIND.sub(kind, self.path.name)))
        try:
            return self.files.find(str(Path(name).relative_to(self.files.folder)))
        except FileNameError as error:
            raise InputError(f"{self.origin}: {name} {error}") from error

    def content(self, kind: str) -> bytes:
        return read_bytes(self.file(kind), limit=MAX_MATRIX_BYTES, origin=self.origin)


@lru_cache(maxsize=3)
def _rows(matrices: Matrices, kind: str) -> list[list[str]]:
    path = matrices.file(kind)
    for grid in delimited_grids(path, matrices.content(kind), matrices.encoding):
        axis = next(filter(any, grid.rows()), [])[1:]
        if len(axis) >= _SIDE and number_readings(axis[0]):
            return list(filter(any, grid.rows()))
    raise InputError(f"{matrices.origin}: {path} does not start with a grid of {_SIDE} by {_SIDE}")


def _grid(rows: list[list[str]], heading: str, where: str) -> Floats:
    named = f"{heading} grid".strip()
    start = next((n for n, row in enumerate(rows) if row[0].upper() == heading), len(rows))
    block = [row[: _SIDE + 1] for row in rows[start : start + _SIDE + 1]]
    if len(block) <= _SIDE or any(len(row) <= _SIDE for row in block):
        raise InputError(f"{where} has no whole {named} of {_SIDE} by {_SIDE}")
    block[0][0] = ""
    try:
        cells = np.array([[float(c.replace(",", ".")) if c else nan for c in r] for r in block])
    except ValueError as error:
        raise InputError(f"{where} has text in its {named}: {error}") from error
    if not (np.allclose(cells[0, 1:], X[0]) and np.allclose(cells[1:, 0], Y[:, 0])):
        raise InputError(f"{where} has a {named} that does not run from -7 to 7 mm by 0.1")
    return np.where(np.isfinite(cells), cells, np.nan)[1:, 1:]


@dataclass(frozen=True)
class MatrixMap:
    matrices: Matrices
    name: str

    def digest(self) -> str:
        return self.matrices.digests[self.name]

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        values = self.matrices.values(self.name)
        return square_pixels(draw(self.name, values, size=round(size / (crop or 1))), size, crop)
