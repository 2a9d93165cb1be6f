"""The detector's head in closed form: two ridge regressions, each from one summed Gram matrix."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.batches import batched
from corneafed.common.spec import Spec
from corneafed.federation.contributions import Gram
from corneafed.federation.query import Query
from corneafed.federation.site_context import SiteContext
from corneafed.tasks.staging.detector import DetectorBackbone
from corneafed.tasks.staging.photos import BOXES, BoxedPhoto, boxed_photo_of
from corneafed.tasks.staging.pyramid import OUTPUTS
from corneafed.tasks.staging.sampled_cells import SampledCells

_PENALTY = 0.2  # a share of each feature's own scatter, so it suits any backbone and cohort
_PHOTOS_AT_ONCE = 32


class CellMoments(Spec):
    """Upper triangles of the Gram matrices of `SampledCells`."""

    score: Floats
    box: Floats

    def head(self) -> Floats:
        return _head(Gram.square(self.score), Gram.square(self.box))


class SumCells(Query[CellMoments]):
    """Not a `Statistic`, whose terms are all in memory at once."""

    kind = "sum_cells"
    wide = True

    scanner: DetectorBackbone

    def inputs(self) -> Collection[str]:
        return (BOXES,)

    def once(self) -> str:
        return self.kind

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        resources, photos = site.resources, boxed_photos(site, site.folding.training)
        score, box = np.zeros(()), np.zeros(())
        with resources.progress("Reading eye boxes", len(photos)) as advance:
            for some in list(batched(photos.values(), _PHOTOS_AT_ONCE)) or [[]]:
                more = SampledCells.of(some, self.scanner, resources).products()
                score, box = score + more[0], box + more[1]
                advance(len(some))
        return [Gram.triangle(score), Gram.triangle(box)]

    def read(self, totals: Sequence[Floats]) -> CellMoments:
        return CellMoments(score=totals[0], box=totals[1])


def heads_without(
    site: SiteContext, scanner: DetectorBackbone, totals: CellMoments
) -> dict[int, Callable[[], Floats]]:
    """For each of the site's patients in the totals, what solves the head without them."""
    photos = defaultdict(list)
    for index, boxed_photo in boxed_photos(site, site.folding.training).items():
        photos[int(site.patients[index])].append(boxed_photo)
    score, box = Gram.square(totals.score), Gram.square(totals.box)

    def solve(own: Sequence[BoxedPhoto]) -> Floats:
        own_score, own_box = SampledCells.of(own, scanner, site.resources).products()
        return _head(score - own_score, box - own_box)

    return {patient: partial(solve, own) for patient, own in photos.items()}


def boxed_photos(site: SiteContext, folds: Sequence[int]) -> dict[int, BoxedPhoto]:
    """The photos with boxes in these folds, each once, by the position of one of its cases."""
    found = {
        boxed_photo: index
        for index in np.flatnonzero(site.within(folds)).tolist()
        if (boxed_photo := boxed_photo_of(site.cases[index]))
    }
    return {index: boxed_photo for boxed_photo, index in found.items()}


def _head(score: Floats, box: Floats) -> Floats:
    return np.hstack([_ridge(score, 1), _ridge(box, OUTPUTS - 1)])


def _ridge(square: Floats, outputs: int) -> Floats:
    gram, cross = square[:-outputs, :-outputs], square[:-outputs, -outputs:]
    # The last feature is the constant 1. The floors keep a dead channel, or no cell, solvable.
    scatter = np.maximum(np.diag(gram) - gram[-1] ** 2 / max(gram[-1, -1], 1), 0)
    return np.linalg.solve(
        gram + np.diag(_PENALTY * scatter + 1e-4 * scatter.mean() + 1e-12), cross
    )
