"""Synthetic exports of any size, with files as large as devices write them."""

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from corneafed.cornea.reference import SEVERITY
from corneafed.devices.casia2.volume import FRAMES, Layout
from corneafed.simulation.synthetic import esi
from corneafed.simulation.synthetic.records import write_sheet
from tests.devices.pentacam import device

SEED = 2027  # no setting was chosen on these patients
SITE_FILE = "site.yaml"

Settings = dict[str, object]


@dataclass(frozen=True)
class ExportKind:
    """One kind of synthetic export: its task, its usual size, and the function that writes it."""

    task: str
    usual: int  # eyes
    writer: Callable[[Path, int], Settings]

    def write(self, folder: Path, times: float) -> Path:
        """Write `times` the usual size, unless it exists already, and return its site file."""
        if not (site := folder / SITE_FILE).exists():
            settings = self.writer(folder / "export", math.ceil(times * self.usual))
            exports = {self.task: {"export": "export", **settings}}
            site.write_text(yaml.safe_dump({"name": "Large", "exports": exports}))
        return site


def _generated(task: str, folder: Path, eyes: int, *, each: float = 1.6, **options) -> Settings:
    write = importlib.import_module(f"corneafed.simulation.synthetic.{task}").write
    return write(folder, hospital=0, patients=math.ceil(eyes / each), seed=SEED, **options)


def _scans(folder: Path, eyes: int) -> Settings:
    """Full-size scans as sparse files: rows below the crop are holes, and the rest take 15 MB."""
    _generated("esi", folder, eyes)
    full, small = Layout(), esi.SMALL
    for scan in folder.rglob("*.3dv"):
        frames = np.fromfile(scan, small.dtype).reshape(FRAMES, small.height, small.width)
        with scan.open("wb") as file:
            file.truncate(full.file_bytes)
            for number, frame in enumerate(frames):
                top, size = Image.fromarray(frame[small.rows]), (full.width, full.rows.stop)
                file.seek(number * full.frame_bytes)
                file.write(top.resize(size, Image.Resampling.BILINEAR).tobytes())
    return {}


def _pentacam(save: Callable[[Path, str, float, int], None], folder: Path, eyes: int) -> Settings:
    """The device's own folder, beside a sheet of labels."""
    rng, rows = np.random.default_rng(SEED), []
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(1, eyes + 1):
        diagnosis = rng.choice(list(SEVERITY))
        save(folder, f"P{number}_OD_23042021_0915", rng.triangular(*SEVERITY[diagnosis]), number)
        rows.append({"patient": f"P{number}", "diagnosis": diagnosis})
    write_sheet(folder, rows)
    return {}


def _screen(folder: Path, stem: str, severity: float, person: int) -> None:
    device.screen(severity, person=person).save(folder / f"{stem}_4 Maps Refr.JPG", quality=90)


KINDS = {
    "keratoconus": ExportKind("keratoconus", 500, partial(_generated, "keratoconus")),
    "screens": ExportKind("keratoconus", 500, partial(_pentacam, _screen)),
    "matrices": ExportKind("keratoconus", 500, partial(_pentacam, device.write_matrices)),
    "esi": ExportKind("esi", 60, _scans),
    # A photo is searched at 512 pixels, so a smaller one would flatter the detector.
    "staging": ExportKind("staging", 500, partial(_generated, "staging", size=342)),
    "progression": ExportKind("progression", 500, partial(_generated, "progression")),
    "ulcer": ExportKind("ulcer", 500, partial(_generated, "ulcer", each=1.1, size=448)),
}
