"""A one-stage, anchor-free eye detector: each cell predicts an eye score and a box."""

from collections.abc import Sequence
from itertools import zip_longest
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
    Stages,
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

    def stages(self, level: Level, resources: Resources) -> Stages:
        from corneafed.tasks.staging.cells import frozen_stages

        return frozen_stages(self.backbone, resources.weights, level)

    def features(self, resources: Resources) -> int:
        """The number of features of a cell."""
        from corneafed.tasks.staging.cells import cell_features

        level = Level(np.zeros((_CONFIRMATION_WINDOW, _CONFIRMATION_WINDOW, 3), np.uint8), scale=1)
        none = np.zeros(len(level.centres), bool)
        return cell_features(self.stages(level, resources), level, none).shape[1]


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
        return np.array(list(on_every_core(lambda photo: self.row(photo, resources), photos)))

    def well_formed(self, resources: Resources) -> bool:
        """A head of another shape would fail only at a site that has an uncropped photo."""
        features = self.scanner.features(resources)
        shaped = self.head.shape == (features, OUTPUTS) and self.head.dtype.kind == "f"
        return shaped and bool(np.isfinite(self.head).all())

    def row(self, photo: Photo, resources: Resources, known: Sequence[Stages] = ()) -> Floats:
        """One photo's features. `known` are its levels' stages, if they have been computed."""
        proposed = [
            proposals(level, self._outputs(level, resources, stages))
            for level, stages in zip_longest(levels(photo, self.scanner.size), known)
        ]
        row, eyes = np.full(8, np.nan), eyes_among(np.concatenate(proposed), photo.size)
        if any(self._confirmed(photo, eye, resources) for eye in eyes):
            row[: 4 * len(eyes)] = np.ravel(eyes)
        return row

    def eyes(self, cases: Sequence[Case], resources: Resources) -> list[list[Box]]:
        """The boxes of the eyes found in each case's photo, from left to right."""
        return boxes_in(self.encode(cases, resources))

    def _confirmed(self, photo: Photo, eye: Box, resources: Resources) -> bool:
        """Rescores a window centred on the eye, since one of many cells may score well by luck."""
        pixels, _ = window(BoxedPhoto(photo, (eye,)), _CONFIRMATION_WINDOW)
        level = Level(pixels, scale=1)
        return is_centred_on_an_eye(level, self._outputs(level, resources))

    def _outputs(self, level: Level, resources: Resources, stages: Stages | None = None) -> Floats:
        from corneafed.tasks.staging.cells import cell_outputs

        return cell_outputs(stages or self.scanner.stages(level, resources), level, self.head)


def boxes_in(rows: Floats) -> list[list[Box]]:
    """The eyes in each row of a `Detector`'s features."""
    pairs = rows.reshape(-1, 2, 4).tolist()
    return [[(x0, y0, x1, y1) for x0, y0, x1, y1 in pair if not np.isnan(x0)] for pair in pairs]
