"""Drawn photos of faces and single eyes, varied enough that a detector of them finds real eyes.

They add what the plain faces lack: shadows, lashes, narrow lids, a shifting gaze, texture and blur.
"""

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from corneafed.common.arrays import Floats
from corneafed.tasks.staging.faces import (
    BESIDE_THE_NOSE,
    IRISES,
    OVERSAMPLING,
    SKINS,
    Colour,
    Face,
    blend,
    oval,
    photograph,
    times,
)

_HEIGHT = 128  # pixels
_PLAIN_SHARE, _CLOSE_UP_SHARE = 0.15, 0.4
_ALONG = np.linspace(-1, 1, 21)  # from one corner of an eye to the other

Portrait = tuple[Image.Image, list[Floats]]  # a photo, and each eye's box, (x0, y0, x1, y1)


def portrait(rng: np.random.Generator) -> Portrait:
    """Draws one photo: a face, or a close-up of one of its eyes."""
    if rng.random() < _PLAIN_SHARE:
        image, named = photograph(
            {eye: rng.uniform(0, 1.2) for eye in BESIDE_THE_NOSE}, rng, _HEIGHT
        )
        return image, list(named.values())
    if rng.random() < _CLOSE_UP_SHARE:
        image, boxes = _face(rng, zoom=1.5)
        return _close_up(image, boxes[rng.integers(2)], rng)
    return _face(rng, zoom=np.exp(rng.uniform(-0.4, 0.45)))


def _face(rng: np.random.Generator, *, zoom: float) -> Portrait:
    face = Face(_HEIGHT * OVERSAMPLING, zoom, rng)
    skin = times(blend(SKINS, rng), rng.uniform(0.8, 1.03))
    hair, shade = times(skin, rng.uniform(0.1, 0.6)), times(skin, rng.uniform(0.55, 0.85))
    face.fill(oval(0, -8, 80, rng.uniform(70, 100)), hair)
    face.fill(oval(0, 20, rng.uniform(60, 72), rng.uniform(60, 90)), skin)
    _blur(face, rng.uniform(0.5, 2))
    face.stroke(np.array([[-7, 8], [-10, 30], [-17, 42], [0, 48], [17, 42]]), shade, 3)
    for x in BESIDE_THE_NOSE.values():
        socket = oval(x, -2, rng.uniform(16, 21), rng.uniform(8, 13))
        face.fill(socket, (*shade, int(rng.integers(60, 255))))
    _blur(face, 4 * zoom)
    for side in (-1, 1):
        face.fill(oval(8 * side, 42, rng.uniform(3, 5), rng.uniform(1.5, 3)), hair)
    mouth = rng.uniform(20, 27)
    face.fill(oval(0, 66, mouth, rng.uniform(5, 10)), times((200, 110, 110), skin[0] / 244))
    face.fill(oval(0, 66, mouth, rng.uniform(0.5, 1.5)), hair)
    brow, thickness = rng.uniform(10, 18), rng.uniform(2, 7)
    for x in BESIDE_THE_NOSE.values():
        arch = np.column_stack([1.05 * x + 20 * _ALONG, 4 * (_ALONG**2 - 1) - brow])
        face.stroke(arch, (*hair, int(rng.integers(100, 255))), thickness)
    _blur(face, zoom)
    boxes = [_eye(face, x, skin, rng) for x in BESIDE_THE_NOSE.values()]
    return _photographed(face.image.reduce(OVERSAMPLING), rng), boxes


