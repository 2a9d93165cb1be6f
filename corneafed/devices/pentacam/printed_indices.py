"""Reads the indices and the quality status in a screen's left column.

A number is kept only if another printed number bears it out, or if it is read the same twice.
"""

import re
from collections.abc import Mapping
from itertools import combinations

import numpy as np
from PIL import Image

from corneafed.common.arrays import Pixels
from corneafed.cornea.model import KERATOMETRIC
from corneafed.data.exports.quantities import INDICES
from corneafed.devices import ocr
from corneafed.devices.pentacam.layout import Box, cut
from corneafed.devices.pentacam.lettering import INKED, LETTERS, lettering

PRINTED = (
    *("k1", "k2", "kmean", "kmax", "astigmatism"),
    *("thinnest", "pachy_apex", "acd", "eccentricity"),
)

_ALPHABET = ocr.DIGITS + "Dmuµμ"  # a unit would otherwise be read as digits
_WIDTHS = (72, 88, 112)  # each reading stretches the print differently, so its mistakes differ
# The digits before and after the decimal point, which is often lost.
_POWER, _LENGTH = r"(1\d\d|[2-9]\d)\.?(\d)D?", r"(1?\d)\.?(\d\d)[muµμ]*"
_THICKNESS = r"(1\d{3}|\d{2,3})()[muµμ]+"
_FORMATS = {
    **dict.fromkeys(("k1", "k2", "kmean", "kmax"), _POWER),
    **dict.fromkeys(("flat_radius", "steep_radius", "least_radius", "acd"), _LENGTH),
    **dict.fromkeys(("thinnest", "pachy_apex"), _THICKNESS),
    "astigmatism": r"[+-]?(\d{1,2})\.?(\d)D?",
    "eccentricity": r"\+?(-?\d)\.?(\d\d)",
}
_RADII = {"k1": "flat_radius", "k2": "steep_radius", "kmax": "least_radius"}
_READ_TWICE = ("kmax", "thinnest", "pachy_apex", "acd", "eccentricity")
_ROUNDING = 0.051  # D, of a printed power


def read_indices(
    screen: Image.Image, boxes: Mapping[str, Box]
) -> tuple[dict[str, float], dict[str, str]]:
    """The indices that pass their checks, and the cause of each one's absence."""
    lines = {name: lettering(screen, boxes[name]) for name in _FORMATS if name in boxes}
    readings: dict[str, list[float]] = {name: [] for name in _FORMATS}
    wanted = set(lines)
    for width in _WIDTHS:
        names = sorted(wanted & set(lines))
        texts = ocr.read_lines([lines[name] for name in names], _ALPHABET, width=width)
        for name, text in zip(names, texts, strict=True):
            if parts := re.fullmatch(_FORMATS[name], text.strip(".")):
                readings[name].append(float(".".join(parts.groups())))
        indices, failures = checked(readings)
        wanted = {*failures, *(_RADII[name] for name in failures if name in _RADII)}
    for name, convert in (("acd", _internal_depth), ("eccentricity", _eccentricity)):
        if name in indices:
            value = convert(screen, boxes, indices)
            if isinstance(value, str):
                failures[name] = value
            else:
                indices[name] = value
    for name, value in indices.items():
        if fault := INDICES[name].fault(value):
            failures.setdefault(name, f"it reads as {value:g}, which {fault}")
    return {name: value for name, value in indices.items() if name not in failures}, failures


def checked(readings: Mapping[str, list[float]]) -> tuple[dict[str, float], dict[str, str]]:
    """Chooses each index among the readings of its box, or says why none will do."""
    indices: dict[str, float] = {}
    failures: dict[str, str] = {}

    def choose(name: str, passing: list[float], cause: str) -> None:
        if len(set(passing)) == 1:
            indices[name] = passing[0]
        else:
            failures[name] = cause if readings[name] else "its print is not legible"

    steady = dict(readings)
    for name in _READ_TWICE:
        steady[name] = [a for a, b in combinations(readings[name], 2) if a == b]
        if name not in _RADII:
            choose(name, steady[name], "its print does not read the same twice")
    for name, radius in _RADII.items():
        passing = [k for k in steady[name] if any(_same_curve(k, r) for r in readings[radius])]
        choose(name, passing, "it does not agree with the radius printed for it")
    if indices.keys() >= {"k1", "k2"}:
        # The device can be set to print the horizontal meridian first, instead of the flat one.
        k1, k2 = indices["k1"], indices["k2"] = sorted((indices["k1"], indices["k2"]))
        # It averages the radii, which gives a little less than the mean of the powers.
        low, high = 2 / (1 / k1 + 1 / k2) - 2 * _ROUNDING, (k1 + k2) / 2 + 2 * _ROUNDING
        cause = "it does not agree with K1 and K2"
        choose("kmean", [k for k in readings["kmean"] if low <= k <= high], cause)
        cylinders = [c for c in readings["astigmatism"] if abs(k2 - k1 - c) <= 3 * _ROUNDING]
        choose("astigmatism", cylinders, cause)
    else:
        for name in ("kmean", "astigmatism"):
            choose(name, [], "it cannot be checked without K1 and K2")
    if indices.get("thinnest", 0) > indices.get("pachy_apex", np.inf) + 1:
        for name in ("thinnest", "pachy_apex"):
            del indices[name]
            failures[name] = "the thinnest point reads as thicker than the apex"
    return indices, failures


