"""Writes synthetic exams the way a Pentacam does."""

from functools import cache

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from corneafed.cornea.drawing import PALETTES, DisplayScale, draw
from corneafed.cornea.model import KERATOMETRIC, sample_eyes
from corneafed.cornea.topography import MAPS, RADIUS, Topography, X, Y

PATIENT_BOX = (10, 47, 325, 183)
CENTRES = dict(zip(MAPS, [(592, 275), (592, 652), (967, 275), (967, 652)], strict=True))
DIAMETER = 285
# A site whose colours are not the standard ones, and the numbers at the top and bottom of its bars.
SITE = DisplayScale(sagittal_palette="spectrum", thickness_palette="rainbow", elevation_range=150)
SCALES = {
    "sagittal": (54, 33),
    "thickness": (370, 790),
    "front_elevation": (150, -150),
    "back_elevation": (150, -150),
}

INDEX_HEADER = (
    "Last Name:;First Name:;Pat-ID:;D.o.Birth:;Exam Date:;Exam Time:;Exam Eye:;Exam Comment:;"
    "K1 (D):;K2 (D):;Astig:;Status;K Max (Front):;Thinnest Pachy:;"
)


@cache
def cornea(severity, person=0):
    return sample_eyes(np.random.default_rng(person), right=severity, left=0)["OD"]


def topography(severity, person=0):
    return Topography.of(cornea(severity, person))


def screen(
    severity=0.5, *, patient="Müller, Anna", scale=SITE, zoomed=True, top_number=54, person=0
):
    image = Image.new("RGB", (1200, 910), (240, 240, 240))
    pen = ImageDraw.Draw(image)
    shown = DisplayScale(**vars(scale) | {"diameter": 9 if zoomed else 12})
    for name, values in topography(severity, person).maps().items():
        (x, y), size, radius = CENTRES[name], round(DIAMETER / 0.92), DIAMETER / 2
        image.paste(draw(name, values, shown, size=size), (x - size // 2, y - size // 2))
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), outline="grey")
        pen.text((x + 110, y - 145), "OD", "black", font_size=22)
        if zoomed:
            pen.ellipse((x - 139, y - 147, x - 125, y - 133), outline="black", width=2)
        palette = shown.colouring(name, values)[0]
        _bar(pen, 337 if x < 800 else 1136, y - 185, palette, top_number)
    pen.rectangle(PATIENT_BOX, "white")
    pen.text((20, 60), patient, "black", font_size=24)
    return image


def _bar(pen, left, top, palette, top_number):
    anchors = np.array([ImageColor.getrgb(colour) for colour in PALETTES[palette].split()])[::-1]
    places = np.linspace(0, len(anchors) - 1, 61)
    steps = np.transpose([np.interp(places, range(len(anchors)), part) for part in anchors.T])
    for step, colour in enumerate(map(tuple, steps.round().astype(int))):
        y = top + 5 * step
        pen.rectangle((left + 36, y + 6, left + 56, y + 9), colour)
        pen.line((left + 36, y + 5, left + 56, y + 5), "black")
        if step % 4 == 0:
            pen.rectangle((left, y, left + 35, y + 19), colour)
            pen.text(
                (left + 6, y + 4),
                f"{top_number - step // 4}.0",
                "black" if colour[1] > 110 else "white",
            )


def write_matrices(folder, stem, severity=0.5, person=0, **footer):
    front, back = cornea(severity, person).surfaces(X, Y)
    exam, back = topography(severity, person), back - back[70, 70]
    blocks = {
        "CUR": _block("FRONT", KERATOMETRIC / exam.sagittal, 2) + _block("BACK", 0 * X + 6, 2),
        "ELE": _block("FRONT", 1000 * front, 0) + _block("BACK", 1000 * back, 0),
        "PAC": _block("", exam.thickness, 0),
    }
    facts = {"LastName": "", "PatientID": "", "Sex": "...", "QS Status": "OK"} | footer
    lines = ["[PATIENT];;", *(f"{key};{value};" for key, value in facts.items())]
    for kind, block in blocks.items():
        (folder / f"{stem}_{kind}.CSV").write_bytes("\r\n".join(block + lines).encode("cp1252"))


def _block(heading, values, decimals):
    rows = [
        ";".join([f"{y:.3f}", *("" if v != v else f"{v:.{decimals}f}" for v in row), ""])
        for y, row in zip(Y[:, 0], np.where(RADIUS < 5.5, values, np.nan).tolist(), strict=True)
    ]
    return [";".join([heading, *(f"{x:.3f}" for x in X[0]), ""]), *rows]


def write_table(path, *rows, header=INDEX_HEADER):
    path.write_bytes("\r\n".join([header, *rows, ""]).encode("latin-1"))
