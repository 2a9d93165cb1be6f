"""Samples the detector's training cells, and caches them with the feature maps that they are from.

Together they take about a megabyte for each photo.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec, digest_of, pack, unpack
from corneafed.tasks.staging.detector import DetectorBackbone
from corneafed.tasks.staging.photos import BoxedPhoto, Photo
from corneafed.tasks.staging.pyramid import OUTPUTS, Stages, detection_targets, levels

_REVISION = 2  # increment when the sampling changes, to invalidate cached cells
# Products of multiples of this add up without rounding, in float64 and in the secure sum. So the
# totals do not depend on how the photos are split among sites, and nor do the eyes that are found.
_STEP = 2.0**-12


class _Pyramid(Spec):
    levels: tuple[Stages, ...]  # in half precision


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
            width = scanner.features(resources)
            return cls(score=np.zeros((0, width + 1)), box=np.zeros((0, width + OUTPUTS - 1)))
        method = _method("cells", scanner)
        digests = [boxed_photo.digest() for boxed_photo in photos]
        cached = resources.cache.get(method, digests)
        if new := {d: photo for d, photo in zip(digests, photos, strict=True) if d not in cached}:
            from corneafed.features.hardware import on_every_core

            sampled = list(on_every_core(lambda p: _sample(p, scanner, resources), new.values()))
            pyramids = {
                each.photo.digest(): pack(pyramid)
                for each, (_, pyramid) in zip(new.values(), sampled, strict=True)
            }
            fresh = {digest: pack(cells) for digest, (cells, _) in zip(new, sampled, strict=True)}
            resources.cache.put(_method("stages", scanner), pyramids)
            resources.cache.put(method, fresh)
            cached |= fresh
        parts = [unpack(cls, cached[digest]) for digest in digests]
        score, box = [each.score for each in parts], [each.box for each in parts]
        return cls(score=np.vstack(score, dtype=float), box=np.vstack(box, dtype=float))

    def products(self) -> tuple[Floats, Floats]:
        """The Gram matrices of `score` and of `box`."""
        return self.score.T @ self.score, self.box.T @ self.box


def cached_stages(
    photo: Photo, scanner: DetectorBackbone, resources: Resources
) -> Sequence[Stages]:
    """The stages of each level of a photo whose cells were sampled, and none for another."""
    digest = photo.digest()
    packed = resources.cache.get(_method("stages", scanner), [digest]).get(digest)
    return unpack(_Pyramid, packed).levels if packed else ()


def _method(name: str, scanner: DetectorBackbone) -> str:
    return f"{name}-{_REVISION}-{digest_of(scanner).hex()}"


def _sample(
    boxed_photo: BoxedPhoto, scanner: DetectorBackbone, resources: Resources
) -> tuple[SampledCells, _Pyramid]:
    """Seeded by the photo, so the same cells are sampled at any site and in any run."""
    from corneafed.tasks.staging.cells import cell_features

    rng = np.random.default_rng(int(boxed_photo.photo.digest(), 16))
    score, box, pyramid = [], [], []
    for level in levels(boxed_photo.photo, scanner.size):
        stages = scanner.stages(level, resources)
        targets = detection_targets(level, boxed_photo.boxes)
        chosen = rng.random(len(targets.weights)) < targets.weights
        used = chosen | targets.boxed
        features = cell_features(stages, level, used)
        score.append(np.hstack([features[chosen[used]], targets.outputs[chosen, :1]]))
        box.append(np.hstack([features[targets.boxed[used]], targets.outputs[targets.boxed, 1:]]))
        pyramid.append(tuple(stage.astype(np.float16) for stage in stages))
    cells = SampledCells(score=_rounded(np.vstack(score)), box=_rounded(np.vstack(box)))
    return cells, _Pyramid(levels=tuple(pyramid))


def _rounded(values: Floats) -> Floats:
    return (np.rint(values / _STEP) * _STEP).astype(np.float16)
