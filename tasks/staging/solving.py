"""The detector's head in closed form: two ridge regressions, each from one summed Gram matrix."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from core.arrays import Floats, Ints
from core.federation.query import Statistic
from core.federation.site import Site
from core.federation.terms import Gram
from core.learning.workbench import Workbench
from core.spec import Spec
from tasks.staging.detector import Scanner
from tasks.staging.photos import BOXES, Marked, marked_of
from tasks.staging.pyramid import OUTPUTS, Level, lesson, levels

_PENALTY = 0.2  # a share of each feature's own scatter, so it suits any backbone and cohort
_BLANK = Level(np.zeros((32, 32, 3), np.uint8), scale=1)


class CellMoments(Spec):
    """Upper triangles of Σ r rᵀ, where r is a cell's features and then what it should output."""

    score: Floats
    box: Floats

    def head(self) -> Floats:
        return np.hstack([_ridge(self.score, 1), _ridge(self.box, OUTPUTS - 1)])


class _Drawn(list[Gram]):
    """The cells that a site summed, kept so that it can subtract each patient's in turn."""


def forget_cells(site: Site) -> None:
    site.keep(_Drawn())


def heads_without(site: Site, totals: CellMoments) -> Iterator[tuple[int, Floats]]:
    """For each of the site's patients in the totals, the head solved without them."""
    drawn = site.kept(_Drawn)
    for patient in np.unique(drawn[0].patients).tolist():
        score, box = (_only(terms, patient).total() for terms in drawn)
        yield patient, CellMoments(score=totals.score - score, box=totals.box - box).head()


class SumCells(Statistic[CellMoments]):
    kind = "sum_cells"
    wide = True

    scanner: Scanner

    def inputs(self) -> Collection[str]:
        return (BOXES,)

    def once(self) -> str:
        return self.kind

    def contribute(self, site: Site) -> Sequence[Gram]:
        bench = site.kept(Workbench)
        photos = marked_photos(site, site.folding.training)
        width = self.scanner.features(_BLANK, bench).shape[1]
        drawn = []
        with bench.progress("Reading eye boxes", len(photos)) as advance:
            for marked in photos.values():
                drawn.append(self._draw(marked, bench))
                advance(1)
        patients = site.patients[list(photos)]
        terms = [
            _gram(patients, [score for score, _ in drawn], width + 1),
            _gram(patients, [box for _, box in drawn], width + OUTPUTS - 1),
        ]
        site.keep(_Drawn(terms))
        return terms

    def _draw(self, marked: Marked, bench: Workbench) -> tuple[Floats, Floats]:
        """Seeded by the photo, so that it gives the same cells at any site and in any run."""
        rng = np.random.default_rng(int(marked.photo.digest(), 16))
        score, box = [], []
        for level in levels(marked.photo, self.scanner.size):
            features, taught = self.scanner.features(level, bench), lesson(level, marked.boxes)
            chosen = rng.random(len(features)) < taught.weights
            score.append(np.hstack([features[chosen], taught.outputs[chosen, :1]]))
            box.append(np.hstack([features[taught.boxed], taught.outputs[taught.boxed, 1:]]))
        return np.vstack(score, dtype=np.float32), np.vstack(box, dtype=np.float32)

    def read(self, totals: Sequence[Floats]) -> CellMoments:
        return CellMoments(score=totals[0], box=totals[1])


def marked_photos(site: Site, folds: Sequence[int]) -> dict[int, Marked]:
    """The photos with boxes in these folds, each once, by the position of one of its cases."""
    found = {
        marked: index
        for index in np.flatnonzero(site.within(folds)).tolist()
        if (marked := marked_of(site.cases[index]))
    }
    return {index: marked for marked, index in found.items()}


def _gram(patients: Ints, blocks: list[Floats], width: int) -> Gram:
    rows = np.vstack([np.empty((0, width), np.float32), *blocks])
    return Gram(patients.repeat([len(block) for block in blocks]), rows)


def _only(terms: Gram, patient: int) -> Gram:
    own = terms.patients == patient
    return Gram(terms.patients[own], terms.rows[own])


def _ridge(triangle: Floats, outputs: int) -> Floats:
    square = Gram.square(triangle)
    gram, cross = square[:-outputs, :-outputs], square[:-outputs, -outputs:]
    # The last feature is the constant 1. The floors keep a dead channel, or no cell, solvable.
    scatter = np.maximum(np.diag(gram) - gram[-1] ** 2 / max(gram[-1, -1], 1), 0)
    return np.linalg.solve(
        gram + np.diag(_PENALTY * scatter + 1e-4 * scatter.mean() + 1e-12), cross
    )