def _eye(face: Face, x: float, skin: Colour, rng: np.random.Generator) -> Floats:
    """Draws an eye `x` mm from the nose, and returns the box of its lids."""
    width, slant = rng.uniform(13, 15.5), -np.sign(x) * rng.uniform(-0.5, 2) * _ALONG
    upper, lower = (
        np.column_stack([x + width * _ALONG, slant + reach * (1 - _ALONG**2)])
        for reach in (-rng.uniform(4.5, 7), rng.uniform(3, 5.5))
    )
    lids, dark = np.vstack([upper, lower[::-1]]), times(skin, rng.uniform(0.05, 0.3))
    ball, between_lids = face.image.copy(), Image.new("RGB", face.image.size)
    face.fill(lids, times((200, 130, 120), skin[0] / 244), ball)
    face.fill(oval(x, 0, 0.8 * width, 9), times((238, 226, 220), rng.uniform(0.55, 1)), ball)
    gaze, iris = np.array([x, -1.2]) + rng.normal(0, (1, 0.4)), rng.uniform(5.7, 6.6)
    colour = times(blend(IRISES, rng), rng.uniform(0.3, 1.1))
    across, down = gaze
    face.fill(oval(across, down, iris, iris), times(colour, 0.55), ball)
    face.fill(oval(across, down, iris - 0.8, iris - 0.8), colour, ball)
    pupil = rng.uniform(1.5, 3)
    face.fill(oval(across, down, pupil, pupil), (15, 12, 12), ball)
    face.stroke(upper, (*dark, 110), rng.uniform(2, 5), ball)  # the lid's shadow
    (glint_x, glint_y), glint = gaze + rng.normal(0, 1, 2), rng.uniform(0.3, 1)
    face.fill(oval(glint_x, glint_y, glint, glint), (255,) * 3, ball)
    face.fill(lids, (255,) * 3, between_lids)
    face.image.paste(ball, mask=between_lids.convert("L"))
    face.stroke(upper - (0, 0.5), dark, rng.uniform(0.7, 2))
    face.stroke(lower - (0, -1.2), (*dark, int(rng.integers(20, 150))), rng.uniform(0.5, 1.5))
    face.stroke(upper - (0, rng.uniform(2, 4.5)), (*dark, int(rng.integers(0, 150))), 0.9)
    lashes = rng.uniform(0, 4)
    for lid, length in ((upper, -lashes), (lower, lashes / 2)):
        for root, along in zip(lid, _ALONG, strict=True):
            tip = root + rng.normal((lashes * along / 2, length), 0.4)
            face.stroke(np.array([root, tip]), (*dark, 130), 0.3)
    corners = face.place(lids) / OVERSAMPLING
    return np.append(corners.min(axis=0), corners.max(axis=0))


def _blur(face: Face, radius: float) -> None:
    """Softens all that has been drawn so far. The radius is in pixels."""
    face.image = face.image.filter(ImageFilter.GaussianBlur(float(radius)))


def _photographed(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """The drawing under uneven light, with texture at every scale and a lens's blur."""
    light = np.zeros(image.size[::-1], np.float32)
    for cells, strength in ((3, 0.2), (8, 0.1), (24, 0.06), (72, 0.06)):
        coarse = Image.fromarray(rng.standard_normal((cells, cells * 3 // 2), np.float32))
        smooth = coarse.resize(image.size, Image.Resampling.BICUBIC)
        light += rng.uniform(0, strength) * np.asarray(smooth)
    lit = np.asarray(image) * np.exp(light)[..., None] * rng.uniform(0.92, 1.08, 3)
    image = Image.fromarray(lit.clip(0, 255).astype(np.uint8))
    image = ImageEnhance.Color(image).enhance(rng.uniform(0.5, 1.1))
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.7)))


def _close_up(image: Image.Image, box: Floats, rng: np.random.Generator) -> Portrait:
    """A crop around one eye, enlarged so that the detector also sees an eye that is too large."""
    half = (box[2] - box[0]) * rng.uniform(1.2, 3) * np.array([0.5, rng.uniform(0.33, 0.5)])
    middle = (box[:2] + box[2:]) / 2 + rng.uniform(-0.1, 0.1, 2) * half
    region = np.rint(np.append(middle - half, middle + half).clip(0, image.size * 2))
    crop, zoom = image.crop(tuple(region)), rng.uniform(1.4, 2)
    enlarged = crop.resize(
        (round(crop.width * zoom), round(crop.height * zoom)), Image.Resampling.BICUBIC
    )
    return enlarged, [(box - np.tile(region[:2], 2)) * zoom]
