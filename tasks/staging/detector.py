"""A one-stage, anchor-free eye detector: each cell predicts an eye score and a box."""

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
    OUTPUTS,
    Level,
    eyes_among,
    is_centred_on_an_eye,
    levels,
    proposals,
    window,
)

_CONFIRMATION_WINDOW = 96  # pixels


class DetectorBackbone(Spec):
    """The detector without its head: a backbone, and the size at which it scans photos."""

    backbone: Backbone
    size: int = Field(512, ge=64, le=1024)  # it finds eyes down to 18 pixels wide at this size

    def features(self, level: Level, resources: Resources) -> Floats:
        """The features of each cell of a level, `(cells, features)`."""
        from corneafed.tasks.staging.cells import frozen_features

        return frozen_features(self.backbone, resources.weights, level)


class Detector(ImageEncoder):
    """Finds up to two eyes in a photo.

    It is an encoder so that its results are cached. Its features are `(cases, 8)`: two boxes, with
    NaN for an absent one.
    """

    kind = "eye_detector"

    picture: str = IMAGE
    scanner: DetectorBackbone
    head: Floats  # `(features, outputs)`

    def extract(self, images: Sequence[ImageInput], resources: Resources) -> Floats:
        from corneafed.features.hardware import on_every_core

        photos = cast(Sequence[Photo], images)
        return np.array(list(on_every_core(lambda photo: self._row(photo, resources), photos)))

    def well_formed(self, resources: Resources) -> bool:
        """A head of another shape would fail only at a site that has an uncropped photo."""
        pixels = np.zeros((_CONFIRMATION_WINDOW, _CONFIRMATION_WINDOW, 3), np.uint8)
        features = self.scanner.features(Level(pixels, scale=1), resources).shape[1]
        shaped = self.head.shape == (features, OUTPUTS) and self.head.dtype.kind == "f"
        return shaped and bool(np.isfinite(self.head).all())

    def _row(self, photo: Photo, resources: Resources) -> Floats:
        proposed = [
            proposals(level, self._outputs(level, resources))
            for level in levels(photo, self.scanner.size)
        ]
        row, eyes = np.full(8, np.nan), eyes_among(np.concatenate(proposed), photo.size)
        if any(self._confirmed(photo, eye, resources) for eye in eyes):
            row[: 4 * len(eyes)] = np.ravel(eyes)
        return row

    def eyes(self, cases: Sequence[Case], resources: Resources) -> list[list[Box]]:
        """The boxes of the eyes found in each case's photo, from left to right."""
        rows = self.encode(cases, resources).reshape(-1, 2, 4).tolist()
        return [[(x0, y0, x1, y1) for x0, y0, x1, y1 in row if not np.isnan(x0)] for row in rows]

    def _confirmed(self, photo: Photo, eye: Box, resources: Resources) -> bool:
        """Rescores a window centred on the eye, since one of many cells may score well by luck."""
        pixels, _ = window(BoxedPhoto(photo, (eye,)), _CONFIRMATION_WINDOW)
        level = Level(pixels, scale=1)
        return is_centred_on_an_eye(level, self._outputs(level, resources))

    def _outputs(self, level: Level, resources: Resources) -> Floats:
        return self.scanner.features(level, resources) @ self.head.astype(np.float32)
