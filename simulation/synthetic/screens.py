"""Prints a whole "4 Maps Refractive" screen: four maps, their colour bars, and the indices.

Positions are in the pixels of a screen 1200 wide and 836 high. A wider screen has wider panels,
and a taller one has a footer.
"""

from collections.abc import Iterator
from functools import lru_cache

from PIL import Image, ImageDraw

from corneafed.common.arrays import Floats
from corneafed.cornea.topography import MAPS, Topography
from corneafed.data.cases import Eye
from corneafed.simulation.synthetic.index_boxes import box_texts
from corneafed.simulation.synthetic.lettering import BLACK, WHITE, Colour, Font, contrasting
from corneafed.simulation.synthetic.printing import GREY, mark_rim, number, paint_map
from corneafed.simulation.synthetic.styles import LABELS, STEPS_PER_LABEL, PrintStyle

WITH_FOOTER, WIDE = (1200, 910), (1519, 982)  # the sizes of real exports

_WIDTH, _HEIGHT = 1200, 836
_RADIUS, _DIGITS = 142.5, 9
_BAR, _BOXES, _BOX_HEIGHT = 57, 42, 19.05  # a bar's width, and the size of its numbered boxes
_DARK, _BLUE, _RED, _YELLOW = (128, 128, 128), (0, 0, 150), (170, 0, 0), (255, 240, 0)
_INKS = {"Rf": _BLUE, "K1": _BLUE, "Rs": _RED, "K2": _RED, "Axis": _RED}
_TITLES = {
    "sagittal": "Axial / Sagittal Curvature (Front)",
    "thickness": "Corneal Thickness",
    "front_elevation": "Elevation (Front)",
    "back_elevation": "Elevation (Back)",
}


def print_screen(
    topography: Topography,
    style: PrintStyle,
    *,
    eye: Eye = "OD",
    quality: str = "OK",
    size: tuple[int, int] = WITH_FOOTER,
    patient: str = "SYN-0001",
) -> Image.Image:
    """One exam's screen, `size` pixels wide and high. `patient` is a code in ASCII."""
    page = _Page(_blank(style, size).copy(), style.font)
    page.text(85, 62, patient, align=0)
    page.text(85, 92, {"OD": "Right", "OS": "Left"}[eye], align=0)
    texts = box_texts(topography, quality=quality, external_depth=style.external_depth)
    for key, _, _, left, width, y in _index_boxes(style):
        if key.endswith("QS") and quality != "OK":
            page.fill(left + 2, y - 7, left + width - 1, y + 8, _YELLOW)
        ink = _INKS.get(key.split()[-1], BLACK)
        page.text(left + 4, y, texts.get(key, ""), ink, align=0, room=width - 5)
    for name, values in topography.maps().items():
        _, _, top, bar, x = page.panel(name)
        _number_bar(page, bar, top + 2, name, style.labels(name, values), style)
        centre, radius = (round(x * page.unit), round((top + 187) * page.unit)), _RADIUS * page.unit
        paint_map(page.image, centre, radius, name, values, style, height=_DIGITS * page.unit)
        mark_rim(page.image, centre, radius, style, eye, corner=0.89 * radius)
    return page.image


