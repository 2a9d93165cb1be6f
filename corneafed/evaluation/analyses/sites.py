"""Variation between sites: each left out in turn, and the figures of those that opt in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.evaluation.analyses.scorecards import scorecards
from corneafed.evaluation.ensemble import DerivedOutputs, Scorer, fuse_by_fold, outputs_of
from corneafed.evaluation.predictions import PREDICTIONS_WITHOUT_SITE, patients_by_class
from corneafed.evaluation.results import Estimate, Scorecard
from corneafed.federation.local_aggregator import LocalAggregator
from corneafed.federation.query import Query
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext

_FEWEST = 10  # patients of each class, even where a policy sets a lower minimum for pooled sums
_FIGURES = 2


class WithoutSite(DerivedOutputs):
    kind = "without_site"

    def outputs(self, site: SiteContext, target: str) -> Floats:
        return fuse_by_fold(self.by_fold, site.state[PREDICTIONS_WITHOUT_SITE][target], site)


@dataclass(frozen=True)
class SitePosition:
    """A site's place in its cohort, and whether its policy lets its own figures leave."""

    position: int
    sites: int
    opts_in: bool


SITE_POSITION = StateKey[SitePosition]("position among the sites")


class OwnFigures(Query[list[Scorecard | None]]):
    """Each site fills its own row, or leaves it empty. No mask can hide whose a row is."""

    kind = "own_figures"

    target: str
    scorer: Scorer

    def once(self) -> str:
        return f"own figures of {self.target}, {isinstance(self.scorer, WithoutSite)}"

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        place, target = site.state[SITE_POSITION], site.targets[self.target]
        rows = np.zeros((place.sites, _FIGURES, len(Estimate.model_fields)))
        patients = patients_by_class(site, self.target, outputs_of(self.scorer, site, self.target))
        if place.opts_in and patients.min() >= max(site.minimum, _FEWEST):
            card = scorecards(LocalAggregator(site), {None: (target, self.scorer)})[None]
            for row, it in zip(rows[place.position], card.figures, strict=True):
                row[:] = np.round((it.value, it.low, it.high), 2) if it else 0
        return [rows]

    def read(self, totals: Sequence[Floats]) -> list[Scorecard | None]:
        return [
            Scorecard(figures=tuple(Estimate(value=v, low=lo, high=hi) for v, lo, hi in rows))
            if rows.any()
            else None
            for rows in totals[0].round(2)
        ]
