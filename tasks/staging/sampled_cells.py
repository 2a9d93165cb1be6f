"""The cells of a boxed photo that teach the detector. They fill a megabyte, so they are cached."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Workbench
from corneafed.common.spec import Spec, digest_of, pack, unpack
from corneafed.tasks.staging.detector import Scanner
from corneafed.tasks.staging.photos import Marked
from corneafed.tasks.staging.pyramid import OUTPUTS, Level, lesson, levels

_REVISION = 1  # raise it when the drawing changes, so that cached cells go unused
_BLANK = Level(np.zeros((32, 32, 3), np.uint8), scale=1)


class DrawnCells(Spec):
    """For each of the two regressions: a row of a cell's features, then what it should output."""

    score: Floats
    box: Floats

    @classmethod
    def of(cls, photos: Sequence[Marked], scanner: Scanner, bench: Workbench) -> Self:
        if not photos:
            width = scanner.features(_BLANK, bench).shape[1]
            return cls(score=np.zeros((0, width + 1)), box=np.zeros((0, width + OUTPUTS - 1)))
        method = f"cells-{_REVISION}-{digest_of(scanner).hex()}"
        digests = [marked.digest() for marked in photos]
        known = bench.cache.get(method, digests)
        if new := {d: each for d, each in zip(digests, photos, strict=True) if d not in known}:
            from corneafed.features.hardware import on_every_core

            drawn = on_every_core(lambda marked: cls._from(marked, scanner, bench), new.values())
            fresh = dict(zip(new, map(pack, drawn), strict=True))
            bench.cache.put(method, fresh)
            known |= fresh
        return cls._stacked([unpack(cls, known[digest]) for digest in digests])

    @classmethod
    def _from(cls, marked: Marked, scanner: Scanner, bench: Workbench) -> Self:
        """Seeded by the photo, so that it gives the same cells at any site and in any run."""
        rng, found = np.random.default_rng(int(marked.photo.digest(), 16)), []
        for level in levels(marked.photo, scanner.size):
            features, taught = scanner.features(level, bench), lesson(level, marked.boxes)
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
