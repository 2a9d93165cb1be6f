"""Scoring the folds that training never saw."""

from collections.abc import Callable, Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.evaluation.interfaces import Predictor
from corneafed.evaluation.predictions import PREDICTIONS, scatter_rows
from corneafed.federation.query import Notice
from corneafed.federation.site_context import SiteContext


def keep_held_out(
    site: SiteContext,
    member: str,
    predict: Callable[[Sequence[Case], Resources], dict[str, Floats]],
) -> None:
    """Store `predict`'s outputs for the site's held-out cases as the member's predictions."""
    cases = np.flatnonzero(site.within(site.folding.held_out))
    for target, rows in predict([site.cases[i] for i in cases], site.resources).items():
        site.state[PREDICTIONS].add(target, member, scatter_rows(rows, cases, len(site.cases)))


class ScoreHeldOut(Notice):
    """Has sites score their held-out cases with a member that fits in one message."""

    kind = "score_held_out"

    member: str
    predictor: Predictor

    def apply(self, site: SiteContext) -> None:
        keep_held_out(site, self.member, self.predictor.predict)
