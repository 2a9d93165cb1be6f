"""The detector's geometry: a photo at many scales, what each cell should say, and what it said.

One head serves every scale, and answers only for eyes about `EYE` pixels wide. So a detector that
was taught on whole faces also finds an eye that fills the frame.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from corneafed.common.arrays import Bools, Floats, Pixels
from corneafed.tasks.staging.jitter import GREY
from corneafed.tasks.staging.photos import Box, BoxedPhoto, Photo

CELLS = "cells"  # what a network calls its outputs
EYE = 28  # pixels
STRIDE = 8  # pixels to a cell
OUTPUTS = 5  # how like an eye's centre; the offset to that centre; the log of its width and height

_TILE = 32  # networks halve a picture five times
_STEP = 2**0.5
_SPREAD, _OCTAVES = 0.33, 0.8  # of the bump at an eye: in eye widths, and in doublings of size
_CORE, _RIM = 0.33, 0.66  # distances from a centre, in eye widths
_RIM_SHARE = 0.3
_BACKGROUND = 1.25  # cells drawn from a level, as a multiple of the root of its number of cells
_SURE, _BESIDE_A_SURE_ONE = 0.45, 0.35  # scores
_APART = (1.0, 3.5)  # two eyes' centres, in eye widths


@dataclass(frozen=True)
class Level:
    pixels: Pixels  # padded on the right and below
    scale: float  # its pixels to one of the photo's

    @property
    def centres(self) -> Floats:
        """Of its cells, row by row."""
        rows, columns = np.indices([side // STRIDE for side in self.pixels.shape[:2]])
        return (np.column_stack([columns.ravel(), rows.ravel()]) + 0.5) * STRIDE


@dataclass(frozen=True)
class DetectionTargets:
    """What a level's cells should say."""

    outputs: Floats
    weights: Floats  # of each cell's first output, up to 1: background is plentiful
    boxed: Bools  # the cells whose other outputs count


def levels(photo: Photo, size: int) -> Iterator[Level]:
    """From `size` pixels on the longer side, or the photo's own, down to one eye's width."""
    scale = min(1.0, size / max(photo.size))
    image = photo.open(scale)
    while True:
        width, height = (resized := _resized(image, photo, scale)).size
        pixels = np.full((_tiled(height), _tiled(width), 3), GREY, np.uint8)
        pixels[:height, :width] = np.asarray(resized)
        yield Level(pixels, scale)
        if max(width, height) < _STEP * EYE:
            return
        scale /= _STEP


def window(boxed_photo: BoxedPhoto, size: int) -> tuple[Pixels, Floats]:
    """A square around the eyes, at the scale that the head answers for, and their boxes in it."""
    middles, sizes = _middles_and_sizes(boxes := np.array(boxed_photo.boxes))
    scale = EYE / sizes[:, 0].mean()
    level = _resized(boxed_photo.photo.open(scale), boxed_photo.photo, scale)
    corner = np.rint(middles.mean(axis=0) * scale - size / 2).astype(int)
    square = Image.new("RGB", (size, size), (GREY,) * 3)
    square.paste(level, tuple((-corner).tolist()))
    return np.array(square), boxes * scale - np.tile(corner, 2)


def detection_targets(level: Level, boxes: Sequence[Box] | Floats) -> DetectionTargets:
    middles, sizes = _middles_and_sizes(np.array(boxes) * level.scale / EYE)
    offsets = middles - level.centres[:, None] / EYE
    nearest = np.linalg.norm(offsets, axis=2).argmin(axis=1)
    offset, size = offsets[np.arange(len(nearest)), nearest], sizes[nearest]
    distance, octaves = np.linalg.norm(offset, axis=1), np.abs(np.log2(size[:, 0]))
    score = np.exp(-((distance / _SPREAD) ** 2 + (octaves / _OCTAVES) ** 2) / 2)
    in_reach = octaves < 1.5 * _OCTAVES
    weights = np.select(
        [in_reach & (distance < _CORE), in_reach & (distance < _RIM)],
        [1, _RIM_SHARE],
        _BACKGROUND / np.sqrt(len(score)),
    )
    if len(boxes) == 1:
        # A site may box only the eye that it graded. Its fellow must not be taught as background.
        across, down = (np.abs(offset) / size[:, :1]).T
        weights[in_reach & (distance >= _RIM) & (across < _APART[1]) & (down < across / 2)] = 0
    boxed = (distance < _CORE) & (octaves < _OCTAVES)
    return DetectionTargets(np.column_stack([score, offset, np.log(size)]), weights, boxed)


def proposals(level: Level, outputs: Floats) -> Floats:
    """The score and the box in the photo, of each cell that sees something like an eye."""
    likely = outputs[:, 0] > _BESIDE_A_SURE_ONE / 2
    middles = level.centres[likely] + outputs[likely, 1:3] * EYE
    halves = np.exp(outputs[likely, 3:].clip(-3, 3)) * EYE / 2
    boxes = np.hstack([middles - halves, middles + halves]) / level.scale
    return np.column_stack([outputs[likely, 0], boxes])


def eyes_among(proposed: Floats, size: tuple[int, int]) -> list[Box]:
    """The surest eye and its fellow, from left to right. There may be one, or none."""
    middles, _ = _middles_and_sizes(proposed[:, 1:])
    proposed = proposed[((middles > 0) & (middles < size)).all(axis=1)]
    if not (proposed[:, 0] >= _SURE).any():
        return []
    eyes = [_consensus(proposed)]
    middles, sizes = _middles_and_sizes(proposed[:, 1:])
    (middle,), ((width, _),) = _middles_and_sizes(eyes[0][None])
    across, down = np.abs(middles - middle).T / width
    alike = np.abs(np.log2(sizes[:, 0] / width)) < _OCTAVES
    beside = proposed[(across > _APART[0]) & (across < _APART[1]) & (down < across) & alike]
    if (beside[:, 0] >= _BESIDE_A_SURE_ONE).any():
        eyes.append(_consensus(beside))
    return sorted(tuple(eye.clip(0, size * 2).round().tolist()) for eye in eyes)


def is_centred_on_an_eye(level: Level, outputs: Floats) -> bool:
    middle = np.linalg.norm(level.centres - len(level.pixels) / 2, axis=1) < _CORE * EYE
    return bool(outputs[middle, 0].max() >= _SURE)


def _consensus(proposed: Floats) -> Floats:
    """The best box, averaged with those that agree with it: steadier than suppressing them."""
    scores, (middles, sizes) = proposed[:, 0], _middles_and_sizes(proposed[:, 1:])
    best = scores.argmax()
    close = np.linalg.norm(middles - middles[best], axis=1) < _CORE * sizes[best, 0]
    agree = close & (scores > 0.6 * scores[best])
    return np.average(proposed[agree, 1:], axis=0, weights=scores[agree] ** 2)


def _middles_and_sizes(boxes: Floats) -> tuple[Floats, Floats]:
    return (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]


def _resized(image: Image.Image, photo: Photo, scale: float) -> Image.Image:
    width, height = (max(1, round(side * scale)) for side in photo.size)
    return image.resize((width, height), Image.Resampling.BILINEAR)


def _tiled(side: int) -> int:
    return -(-side // _TILE) * _TILE
