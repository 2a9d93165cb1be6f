"""The detector's geometry: the image pyramid, each cell's targets, and decoding into boxes.

One head serves every scale, and responds only to eyes about `EYE` pixels wide. So a detector
trained on whole faces also finds an eye that fills the frame.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from corneafed.common.arrays import Bools, Floats, Pixels
from corneafed.tasks.staging.jitter import GREY
from corneafed.tasks.staging.photos import Box, BoxedPhoto, Photo

CELLS = "cells"  # the key of the detector network's outputs
EYE = 28  # pixels
STRIDE = 8  # pixels to a cell
OUTPUTS = 5  # per cell: an eye score, the x and y offset to the eye's centre, log width and height

_TILE = 32  # networks halve an image five times
_STEP = 2**0.5
_STD, _OCTAVES = 0.33, 0.8  # the target Gaussian's std: in eye widths, and in doublings of size
_CORE, _RIM = 0.33, 0.66  # distances from a centre, in eye widths
_RIM_SHARE = 0.3
_BACKGROUND = 1.25  # background cells sampled from a level, per square root of its number of cells
_THRESHOLD, _FELLOW_THRESHOLD = 0.45, 0.35  # score thresholds for the first eye and its fellow
_APART = (1.0, 3.5)  # the range of distances between two eyes' centres, in eye widths

Stages = tuple[Floats, ...]  # a backbone's feature maps of a level, `(height, width, channels)`


@dataclass(frozen=True)
class Level:
    """A photo at one scale of the pyramid."""

    pixels: Pixels  # `(height, width, 3)`, padded on the right and below
    scale: float  # pixels of this level per pixel of the photo

    @property
    def centres(self) -> Floats:
        """The x and y of each cell's centre, `(cells, 2)`, row by row."""
        rows, columns = np.indices([side // STRIDE for side in self.pixels.shape[:2]])
        return (np.column_stack([columns.ravel(), rows.ravel()]) + 0.5) * STRIDE


@dataclass(frozen=True)
class DetectionTargets:
    """The training targets for the cells of one level."""

    outputs: Floats  # `(cells, OUTPUTS)`
    weights: Floats  # `(cells,)` weights of the score, up to 1; low for the plentiful background
    boxed: Bools  # `(cells,)`: where the box outputs are trained


def levels(photo: Photo, size: int) -> Iterator[Level]:
    """Yields the pyramid, from at most `size` pixels on the longer side to one eye's width."""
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
    """A `(size, size, 3)` crop around the eyes, and their `(boxes, 4)` boxes within it.

    It is scaled so that the eyes are `EYE` pixels wide.
    """
    middles, sizes = _middles_and_sizes(boxes := np.array(boxed_photo.boxes))
    scale = EYE / sizes[:, 0].mean()
    level = _resized(boxed_photo.photo.open(scale), boxed_photo.photo, scale)
    corner = np.rint(middles.mean(axis=0) * scale - size / 2).astype(int)
    square = Image.new("RGB", (size, size), (GREY,) * 3)
    square.paste(level, tuple((-corner).tolist()))
    return np.array(square), boxes * scale - np.tile(corner, 2)


def detection_targets(level: Level, boxes: Sequence[Box] | Floats) -> DetectionTargets:
    """The targets for a level, from `(boxes, 4)` eye boxes in the photo's pixels."""
    middles, sizes = _middles_and_sizes(np.array(boxes) * level.scale / EYE)
    offsets = middles - level.centres[:, None] / EYE
    nearest = np.linalg.norm(offsets, axis=2).argmin(axis=1)
    offset, size = offsets[np.arange(len(nearest)), nearest], sizes[nearest]
    distance, octaves = np.linalg.norm(offset, axis=1), np.abs(np.log2(size[:, 0]))
    score = np.exp(-((distance / _STD) ** 2 + (octaves / _OCTAVES) ** 2) / 2)
    in_reach = octaves < 1.5 * _OCTAVES
    weights = np.select(
        [in_reach & (distance < _CORE), in_reach & (distance < _RIM)],
        [1, _RIM_SHARE],
        _BACKGROUND / np.sqrt(len(score)),
    )
    if len(boxes) == 1:
        # A site may box only the eye that it graded. Its fellow must not count as background.
        across, down = (np.abs(offset) / size[:, :1]).T
        weights[in_reach & (distance >= _RIM) & (across < _APART[1]) & (down < across / 2)] = 0
    boxed = (distance < _CORE) & (octaves < _OCTAVES)
    return DetectionTargets(np.column_stack([score, offset, np.log(size)]), weights, boxed)


def proposals(level: Level, outputs: Floats) -> Floats:
    """Decodes `(cells, OUTPUTS)` outputs into `(proposals, 5)`: a score and a box in the photo.

    Cells with a low score are dropped.
    """
    likely = outputs[:, 0] > _FELLOW_THRESHOLD / 2
    middles = level.centres[likely] + outputs[likely, 1:3] * EYE
    halves = np.exp(outputs[likely, 3:].clip(-3, 3)) * EYE / 2
    boxes = np.hstack([middles - halves, middles + halves]) / level.scale
    return np.column_stack([outputs[likely, 0], boxes])


def eyes_among(proposed: Floats, size: tuple[int, int]) -> list[Box]:
    """The best eye among `(proposals, 5)` and its fellow, from left to right: 0 to 2 boxes."""
    middles, _ = _middles_and_sizes(proposed[:, 1:])
    proposed = proposed[((middles > 0) & (middles < size)).all(axis=1)]
    if not (proposed[:, 0] >= _THRESHOLD).any():
        return []
    eyes = [_consensus(proposed)]
    middles, sizes = _middles_and_sizes(proposed[:, 1:])
    (middle,), ((width, _),) = _middles_and_sizes(eyes[0][None])
    across, down = np.abs(middles - middle).T / width
    alike = np.abs(np.log2(sizes[:, 0] / width)) < _OCTAVES
    beside = proposed[(across > _APART[0]) & (across < _APART[1]) & (down < across) & alike]
    if (beside[:, 0] >= _FELLOW_THRESHOLD).any():
        eyes.append(_consensus(beside))
    return sorted(tuple(eye.clip(0, size * 2).round().tolist()) for eye in eyes)


def is_centred_on_an_eye(level: Level, outputs: Floats) -> bool:
    """Whether a cell near the middle of a square level scores as an eye."""
    middle = np.linalg.norm(level.centres - len(level.pixels) / 2, axis=1) < _CORE * EYE
    return bool(outputs[middle, 0].max() >= _THRESHOLD)


def _consensus(proposed: Floats) -> Floats:
    """The best box averaged with those near it: steadier than non-maximum suppression."""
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