def _same_curve(power: float, radius: float) -> bool:
    """Whether a power and a radius differ only by their rounding."""
    return radius > 0 and abs(power - KERATOMETRIC / radius) <= _ROUNDING + 0.0051 * power / radius


def _internal_depth(
    screen: Image.Image, boxes: Mapping[str, Box], indices: Mapping[str, float]
) -> float | str:
    """The chamber's depth behind the cornea, or why it is not known."""
    for width in (176, 272):
        caption = _caption(screen, boxes, "acd", (0, 1.1), width)
        if re.search("[il]nt", caption):
            return indices["acd"]
        if "ext" in caption:
            break
    else:
        return "its caption does not say whether it includes the cornea"
    if "pachy_apex" not in indices:
        return "it includes the cornea, whose thickness could not be read"
    return round(indices["acd"] - indices["pachy_apex"] / 1000, 3)


def _eccentricity(
    screen: Image.Image, boxes: Mapping[str, Box], indices: Mapping[str, float]
) -> float | str:
    """The eccentricity, negative if the cornea steepens outwards, or why it is not known."""
    printed = indices["eccentricity"]
    if printed and (printed < 0) != _starts_with_dash(lettering(screen, boxes["eccentricity"])):
        return "its sign is not legible"
    # The upper of two lines, or a single one.
    for rows, width in (((-0.55, 0.5), 64), ((0, 1.1), 96)):
        caption = _caption(screen, boxes, "eccentricity", rows, width)
        if re.search("^q|va[li]", caption):
            return round(float(np.sign(-printed) * np.sqrt(abs(printed))), 3)  # Q = -e²
        if re.search("e[cx][cz]", caption):
            return printed
    return "its caption does not say whether it is Q or an eccentricity"


def _starts_with_dash(line: Pixels) -> bool:
    """Whether the first mark is low and flat. The recogniser can overlook a minus sign."""
    ink = (255 - line.astype(float)) / 255
    rows, columns = np.nonzero(line < INKED + 40)
    if not len(rows):
        return False
    height = np.ptp(rows) + 1
    first = ink[:, columns.min() : columns.min() + max(1, round(height / 5))]
    return bool((first.max(axis=1) > first.max() / 2).sum() <= 0.35 * height)


def _caption(
    screen: Image.Image, boxes: Mapping[str, Box], name: str, rows: tuple[float, float], width: int
) -> str:
    """The letters to the left of a box, between two heights given as shares of the box's own."""
    box, column = boxes[name], boxes["column"]
    height = box.bottom - box.top
    top, bottom = (box.top + share * height for share in rows)
    left = column.left + 0.04 * (column.right - column.left)
    line = lettering(screen, Box(left, top, box.left - height / 4, bottom))
    return ocr.read_lines([line], LETTERS + "().:-", width=width)[0].lower()


def failed_quality(screen: Image.Image, boxes: Mapping[str, Box]) -> str | None:
    """The first surface's status that is not "OK", as far as its box shows it."""
    for name in ("front_quality", "back_quality"):
        if name not in boxes:
            continue
        # The device colours the box of a failed check yellow or red.
        flagged = np.ptp(np.median(cut(screen, boxes[name]), axis=(0, 1))) > 60
        line = lettering(screen, boxes[name])
        (text,) = ocr.read_lines([line], LETTERS + " 0!", width=112 if flagged else 48)
        text = text.strip()
        if flagged:
            return text or "not OK"
        if len(text) > 3 and not re.search("[o0]k", text.lower()):
            return text
    return None