class _Page:
    """Draws on a screen of any size."""

    def __init__(self, image: Image.Image, font: Font) -> None:
        self.image, self.font = image, font
        self.unit = min(image.width / _WIDTH, image.height / _HEIGHT)
        self.width = image.width / self.unit

    def panel(self, name: str) -> tuple[float, float, float, float, float]:
        """A map's panel: its left, right and top, its bar's left, and its centre's x."""
        column, row = divmod(MAPS.index(name), 2)
        width = 426 + (self.width - _WIDTH) / 2
        left, top = 335 + column * (width + 8), 88 + 377 * row
        if column:
            return left, left + width, top, left + width - _BAR - 2, left + width / 2 - 15
        return left, left + width, top, left + 2, left + width / 2 + 44.5

    def fill(self, left: float, top: float, right: float, bottom: float, colour: Colour) -> None:
        x, y, to_x, to_y = (round(self.unit * each) for each in (left, top, right, bottom))
        self.image.paste(colour, (x, y, max(to_x, x + 1), max(to_y, y + 1)))

    def line(self, left: float, top: float, right: float, bottom: float) -> None:
        self.fill(left, top, right, bottom, _DARK)

    def raised(self, left: float, top: float, right: float, bottom: float) -> None:
        self.fill(left, top, right + 1, bottom + 1, BLACK)
        self.fill(left, top, right, bottom, WHITE)
        self.fill(left + 2, top + 2, right, bottom, GREY)

    def sunken(self, left: float, top: float, right: float, bottom: float) -> None:
        self.fill(left, top, right, bottom, _DARK)
        self.fill(left + 1, top + 1, right, bottom, (60, 60, 60))
        self.fill(left + 2, top + 2, right + 1, bottom + 1, WHITE)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        colour: Colour = BLACK,
        *,
        align: float = 0.5,
        height: float = _DIGITS,
        room: float = _WIDTH,
    ) -> None:
        """Prints `text`, condensed if it is wider than `room`."""
        if not text:
            return
        font, pixels = self.font, height * self.unit
        share = room * self.unit / font.mask(text, max(round(pixels), 1)).width
        font = font if share >= 1 else Font(font.face, font.width * share)
        font.write(self.image, (x * self.unit, y * self.unit), text, pixels, colour, align=align)


def _index_boxes(style: PrintStyle) -> Iterator[tuple[str, str, int, int, int, int]]:
    """Each box's key in `box_texts`, label, label's left, and own left, width and middle y."""
    for side, top in (("front", 236), ("back", 422)):
        pairs = ("Rf", "K1"), ("Rs", "K2"), ("Rm", "Km"), ("Axis", "Astig"), ("Rper", "Rmin")
        for row, (first, second) in enumerate(pairs):
            yield f"{side} {first}", f"{first}:", 103, 135, 66, top + 31 * row
            yield f"{side} {second}", f"{second}:", 217, 254, 64, top + 31 * row
        yield f"{side} QS", "QS:", 16, 53, 39, top + 93
        yield f"{side} Q-val.", "Q-val.:", 16, 53, 39, top + 124
    for key, label, y in [
        ("pupil", "Pupil Center:", 609),
        ("apex", "Pachy Apex:" if style.external_depth else "Pachy Vertex N.:", 636),
        ("thinnest", "Thinnest Locat.:", 663),
        ("kmax", "K Max. (Front):", 690),
    ]:
        yield key, label, 16, 135, 66, y
        yield f"{key} x", "", 0, 228, 36, y
        yield f"{key} y", "", 0, 282, 36, y
    depth = "ACD (Ext.):" if style.external_depth else "A. C. Depth (Int.):"
    for key, label, beside, its_label, y in [
        ("volume", "Cornea Volume:", "white to white", "HWTW:", 723),
        ("chamber", "Chamber Volume:", "angle", "Angle:", 753),
        ("depth", depth, "pupil diameter", "Pupil Dia:", 783),
        ("pressure", "IOP(Sum):", "lens", "Lens Th.:", 813),
    ]:
        yield key, label, 16, 135, 66, y
        yield beside, its_label, 210, 266, 52, y


@lru_cache(maxsize=4)
def _blank(style: PrintStyle, size: tuple[int, int]) -> Image.Image:
    """All that is the same for every exam."""
    page = _Page(Image.new("RGB", size, WHITE), style.font)
    page.fill(0, 0, page.width, 40, GREY)
    page.text(22, 20, "SYNTHETIC  -  4 Maps Refractive", align=0, height=21)
    page.fill(0, 40, page.width, _HEIGHT + 1, _DARK)
    page.text(6, 856, "A synthetic exam. No patient was measured.", align=0, height=14)
    page.raised(335, 45, page.width - 5, 80)
    page.text((330 + page.width) / 2, 63, "Refractive", height=10)
    page.raised(9, 45, 327, 186)
    for label, y in (("ID:", 62), ("Eye:", 92)):
        page.text(16, y, label, align=0)
        page.sunken(80, y - 9, 318, y + 9)
    _blank_indices(page, style)
    for name in MAPS:
        _blank_panel(page, name, style)
    return page.image


