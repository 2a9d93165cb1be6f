"""Scoring a site's cases with a model that has been trained already."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.evaluation.out_of_distribution import MemberPredictions
from corneafed.evaluation.predictions import PREDICTIONS
from corneafed.federation.query import Notice
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext

FUSED = "the whole model"  # the member name under which the fused prediction is stored


class ScoringModel(Protocol):
    """The part of a saved model's interface that scoring needs."""

    def votes(self, cases: Sequence[Case], resources: Resources) -> MemberPredictions: ...

    def fuse(self, votes: MemberPredictions) -> dict[str, Floats]: ...


# Loads the model that the study names, whose files arrive only after the run has opened.
SAVED_MODEL = StateKey[Callable[[], ScoringModel]]("saved model")


class ScoreSavedModel(Notice):
    """Has each site predict its cases with the saved model, and keep the predictions."""

    kind = "score_finished"
    dp_safe = True

    def apply(self, site: SiteContext) -> None:
        model = site.state[SAVED_MODEL]()
        votes = model.votes(site.cases, site.resources)
        members = [name for of_target in votes.values() for name in of_target]
        for target, outputs in model.fuse(votes).items():
            missing = dict.fromkeys(members, outputs * np.nan)
            site.state[PREDICTIONS][target] = {**missing, **votes[target], FUSED: outputs}
