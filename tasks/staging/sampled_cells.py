"""The cells of a boxed photo that teach the detector. They fill a megabyte, so they are cached."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec, digest_of, pack, unpack
from corneafed.tasks.staging.detector import DetectorBackbone
from corneafed.tasks.staging.photos import BoxedPhoto
from corneafed.tasks.staging.pyramid import OUTPUTS, Level, detection_targets, levels

_REVISION = 1  # raise it when the drawing changes, so that cached cells go unused
_BLANK = Level(np.zeros((32, 32, 3), np.uint8), scale=1)


class SampledCells(Spec):
    """For each of the two regressions: a row of a cell's features, then what it should output."""

    score: Floats
    box: Floats

    @classmethod
    def of(
        cls, photos: Sequence[BoxedPhoto], scanner: DetectorBackbone, resources: Resources
    ) -> Self:
        if not photos:
            width = scanner.features(_BLANK, resources).shape[1]
            return cls(score=np.zeros((0, width + 1)), box=np.zeros((0, width + OUTPUTS - 1)))
        method = f"cells-{_REVISION}-{digest_of(scanner).hex()}"
        digests = [boxed_photo.digest() for boxed_photo in photos]
        known = resources.cache.get(method, digests)
        if new := {d: each for d, each in zip(digests, photos, strict=True) if d not in known}:
            from corneafed.features.hardware import on_every_core

            drawn = on_every_core(
                lambda boxed_photo: cls._from(boxed_photo, scanner, resources), new.values()
            )
            fresh = dict(zip(new, map(pack, drawn), strict=True))
            resources.cache.put(method, fresh)
            known |= fresh
        return cls._stacked([unpack(cls, known[digest]) for digest in digests])

    @classmethod
    def _from(
        cls, boxed_photo: BoxedPhoto, scanner: DetectorBackbone, resources: Resources
    ) -> Self:
        """Seeded by the photo, so that it gives the same cells at any site and in any run."""
        rng, found = np.random.default_rng(int(boxed_photo.photo.digest(), 16)), []
        for level in levels(boxed_photo.photo, scanner.size):
            features, taught = (
                scanner.features(level, resources),
                detection_targets(level, boxed_photo.boxes),
            )
            chosen = rng.random(len(features)) < taught.weights
            score = np.hstack([features[chosen], taught.outputs[chosen, :1]])
            box = np.hstack([features[taught.boxed], taught.outputs[taught.boxed, 1:]])
            found.append(cls(score=score, box=box))
        return cls._stacked(found)

    @classmethod
    def _stacked(cls, parts: Sequence[Self]) -> Self:
        score, box = [each.score for each in parts], [each.box for each in parts]
        return cls(score=np.vstack(score, dtype=np.float32), box=np.vstack(box, dtype=np.float32))

    def products(self) -> tuple[Floats, Floats]:
        return self.score.T @ self.score, self.box.T @ self.box
