"""A one-stage, anchor-free eye detector: each cell says whether an eye is there, and its box."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.common.resources import Workbench
from corneafed.common.spec import Spec
from corneafed.data.cases import Case, Picture
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import PictureEncoder
from corneafed.tasks.staging.photos import IMAGE, Box, Marked, Photo
from corneafed.tasks.staging.pyramid import (
    Level,
    eyes_among,
    is_centred_on_an_eye,
    levels,
    proposals,
    window,
)

_SECOND_LOOK = 96  # pixels


class Scanner(Spec):
    """The detector, less its head."""

    backbone: Backbone
    size: int = Field(512, ge=64, le=1024)  # it finds eyes down to 18 pixels wide at this size

    def features(self, level: Level, bench: Workbench) -> Floats:
        from corneafed.tasks.staging.cells import frozen_features

        return frozen_features(self.backbone, bench.weights, level)


class Detector(PictureEncoder):
    """An encoder, so that what it finds is cached: a photo's row is two boxes, NaN where absent."""

    kind = "eye_detector"

    picture: str = IMAGE
    scanner: Scanner
    head: Floats

    def measure(self, pictures: Sequence[Picture], bench: Workbench) -> Floats:
        from corneafed.features.hardware import on_every_core

        photos = cast(Sequence[Photo], pictures)
        return np.array(list(on_every_core(lambda photo: self._row(photo, bench), photos)))

    def _row(self, photo: Photo, bench: Workbench) -> Floats:
        scan = [proposals(it, self._outputs(it, bench)) for it in levels(photo, self.scanner.size)]
        row, eyes = np.full(8, np.nan), eyes_among(np.concatenate(scan), photo.size)
        if any(self._bears_a_second_look(photo, eye, bench) for eye in eyes):
            row[: 4 * len(eyes)] = np.ravel(eyes)
        return row

    def eyes(self, cases: Sequence[Case], bench: Workbench) -> list[list[Box]]:
        rows = self.encode(cases, bench).reshape(-1, 2, 4).tolist()
        return [[(x0, y0, x1, y1) for x0, y0, x1, y1 in row if not np.isnan(x0)] for row in rows]

    def _bears_a_second_look(self, photo: Photo, eye: Box, bench: Workbench) -> bool:
        """Among thousands of cells, one may score well by luck. It seldom does so twice."""
        pixels, _ = window(Marked(photo, (eye,)), _SECOND_LOOK)
        level = Level(pixels, scale=1)
        return is_centred_on_an_eye(level, self._outputs(level, bench))

    def _outputs(self, level: Level, bench: Workbench) -> Floats:
        return self.scanner.features(level, bench) @ self.head.astype(np.float32)
