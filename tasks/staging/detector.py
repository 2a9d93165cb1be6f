"""A one-stage, anchor-free eye detector: each cell says whether an eye is there, and its box."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
from pydantic import Field

from core.arrays import Floats
from core.federation.cases import Case, Picture
from core.learning.backbone import Backbone
from core.learning.encoders import PictureEncoder
from core.learning.workbench import Workbench
from core.spec import Spec
from tasks.staging.photos import IMAGE, Box, Photo
from tasks.staging.pyramid import Level, eyes_among, levels, proposals


class Scanner(Spec):
    """The detector, less its head."""

    backbone: Backbone
    size: int = Field(512, ge=64, le=1024)  # it finds eyes down to 18 pixels wide at this size

    def features(self, level: Level, bench: Workbench) -> Floats:
        from core.learning.frozen import frozen
        from tasks.staging.cells import frozen_features

        return frozen_features(frozen(self.backbone, bench.weights), level)

    def scan(self, photo: Photo, bench: Workbench) -> Iterator[tuple[Level, Floats]]:
        return ((level, self.features(level, bench)) for level in levels(photo, self.size))


class Detector(PictureEncoder):
    """An encoder, so that what it finds is cached: a photo's row is two boxes, NaN where absent."""

    kind = "eye_detector"

    picture: str = IMAGE
    scanner: Scanner
    head: Floats

    def measure(self, pictures: Sequence[Picture], bench: Workbench) -> Floats:
        rows, head = np.full((len(pictures), 8), np.nan), self.head.astype(np.float32)
        for row, photo in zip(rows, cast(Sequence[Photo], pictures), strict=True):
            found = [
                proposals(level, cells @ head) for level, cells in self.scanner.scan(photo, bench)
            ]
            corners = np.ravel(eyes_among(np.concatenate(found), photo.size))
            row[: len(corners)] = corners
        return rows

    def eyes(self, cases: Sequence[Case], bench: Workbench) -> list[list[Box]]:
        rows = self.encode(cases, bench).reshape(-1, 2, 4) if cases else np.empty(0)
        return [[tuple(box.tolist()) for box in row if not np.isnan(box[0])] for row in rows]
