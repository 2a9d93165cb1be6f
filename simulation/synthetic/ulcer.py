"""Fluorescein photographs of corneal ulcers, labelled from the lesions that are drawn."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from corneafed.common.arrays import Floats
from corneafed.simulation.synthetic.hospitals import SiteProfile
from corneafed.simulation.synthetic.lesions import CLASSES, CORNEA_RADIUS, Lesions, sample_lesions
from corneafed.simulation.synthetic.records import cohort, save_image, write_sheet

_TYPE_SHARES = (0.14, 0.18, 0.2, 0.18, 0.3)
_GRADE_SHARES = (0.22, 0.2, 0.2, 0.38)  # grades 1 to 4
_MISLABELLED = 0.06
_OVERSAMPLING = 2  # shapes are drawn without anti-aliasing, then reduced
_STAIN = (125, 250, 60)


def write(
    folder: Path, *, hospital: int, patients: int, seed: int, size: int = 224
) -> dict[str, object]:
    """Writes one hospital's export, and returns the settings needed to read it."""
    site = SiteProfile.numbered(hospital)
    rows = []
    for patient, rng in cohort(
        "ulcer", site, patients=patients, seed=seed, ages=(18, 90), both_eyes=0.1
    ):
        for eye in patient.eyes:
            lesions = sample_lesions(
                rng,
                kind=int(rng.choice(5, p=site.case_mix(_TYPE_SHARES))),
                extent=1 + int(rng.choice(4, p=site.case_mix(_GRADE_SHARES))),
            )
            row = patient.row(eye) | _as_graded(lesions, rng)
            row["image"] = save_image(
                folder, str(row["case"]), photograph(lesions, site, rng, size)
            )
            rows.append(row)
    write_sheet(folder, rows)
    return {}


def _as_graded(lesions: Lesions, rng: np.random.Generator) -> dict[str, str]:
    """Adds label noise: sometimes a neighbouring class, but never to or from "no ulcer"."""
    labels = lesions.labels()
    if labels["type"] == "0":
        return labels
    for target in CLASSES:
        classes = [name for name in CLASSES[target] if name != "0"]
        if rng.random() < _MISLABELLED:
            index = classes.index(labels[target])
            neighbours = [near for near in (index - 1, index + 1) if 0 <= near < len(classes)]
            labels[target] = classes[rng.choice(neighbours)]
    return labels


class _Canvas:
    """Draws in mm from the centre of the cornea, on a 3:2 image."""

    def __init__(self, height: int, zoom: float, offset: Floats) -> None:
        self.size = (height * 3 // 2, height)
        self._pixels_per_mm = zoom * height / 15
        self._origin = np.array(self.size) / 2 + offset * self._pixels_per_mm

    def points(self, places: Floats) -> list[float]:
        return (self._origin + places * self._pixels_per_mm).ravel().tolist()

    def box(self, x: float, y: float, radius: float) -> list[float]:
        return self.points(np.array([[x - radius, y - radius], [x + radius, y + radius]]))

    def width(self, mm: float) -> int:
        return max(round(mm * self._pixels_per_mm), 1)


def photograph(
    lesions: Lesions, site: SiteProfile, rng: np.random.Generator, size: int
) -> Image.Image:
    """Draws an eye under cobalt-blue light, `size` pixels high."""
    canvas = _Canvas(
        size * _OVERSAMPLING, site.zoom * rng.uniform(0.95, 1.05), rng.normal(0, (0.5, 0.25))
    )
    image = _eyeball(canvas, rng)
    _stain(image, canvas, lesions, rng)
    _eyelids(image, canvas, rng)
    image = image.reduce(_OVERSAMPLING).filter(ImageFilter.BoxBlur(rng.uniform(0.1, 0.4)))
    return _lit(image, site.exposure * rng.uniform(0.9, 1.1), rng)


def _eyeball(canvas: _Canvas, rng: np.random.Generator) -> Image.Image:
    image = Image.new("RGB", canvas.size, (35, int(rng.integers(80, 130)), 215))
    pen = ImageDraw.Draw(image)
    iris = (18, int(rng.integers(35, 60)), int(rng.integers(90, 130)))
    pen.ellipse(canvas.box(0, 0, CORNEA_RADIUS + 0.3), fill=(25, 70, 165))
    pen.ellipse(canvas.box(0, 0, CORNEA_RADIUS), fill=iris)
    pen.ellipse(canvas.box(0, 0, rng.uniform(1.3, 2)), fill=(12, 28, 75))
    return image


def _stain(image: Image.Image, canvas: _Canvas, lesions: Lesions, rng: np.random.Generator) -> None:
    dye = Image.new("L", canvas.size)
    pen = ImageDraw.Draw(dye)
    for x, y, radius in lesions.dots:
        pen.ellipse(canvas.box(x, y, radius), fill=int(rng.integers(170, 240)))
    for outline in lesions.patches:
        pen.polygon(canvas.points(outline), fill=int(rng.integers(220, 256)))
    image.paste(_STAIN, mask=dye)


def _eyelids(image: Image.Image, canvas: _Canvas, rng: np.random.Generator) -> None:
    """Skin, lashes, dye pooled along the lid margins, and the lamp's reflection."""
    pen = ImageDraw.Draw(image)
    along = np.linspace(-1, 1, 25)
    x = along * rng.uniform(10, 12)
    skin = (15, int(rng.integers(30, 60)), int(rng.integers(140, 190)))
    for side in (-1, 1):
        margin = np.column_stack([x, side * rng.uniform(5.6, 6.4) * (1 - along**2)])
        beyond = np.array([[30, 0], [30, side * 30], [-30, side * 30], [-30, 0]])
        pen.polygon(canvas.points(np.vstack([margin, beyond])), fill=skin)
        pooled = (70, int(rng.integers(130, 190)), 50)
        pen.line(canvas.points(margin), pooled, canvas.width(rng.uniform(0.1, 0.35)))
        for root in margin + rng.normal((0, side * 0.6), 0.2, margin.shape):
            tip = root + rng.normal((root[0] / 8, side * 1.5), 0.4)
            pen.line(canvas.points(np.array([root, tip])), (5, 12, 60), canvas.width(0.08))
    across, down = rng.normal((2.5, -0.5), 0.4)
    pen.ellipse(canvas.box(across, down, 0.65), fill=(60, 90, 255))
    pen.ellipse(canvas.box(across, down, 0.4), fill=(255, 255, 255))


def _lit(image: Image.Image, exposure: float, rng: np.random.Generator) -> Image.Image:
    """Uneven light that falls off towards the corners."""
    x, y = np.meshgrid(np.linspace(-1, 1, 18), np.linspace(-0.7, 0.7, 12))
    falloff = np.exp(-(((x - rng.normal(0, 0.15)) ** 2 + y**2) ** 2))
    coarse = Image.fromarray((exposure * falloff * rng.normal(1, 0.06, x.shape)).astype(np.float32))
    light = np.asarray(coarse.resize(image.size, Image.Resampling.BILINEAR))
    return Image.fromarray((np.asarray(image) * light[..., None]).clip(0, 255).astype(np.uint8))
