"""Variation between sites: leave-one-site-out results, and the figures of sites that opt in."""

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

_MIN_PATIENTS = 10  # patients of each class, even if a policy sets a lower minimum for sums
_FIGURES = 2


class WithoutSite(DerivedOutputs):
    """The ensemble's predictions from heads that were fitted without this site's patients."""

    kind = "without_site"

    def outputs(self, site: SiteContext, target: str) -> Floats:
        return fuse_by_fold(self.by_fold, site.state[PREDICTIONS_WITHOUT_SITE][target], site)


@dataclass(frozen=True)
class SitePosition:
    """A site's index among the run's sites, and whether its policy releases its own figures."""

    position: int
    sites: int
    opts_in: bool


SITE_POSITION = StateKey[SitePosition]("position among the sites")


class SiteFigures(Query[list[Scorecard | None]]):
    """Each site's own scorecard, or None if it does not opt in or has too few patients.

    A site fills only its own row of the total, so masking cannot hide whose figures they are.
    """

    kind = "own_figures"

    target: str
    scorer: Scorer

    def once(self) -> str:
        return f"own figures of {self.target}, {isinstance(self.scorer, WithoutSite)}"

    def answer(self, site: SiteContext) -> Sequence[Floats]:
        place, target = site.state[SITE_POSITION], site.targets[self.target]
        rows = np.zeros((place.sites, _FIGURES, len(Estimate.model_fields)))
        patients = patients_by_class(site, self.target, outputs_of(self.scorer, site, self.target))
        if place.opts_in and patients.min() >= max(site.minimum, _MIN_PATIENTS):
            card = scorecards(LocalAggregator(site), {None: (target, self.scorer)})[None]
            for row, estimate in zip(rows[place.position], card.figures, strict=True):
                row[:] = (
                    np.round((estimate.value, estimate.low, estimate.high), 2) if estimate else 0
                )
        return [rows]

    def read(self, totals: Sequence[Floats]) -> list[Scorecard | None]:
        return [
            Scorecard(figures=tuple(Estimate(value=v, low=lo, high=hi) for v, lo, hi in rows))
            if rows.any()
            else None
            for rows in totals[0].round(2)
        ]
