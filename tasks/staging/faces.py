"""Drawn faces whose eyes show the signs of keratoconus, more plainly than real ones do.

As the cone grows, the lamp's ring-shaped reflection shrinks and sags, an iron ring and then a
scar appear, and the lower lid is pushed into a V.
"""

import numpy as np
from PIL import Image, ImageDraw

from corneafed.common.arrays import Floats

OVERSAMPLING = 2  # shapes are drawn without anti-aliasing, then reduced
SKINS = np.array([(244, 208, 185), (205, 155, 115), (120, 80, 55)])
IRISES = np.array([(95, 130, 160), (110, 115, 70), (105, 70, 40)])
BESIDE_THE_NOSE = {"OD": -31.5, "OS": 31.5}  # mm

Colour = tuple[int, ...]


class Face:
    """Draws in mm from the bridge of the nose, on a 3:2 image."""

    def __init__(self, height: int, zoom: float, rng: np.random.Generator) -> None:
        wall = tuple(rng.integers(90, 230, 3).tolist())
        self.image = Image.new("RGB", (height * 3 // 2, height), wall)
        self._scale = zoom * height / 125
        tilt = rng.normal(0, 0.05)
        self._rotation = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]])
        slack = self.image.width / 2 - 52 * self._scale
        self._origin = np.array(
            [self.image.width / 2 + rng.uniform(-1, 1) * slack, height * rng.uniform(0.25, 0.6)]
        )

    def place(self, points: Floats) -> Floats:
        return self._origin + self._scale * points @ self._rotation

    def fill(self, points: Floats, colour: Colour, on: Image.Image | None = None) -> None:
        pen = ImageDraw.Draw(on or self.image, "RGBA")
        pen.polygon(self.place(points).ravel().tolist(), colour)

    def stroke(
        self, points: Floats, colour: Colour, mm: float, on: Image.Image | None = None
    ) -> None:
        pen = ImageDraw.Draw(on or self.image, "RGBA")
        pen.line(self.place(points).ravel().tolist(), colour, max(1, round(mm * self._scale)))


def photograph(
    severity: dict[str, float],
    rng: np.random.Generator,
    size: int,
    *,
    zoom: float = 1,
    exposure: float = 1,
) -> tuple[Image.Image, dict[str, Floats]]:
    """Draws a face `size` pixels high. Returns it with each eye's box, (x0, y0, x1, y1)."""
    face = Face(size * OVERSAMPLING, zoom * np.exp(rng.uniform(-0.15, 0.35)), rng)
    skin, iris = blend(SKINS, rng), blend(IRISES, rng)
    hair, shade = times(skin, rng.uniform(0.1, 0.5)), times(skin, 0.75)
    face.fill(oval(0, -8, 80, rng.uniform(70, 100)), hair)
    face.fill(oval(0, 20, rng.uniform(64, 72), rng.uniform(70, 90)), skin)
    face.stroke(np.array([[-5, 8], [-8, 30], [-15, 42], [0, 47], [15, 42]]), shade, 1.5)
    for side in (-1, 1):
        face.fill(oval(8 * side, 42, 3.5, 2), hair)
    face.fill(oval(0, 68, rng.uniform(20, 27), rng.uniform(4, 8)), (170, 85, 85))
    width, opening = rng.uniform(13.5, 15.5), rng.uniform(5, 6.5)
    boxes = {}
    for eye, x in BESIDE_THE_NOSE.items():
        along = np.linspace(-1, 1, 21)
        arch = np.column_stack([x + width * along, along**2 - 1])
        sag = 2 * max(0, severity[eye] - 0.5) * np.maximum(0, 1 - 2.5 * np.abs(along))
        upper, lower = arch * (1, opening), arch * (1, -0.9 * opening) + np.outer(sag, (0, 1))
        lids = np.vstack([upper, lower[::-1]])
        _eyeball(face, lids, x + rng.normal(0, 0.5), iris, severity[eye], rng)
        face.stroke(upper, times(hair, 0.5), 1)
        face.stroke(lower, shade, 0.6)
        face.stroke(upper - (0, 3), shade, 0.6)
        face.stroke(arch * (1, 3) - (0, rng.uniform(14, 17)), hair, rng.uniform(2.5, 4.5))
        corners = face.place(lids) / OVERSAMPLING
        boxes[eye] = np.append(corners.min(axis=0), corners.max(axis=0))
    pixels = np.asarray(face.image.reduce(OVERSAMPLING), np.float32)
    light = exposure * (1 + rng.normal(0, 0.1) * np.linspace(-1, 1, pixels.shape[1]))
    lit = pixels * light[:, None] + 2 * rng.standard_normal(pixels.shape, np.float32)
    return Image.fromarray(lit.clip(0, 255).astype(np.uint8)), boxes


def _eyeball(
    face: Face, lids: Floats, x: float, iris: Colour, severity: float, rng: np.random.Generator
) -> None:
    ball, between_lids = face.image.copy(), Image.new("L", face.image.size)
    face.fill(lids, (238, 232, 226), ball)
    face.fill(oval(x, 0, 5.9, 5.9), iris, ball)
    pupil = rng.uniform(1.5, 2.3)
    face.fill(oval(x, 0, pupil, pupil), (15, 12, 12), ball)
    cone = (x + rng.normal(0, 0.3), 1.2 * severity)
    face.stroke(oval(*cone, 3.8, 3.8), (70, 35, 10, min(255, round(220 * severity))), 0.9, ball)
    haze = round(np.clip(330 * (severity - 0.55), 0, 230))
    face.fill(oval(*cone, 2.6, 2.3), (215, 215, 220, haze), ball)
    ring = 3.4 / (1 + 1.5 * severity)
    face.stroke(oval(*cone, ring, ring / (1 + severity / 2)), (255, 255, 255, 210), 0.7, ball)
    ImageDraw.Draw(between_lids).polygon(face.place(lids).ravel().tolist(), 255)
    face.image.paste(ball, mask=between_lids)


def oval(x: float, y: float, across: float, down: float) -> Floats:
    angles = np.linspace(0, 2 * np.pi, 33)
    return np.column_stack([x + across * np.cos(angles), y + down * np.sin(angles)])


def blend(colours: Floats, rng: np.random.Generator) -> Colour:
    return times(tuple(rng.dirichlet([0.5] * len(colours)) @ colours), 1)


def times(colour: Colour, factor: float) -> Colour:
    return tuple(round(channel * factor) for channel in colour)
