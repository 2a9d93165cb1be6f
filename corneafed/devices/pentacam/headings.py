"""Reads what is printed above a screen's maps: the kind of map, and the eye."""

from collections.abc import Iterable
from difflib import SequenceMatcher

import numpy as np
from PIL import Image

from corneafed.data.cases import Eye
from corneafed.devices import ocr
from corneafed.devices.pentacam.layout import Box, Panel, runs
from corneafed.devices.pentacam.lettering import INKED, LETTERS, lettering
from corneafed.devices.pentacam.map_reading import UnreadableError

# The titles of the usual maps, and of others that staff can put in their place.
_TITLES = {
    "Axial / Sagittal Curvature (Front)": "sagittal",
    "Sagittal Curvature (Front)": "sagittal",
    "Corneal Thickness": "thickness",
    "Pachymetry": "thickness",
    "Elevation (Front)": "front_elevation",
    "Elevation (Back)": "back_elevation",
    "Axial / Sagittal Curvature (Back)": None,
    "Sagittal Curvature (Back)": None,
    "Tangential Curvature (Front)": None,
    "Tangential Curvature (Back)": None,
    "True Net Power": None,
    "Refractive Power (Front)": None,
    "Total Corneal Refractive Power": None,
    "Equivalent K-Reading Power": None,
    "Keratometric Power Deviation": None,
    "Relative Pachymetry": None,
    "Anterior Chamber Depth": None,
}
_ALIKE = 0.7  # the least similarity at which a title is recognised


def check_title(screen: Image.Image, panel: Panel, name: str) -> None:
    """Raises `UnreadableError` if the panel is titled as another map than `name`.

    A title that is illegible or in another language passes, and the map's numbers must decide.
    """
    top = panel.bar.top
    left, right = _across(panel, -0.85), _across(panel, 0.7)
    heading = lettering(screen, Box(left, top + 1, right, top + 0.68 * (panel.disc.top - top)))
    lines = [
        heading[max(start - 1, 0) : stop + 1]
        for start, stop in runs((heading < INKED).mean(axis=1) > 0.03, gap=0)
        if stop - start > 0.12 * (panel.disc.top - top)
    ]
    if not lines:
        return
    columns = np.flatnonzero((lines[0] < INKED).any(axis=0))
    line = np.pad(lines[0][:, columns[0] : columns[-1] + 1], 2, constant_values=255)
    (text,) = ocr.read_lines([line], LETTERS, width=288 if name == "sagittal" else 160)
    likeness, title = max((_likeness(text, title), title) for title in _TITLES)
    if likeness >= _ALIKE and _TITLES[title] != name:
        raise UnreadableError(f'its place on the screen shows "{title}"')
    if name.endswith("elevation") and len(lines) > 1:
        start = np.flatnonzero((lines[1] < INKED).any(axis=0))[0]
        shape = lines[1][:, max(start - 2, 0) : start + 3 * len(lines[1])]
        if ocr.read_lines([shape], LETTERS + "=", width=56)[0].startswith(("BFE", "BFT")):
            raise UnreadableError("it is measured from an ellipsoid, not from the best-fit sphere")


def read_eye(screen: Image.Image, panels: Iterable[Panel]) -> Eye | None:
    """The eye printed beside the maps, if at least two of them say so and none says otherwise."""
    lines = []
    for panel in panels:
        top, radius = panel.disc.top, (panel.disc.bottom - panel.disc.top) / 2
        box = Box(
            _across(panel, 0.72), top - 0.06 * radius, _across(panel, 1.08), top + 0.14 * radius
        )
        lines.append(lettering(screen, box))
    texts = [text.replace("0", "O") for text in ocr.read_lines(lines, "0ODS", width=32)]
    right, left = texts.count("OD"), texts.count("OS")
    if min(right, left) > 0 or max(right, left) < 2:
        return None
    return "OD" if right else "OS"


def _across(panel: Panel, radii: float) -> float:
    return panel.disc.left + (1 + radii) * (panel.disc.right - panel.disc.left) / 2


def _likeness(text: str, title: str) -> float:
    return SequenceMatcher(None, text.lower(), "".join(filter(str.isalpha, title.lower()))).ratio()
