"""The detector's head in closed form: two ridge regressions, each from one summed Gram matrix."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Self

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.batches import batched
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec
from corneafed.federation.contributions import Gram
from corneafed.federation.query import Query
from corneafed.federation.site_context import SiteContext
from corneafed.tasks.staging.detector import DetectorBackbone
from corneafed.tasks.staging.photos import BOXES, BoxedPhoto, boxed_photo_of
from corneafed.tasks.staging.pyramid import OUTPUTS
from corneafed.tasks.staging.sampled_cells import SampledCells

_PENALTY = 0.2  # a share of each feature's own scatter, so it suits any backbone and data set
_PHOTOS_AT_ONCE = 32


class CellMoments(Spec):
    """Upper triangles of the Gram matrices of `SampledCells`."""

    score: Floats  # `(n * (n + 1) / 2,)`, for n = features + 1
    box: Floats  # the same, for n = features + 4

    @classmethod
    def of(
        cls, photos: Collection[BoxedPhoto], scanner: DetectorBackbone, resources: Resources
    ) -> Self:
        """Sums these photos' cells, a batch at a time."""
        score, box = np.zeros(()), np.zeros(())
        with resources.progress("Reading eye boxes", len(photos)) as advance:
            for batch in list(batched(photos, _PHOTOS_AT_ONCE)) or [[]]:
                products = SampledCells.of(batch, scanner, resources).products()
                score, box = score + products[0], box + products[1]
                advance(len(batch))
        return cls(score=Gram.triangle(score), box=Gram.triangle(box))

    def head(self, penalty: float = _PENALTY) -> Floats:
        """Solves the detector's head, `(features, outputs)`."""
        return _head(Gram.square(self.score), Gram.square(self.box), penalty)


class SumCells(Query[CellMoments]):
    """Sums the Gram matrices of the training photos' cells, in batches.

    It is not a `Statistic`, because that holds all contributions in memory at once.
    """

    kind = "sum_cells"
    wide = True

    scanner: DetectorBackbone

    def inputs(self) -> Collection[str]:
        return (BOXES,)

    def once(self) -> str:
        return self.kind

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        photos = boxed_photos(site, site.folding.training).values()
        moments = CellMoments.of(photos, self.scanner, site.resources)
        return [moments.score, moments.box]

    def read(self, totals: Sequence[Floats]) -> CellMoments:
        return CellMoments(score=totals[0], box=totals[1])


def heads_without(
    site: SiteContext, scanner: DetectorBackbone, totals: CellMoments
) -> dict[int, Callable[[], Floats]]:
    """For each local training patient, a function that solves the head without that patient."""
    photos = defaultdict(list)
    for index, boxed_photo in boxed_photos(site, site.folding.training).items():
        photos[int(site.patients[index])].append(boxed_photo)
    score, box = Gram.square(totals.score), Gram.square(totals.box)

    def solve(patient_photos: Sequence[BoxedPhoto]) -> Floats:
        patient_score, patient_box = SampledCells.of(
            patient_photos, scanner, site.resources
        ).products()
        return _head(score - patient_score, box - patient_box)

    return {patient: partial(solve, patient_photos) for patient, patient_photos in photos.items()}


def boxed_photos(site: SiteContext, folds: Sequence[int]) -> dict[int, BoxedPhoto]:
    """Each boxed photo in these folds once, keyed by the position of one of its cases."""
    positions = {
        boxed_photo: index
        for index in np.flatnonzero(site.within(folds)).tolist()
        if (boxed_photo := boxed_photo_of(site.cases[index]))
    }
    return {index: boxed_photo for boxed_photo, index in positions.items()}


def _head(score: Floats, box: Floats, penalty: float = _PENALTY) -> Floats:
    return np.hstack([_ridge(score, 1, penalty), _ridge(box, OUTPUTS - 1, penalty)])


def _ridge(square: Floats, outputs: int, penalty: float) -> Floats:
    gram, cross = square[:-outputs, :-outputs], square[:-outputs, -outputs:]
    # The last feature is the constant 1. The small additions keep the system solvable
    # with a dead channel or no cells.
    scatter = np.maximum(np.diag(gram) - gram[-1] ** 2 / max(gram[-1, -1], 1), 0)
    return np.linalg.solve(gram + np.diag(penalty * scatter + 1e-4 * scatter.mean() + 1e-12), cross)
