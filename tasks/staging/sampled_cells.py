"""Samples the detector's training cells. They take a megabyte per photo, and are cached."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec, digest_of, pack, unpack
from corneafed.tasks.staging.detector import DetectorBackbone
from corneafed.tasks.staging.photos import BoxedPhoto
from corneafed.tasks.staging.pyramid import OUTPUTS, Level, detection_targets, levels

_REVISION = 1  # increment when the sampling changes, to invalidate cached cells
_BLANK = Level(np.zeros((32, 32, 3), np.uint8), scale=1)


class SampledCells(Spec):
    """The training rows of the two regressions: a cell's features, then its targets."""

    score: Floats  # `(cells, features + 1)`
    box: Floats  # `(cells, features + 4)`

    @classmethod
    def of(
        cls, photos: Sequence[BoxedPhoto], scanner: DetectorBackbone, resources: Resources
    ) -> Self:
        """The cells of all these photos, from the cache where possible."""
        if not photos:
            width = scanner.features(_BLANK, resources).shape[1]
            return cls(score=np.zeros((0, width + 1)), box=np.zeros((0, width + OUTPUTS - 1)))
        method = f"cells-{_REVISION}-float32-{digest_of(scanner).hex()}"
        digests = [boxed_photo.digest() for boxed_photo in photos]
        cached = resources.cache.get(method, digests)
        if new := {d: photo for d, photo in zip(digests, photos, strict=True) if d not in cached}:
            from corneafed.features.hardware import on_every_core

            sampled = on_every_core(
                lambda boxed_photo: cls._from(boxed_photo, scanner, resources), new.values()
            )
            fresh = dict(zip(new, map(pack, sampled), strict=True))
            resources.cache.put(method, fresh)
            cached |= fresh
        return cls._stacked([unpack(cls, cached[digest]) for digest in digests])

    @classmethod
    def _from(
        cls, boxed_photo: BoxedPhoto, scanner: DetectorBackbone, resources: Resources
    ) -> Self:
        """Seeded by the photo, so the same cells are sampled at any site and in any run."""
        rng, parts = np.random.default_rng(int(boxed_photo.photo.digest(), 16)), []
        for level in levels(boxed_photo.photo, scanner.size):
            features = scanner.features(level, resources)
            targets = detection_targets(level, boxed_photo.boxes)
            chosen = rng.random(len(features)) < targets.weights
            score = np.hstack([features[chosen], targets.outputs[chosen, :1]])
            box = np.hstack([features[targets.boxed], targets.outputs[targets.boxed, 1:]])
            parts.append(cls(score=score, box=box))
        return cls._stacked(parts)

    @classmethod
    def _stacked(cls, parts: Sequence[Self]) -> Self:
        score, box = [each.score for each in parts], [each.box for each in parts]
        return cls(score=np.vstack(score, dtype=np.float32), box=np.vstack(box, dtype=np.float32))

    def products(self) -> tuple[Floats, Floats]:
        """The Gram matrices of `score` and of `box`."""
        return self.score.T @ self.score, self.box.T @ self.box
