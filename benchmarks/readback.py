"""How closely synthetic maps and screens are read back, given that their true values are known.

    python -m benchmarks.readback [--exams 12] [--only crops|screens] [--unseen]

Prints the same corneas in each synthetic hospital's style, as PNG and as JPEG at quality 75. For
each map it gives the share read, and the median over those maps of each one's median absolute
error in the central 8 mm. A point that a reading leaves blank counts as infinitely wrong.

`--unseen` uses a palette and a font that only this file has. They are a test set: do not develop
a reader on them.
"""

import argparse
import io
from dataclasses import replace

import numpy as np
from PIL import Image

from corneafed.cornea.model import sample_eyes
from corneafed.cornea.topography import MAPS, RADIUS, Topography
from corneafed.devices.pentacam import layout
from corneafed.devices.pentacam.cropped.reader import read_cropped_map
from corneafed.devices.pentacam.map_reading import Reading, UnreadableError
from corneafed.devices.pentacam.screen_reading import read_screen
from corneafed.simulation.synthetic.lettering import Font, pillow_sans
from corneafed.simulation.synthetic.printing import print_map
from corneafed.simulation.synthetic.screens import WIDE, WITH_FOOTER, print_screen
from corneafed.simulation.synthetic.styles import STYLES, PrintStyle

FORMATS = {"PNG": {}, "JPEG": {"quality": 75}}
# The indices that a screen prints, and their decimals.
DECIMALS = {
    "k1": 1,
    "k2": 1,
    "kmean": 1,
    "kmax": 1,
    "astigmatism": 1,
    "thinnest": 0,
    "pachy_apex": 0,
    "acd": 2,
}

_PALETTE = "#2c1a78 #2444c4 #2c8ce4 #48ccd8 #3cb85c #a4d83c #f8ec48 #f8a430 #e8502c #b41848 #e070b0"
# A bitmap font, like those of older desktop programs: nine rows of five pixels, in base 32.
_BITMAPS = {
    "0": "ehhhhhhhe",
    "1": "4s4444444",
    "2": "eh11248gv",
    "3": "eh11611he",
    "4": "266aaiv22",
    "5": "vgguh11he",
    "6": "ehgguhhhe",
    "7": "v12244888",
    "8": "ehhhehhhe",
    "9": "ehhhf11he",
    "+": "00044v440",
}


def _bitmap(character):
    if character not in _BITMAPS:
        return pillow_sans(character)
    rows = [[int(row, 32) >> bit & 1 for bit in range(4, -1, -1)] for row in _BITMAPS[character]]
    ink = Image.fromarray(np.kron(rows, np.full((3, 3), 255)).astype(np.uint8))
    # On the same line as the letters that it borrows.
    letter = pillow_sans("H")
    glyph = Image.new("L", (18, letter.height))
    glyph.paste(ink, (2, letter.getbbox()[3] - ink.height))
    return glyph


_UNSEEN = PrintStyle(_PALETTE, _PALETTE, _PALETTE, font=Font(_bitmap, 2 / 3))
UNSEEN = {
    "unseen, absolute": _UNSEEN,
    "unseen, relative": replace(_UNSEEN, scale="relative", numbers="column", elevation_range=150),
    "unseen, uneven": replace(_UNSEEN, scale="uneven", diameter=12, external_depth=True),
}


def exams(count):
    """Eyes from healthy to advanced, right and left in turn."""
    for number, severity in enumerate(np.linspace(0, 1, count) ** 2 * 1.6):
        eye = ("OD", "OS")[number % 2]
        corneas = sample_eyes(np.random.default_rng(number), right=severity, left=severity)
        yield eye, Topography.of(corneas[eye])


def saved(image, file_format):
    file = io.BytesIO()
    image.save(file, file_format, **FORMATS[file_format])
    return Image.open(file).convert("RGB")


def read_crops(exam, eye, style, file_format):
    maps = {}
    for name, values in exam.maps().items():
        try:
            image = saved(print_map(name, values, style, eye=eye), file_format)
            maps[name] = read_cropped_map(image, name)
        except UnreadableError:
            continue
    return Reading(maps)


def read_whole_screen(exam, eye, style, file_format, size):
    image = saved(print_screen(exam, style, eye=eye, size=size), file_format)
    try:
        return read_screen(image, layout.locate(np.asarray(image)))
    except (layout.NotFound, UnreadableError):
        return Reading()


def error(read, true):
    """The median absolute error of a map in the central 8 mm."""
    return np.median(np.nan_to_num(np.abs(read - true)[RADIUS <= 4], nan=np.inf))


def equal_to_print(reading, exam, style):
    """For each printed index, whether it was read as printed."""
    true = exam.indices()
    printed = {name: round(true[name], decimals) for name, decimals in DECIMALS.items()}
    if style.external_depth:
        depth = round(true["acd"] + true["pachy_apex"] / 1000, 2)
        printed["acd"] = depth - printed["pachy_apex"] / 1000
    # Half of the last digit allows for rounding the depth again, once the cornea is taken off.
    return [
        abs(reading.indices.get(name, np.inf) - value) <= 0.51 * 10 ** -DECIMALS[name]
        for name, value in printed.items()
    ]


def row(kind, style, file_format, eyes):
    """One line of the table: each map's share read and error, then the indices of screens."""
    if kind == "crops":
        readings = [read_crops(exam, eye, style, file_format) for eye, exam in eyes]
    else:
        readings = [
            read_whole_screen(exam, eye, style, file_format, (WITH_FOOTER, WIDE)[number // 2 % 2])
            for number, (eye, exam) in enumerate(eyes)
        ]
    pairs = [(reading, exam) for reading, (_, exam) in zip(readings, eyes, strict=True)]
    cells = []
    for name in MAPS:
        errors = [error(r.maps[name], exam.maps()[name]) for r, exam in pairs if name in r.maps]
        typical = f"{np.median(errors):.2f} {'D' if name == 'sagittal' else 'µm'}" if errors else ""
        cells.append(f"{len(errors) / len(eyes):4.0%} {typical:>10}")
    if kind == "screens":
        cells.append(f"{np.mean([equal_to_print(*pair, style) for pair in pairs]):7.1%}")
    return cells


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--exams", type=int, default=12, help="for each style and file format")
    parser.add_argument("--only", choices=["crops", "screens"])
    parser.add_argument("--unseen", action="store_true")
    options = parser.parse_args(arguments)
    if options.exams < 1:
        parser.error("--exams must be at least 1")
    hospitals = {
        f"hospital {number}{', no numbers' * (style.numbers == 'none')}": style
        for number, style in enumerate(STYLES)
    }
    eyes = list(exams(options.exams))
    for kind in [options.only] if options.only else ["crops", "screens"]:
        headings = [f"{name:>15}" for name in MAPS] + ["indices"] * (kind == "screens")
        print(f"{kind:29}", *headings, sep="  ")
        for label, style in (UNSEEN if options.unseen else hospitals).items():
            for file_format in FORMATS:
                cells = row(kind, style, file_format, eyes)
                print(f"{label:24} {file_format:4}", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    main()
