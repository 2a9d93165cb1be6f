"""Predicted against true values of a numeric target, on a coarse grid."""

import math
from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.data.cases import Target
from corneafed.evaluation.ensemble import Scorer, outputs_of
from corneafed.evaluation.predictions import eval_mask
from corneafed.evaluation.results import ValueGrid
from corneafed.federation.contributions import Contributions, Tally
from corneafed.federation.query import Statistic
from corneafed.federation.site_context import SiteContext

_MAX_CELLS = 10  # along a side


class CountGrid(Statistic[Floats]):
    """Counts patients by grid cell. The total is `(true cells, predicted cells)`."""

    kind = "count_grid"

    target: str
    scorer: Scorer

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        outputs, edges = (
            outputs_of(self.scorer, site, self.target),
            _edges(site.targets[self.target]),
        )
        cases = eval_mask(site, self.target, outputs, site.folding.scored)
        cells = tuple(
            np.searchsorted(edges[1:-1], each[cases], side="right")
            for each in (site.values(self.target), outputs[:, 0])
        )
        return [Tally(site.patients[cases], cells, (len(edges) - 1,) * 2).once_per_patient()]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return totals[0]


def grid(target: Target, patients: Floats, *, minimum: int) -> ValueGrid:
    """The grid for the report, from the total of `CountGrid`. Small counts are withheld."""
    rows = np.rint(patients).astype(int).tolist()
    return ValueGrid(
        edges=_edges(target),
        patients=tuple(tuple(None if 0 < n < minimum else n for n in row) for row in rows),
    )


def _edges(target: Target) -> tuple[float, ...]:
    """Cell edges at a round step across the target's scale."""
    low, high = target.edges[0], target.edges[-1]
    unit = 10.0 ** math.floor(math.log10((high - low) / _MAX_CELLS))
    step = next(unit * k for k in (1, 2, 5, 10) if unit * k * _MAX_CELLS >= high - low)
    return (*np.arange(low, high, step).tolist(), high)
