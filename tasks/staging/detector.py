"""A one-stage, anchor-free eye detector: each cell says whether an eye is there, and its box."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec
from corneafed.data.cases import Case, ImageInput
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import ImageEncoder
from corneafed.tasks.staging.photos import IMAGE, Box, BoxedPhoto, Photo
from corneafed.tasks.staging.pyramid import (
    Level,
    eyes_among,
    is_centred_on_an_eye,
    levels,
    proposals,
    window,
)

_SECOND_LOOK = 96  # pixels


class DetectorBackbone(Spec):
    """The detector, less its head."""

    backbone: Backbone
    size: int = Field(512, ge=64, le=1024)  # it finds eyes down to 18 pixels wide at this size

    def features(self, level: Level, resources: Resources) -> Floats:
        from corneafed.tasks.staging.cells import frozen_features

        return frozen_features(self.backbone, resources.weights, level)


class Detector(ImageEncoder):
    """An encoder, so that what it finds is cached: a photo's row is two boxes, NaN where absent."""

    kind = "eye_detector"

    picture: str = IMAGE
    scanner: DetectorBackbone
    head: Floats

    def extract(self, images: Sequence[ImageInput], resources: Resources) -> Floats:
        from corneafed.features.hardware import on_every_core

        photos = cast(Sequence[Photo], images)
        return np.array(list(on_every_core(lambda photo: self._row(photo, resources), photos)))

    def _row(self, photo: Photo, resources: Resources) -> Floats:
        scan = [
            proposals(it, self._outputs(it, resources)) for it in levels(photo, self.scanner.size)
        ]
        row, eyes = np.full(8, np.nan), eyes_among(np.concatenate(scan), photo.size)
        if any(self._bears_a_second_look(photo, eye, resources) for eye in eyes):
            row[: 4 * len(eyes)] = np.ravel(eyes)
        return row

    def eyes(self, cases: Sequence[Case], resources: Resources) -> list[list[Box]]:
        rows = self.encode(cases, resources).reshape(-1, 2, 4).tolist()
        return [[(x0, y0, x1, y1) for x0, y0, x1, y1 in row if not np.isnan(x0)] for row in rows]

    def _bears_a_second_look(self, photo: Photo, eye: Box, resources: Resources) -> bool:
        """Among thousands of cells, one may score well by luck. It seldom does so twice."""
        pixels, _ = window(BoxedPhoto(photo, (eye,)), _SECOND_LOOK)
        level = Level(pixels, scale=1)
        return is_centred_on_an_eye(level, self._outputs(level, resources))

    def _outputs(self, level: Level, resources: Resources) -> Floats:
        return self.scanner.features(level, resources) @ self.head.astype(np.float32)
