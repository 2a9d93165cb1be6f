"""The detector's head in closed form: two ridge regressions, each from one summed Gram matrix."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.batches import batched
from corneafed.common.resources import Workbench
from corneafed.common.spec import Spec
from corneafed.federation.contributions import Gram
from corneafed.federation.query import Query
from corneafed.federation.site_context import Site
from corneafed.tasks.staging.detector import Scanner
from corneafed.tasks.staging.photos import BOXES, Marked, marked_of
from corneafed.tasks.staging.pyramid import OUTPUTS
from corneafed.tasks.staging.sampled_cells import DrawnCells

_PENALTY = 0.2  # a share of each feature's own scatter, so it suits any backbone and cohort
_PHOTOS_AT_ONCE = 32


class CellMoments(Spec):
    """Upper triangles of the Gram matrices of `DrawnCells`."""

    score: Floats
    box: Floats

    def head(self) -> Floats:
        return _head(Gram.square(self.score), Gram.square(self.box))


class SumCells(Query[CellMoments]):
    """Not a `Statistic`, whose terms are all in memory at once."""

    kind = "sum_cells"
    wide = True

    scanner: Scanner

    def inputs(self) -> Collection[str]:
        return (BOXES,)

    def once(self) -> str:
        return self.kind

    def answer(self, site: Site) -> Sequence[Floats]:
        bench, photos = site.kept(Workbench), marked_photos(site, site.folding.training)
        score, box = np.zeros(()), np.zeros(())
        with bench.progress("Reading eye boxes", len(photos)) as advance:
            for some in list(batched(photos.values(), _PHOTOS_AT_ONCE)) or [[]]:
                more = DrawnCells.of(some, self.scanner, bench).products()
                score, box = score + more[0], box + more[1]
                advance(len(some))
        return [Gram.triangle(score), Gram.triangle(box)]

    def read(self, totals: Sequence[Floats]) -> CellMoments:
        return CellMoments(score=totals[0], box=totals[1])


def heads_without(
    site: Site, scanner: Scanner, totals: CellMoments
) -> dict[int, Callable[[], Floats]]:
    """For each of the site's patients in the totals, what solves the head without them."""
    photos = defaultdict(list)
    for index, marked in marked_photos(site, site.folding.training).items():
        photos[int(site.patients[index])].append(marked)
    score, box = Gram.square(totals.score), Gram.square(totals.box)

    def solve(own: Sequence[Marked]) -> Floats:
        own_score, own_box = DrawnCells.of(own, scanner, site.kept(Workbench)).products()
        return _head(score - own_score, box - own_box)

    return {patient: partial(solve, own) for patient, own in photos.items()}


def marked_photos(site: Site, folds: Sequence[int]) -> dict[int, Marked]:
    """The photos with boxes in these folds, each once, by the position of one of its cases."""
    found = {
        marked: index
        for index in np.flatnonzero(site.within(folds)).tolist()
        if (marked := marked_of(site.cases[index]))
    }
    return {index: marked for marked, index in found.items()}


def _head(score: Floats, box: Floats) -> Floats:
    return np.hstack([_ridge(score, 1), _ridge(box, OUTPUTS - 1)])


def _ridge(square: Floats, outputs: int) -> Floats:
    gram, cross = square[:-outputs, :-outputs], square[:-outputs, -outputs:]
    # The last feature is the constant 1. The floors keep a dead channel, or no cell, solvable.
    scatter = np.maximum(np.diag(gram) - gram[-1] ** 2 / max(gram[-1, -1], 1), 0)
    return np.linalg.solve(
        gram + np.diag(_PENALTY * scatter + 1e-4 * scatter.mean() + 1e-12), cross
    )