def _blank_indices(page: _Page, style: PrintStyle) -> None:
    page.raised(9, 200, 327, 829)
    for y in (387, 572, 704):
        page.line(12, y, 325, y)
    for title, y in (("Cornea Front", 216), ("Cornea Back", 402)):
        page.text(227, y, title)
        dial = 59 * page.unit, (y + 45) * page.unit
        for radius in (8, 30):
            ImageDraw.Draw(page.image).circle(dial, radius * page.unit, outline=_DARK)
        page.text(64, y + 8, "90°")
        page.text(64, y + 83, "270°")
    for heading, x in (("Pachy:", 153), ("x[mm]", 245), ("y[mm]", 297)):
        page.text(x, 588, heading)
    for _, label, start, left, width, y in _index_boxes(style):
        page.text(start, y, label, align=0, room=left - start - 2)
        page.sunken(left, y - 9, left + width, y + 9)


def _blank_panel(page: _Page, name: str, style: PrintStyle) -> None:
    left, right, top, bar, x = page.panel(name)
    page.raised(left, top, right, top + 365)
    start, edge = (left, bar - 1) if bar > x else (bar + _BAR, bar + _BAR)
    page.line(edge, top + 2, edge, top + 365)
    page.text(x - 15, top + 17, _TITLES[name])
    page.line(start + 4, top + 34, x - 40, top + 34)
    page.line(x + 40, top + 34, start + right - left - _BAR - 4, top + 34)
    page.line(x - 166, top + 45, x - 166, top + 330)
    page.line(x - _RADIUS, top + 346, x + _RADIUS, top + 346)
    # The rulers are marked in diameters, so 8 is 4 mm from the centre.
    for mark in range(-12, 13, 4):
        if abs(mark) <= style.diameter:
            offset = mark * _RADIUS / style.diameter
            page.line(x + offset, top + 346, x + offset, top + 352)
            page.text(x + offset, top + 358, str(abs(mark)))
            page.line(x - 172, top + 187 + offset, x - 166, top + 187 + offset)
            page.text(x - 173, top + 187 + offset, str(abs(mark)), align=1)
    for step, colour in enumerate(map(tuple, style.colours(name).tolist())):
        y = top + 2 + step * _BOX_HEIGHT / STEPS_PER_LABEL
        page.fill(bar + _BOXES, y + 5, bar + _BAR, y + 10, colour)
        page.fill(bar + _BOXES, y + 5, bar + _BAR, y + 5, BLACK)
        if step % STEPS_PER_LABEL == 0:
            page.fill(bar, y, bar + _BOXES, y + _BOX_HEIGHT, colour)
            if step:
                page.fill(bar, y, bar + _BOXES, y, BLACK)
    for row, caption in enumerate(_captions(name, style)):
        y = top + 2 + (LABELS + row) * _BOX_HEIGHT
        page.line(bar, y, bar + _BAR, y)
        page.text(bar + _BAR / 2, y + 10, caption, room=_BAR - 4)


def _captions(name: str, style: PrintStyle) -> tuple[str, str, str]:
    """The three lines under a bar: the size of a step, the quantity, and the kind of scale."""
    if name == "thickness":
        return "10 µm", "Pachy.", "Abs."
    if name != "sagittal":
        return f"{style.elevation_range / 30:.1f} µm", "Elevation", "Height"
    if style.scale == "relative":
        return "0.25 D", "Curvature", "Rel."
    return "D", "Curvature", "Abs."


def _number_bar(
    page: _Page, left: float, top: float, name: str, labels: Floats, style: PrintStyle
) -> None:
    colours = style.colours(name)[::STEPS_PER_LABEL].tolist()
    for row, (label, colour) in enumerate(zip(labels, colours, strict=True)):
        y = top + (row + 0.5) * _BOX_HEIGHT + 0.5
        page.text(left + _BOXES / 2, y, number(name, label), contrasting(colour))
