"""Scoring the folds that training never saw."""

from collections.abc import Callable, Sequence

import numpy as np

from core.arrays import Floats
from core.federation.cases import Case
from core.federation.query import Notice
from core.federation.site import Site
from core.learning.learner import Predictor
from core.learning.scores import Scores, spread_out
from core.learning.workbench import Workbench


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
