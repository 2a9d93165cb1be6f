"""Scoring the folds that training never saw."""

from collections.abc import Callable, Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Workbench
from corneafed.data.cases import Case
from corneafed.evaluation.interfaces import Predictor
from corneafed.evaluation.predictions import Scores, spread_out
from corneafed.federation.query import Notice
from corneafed.federation.site_context import Site


def keep_held_out(
    site: Site, member: str, predict: Callable[[Sequence[Case], Workbench], dict[str, Floats]]
) -> None:
    cases = np.flatnonzero(~site.training)
    for target, rows in predict([site.cases[i] for i in cases], site.kept(Workbench)).items():
        site.kept(Scores)[target][member] = spread_out(rows, cases, len(site.cases))


class ScoreHeldOut(Notice):
    """For a member that is small enough to travel whole."""

    kind = "score_held_out"

    member: str
    predictor: Predictor

    def apply(self, site: Site) -> None:
        keep_held_out(site, self.member, self.predictor.predict)
