"""Scoring a site's cases with a model that has been trained already."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.evaluation.ensemble import Verdicts
from corneafed.evaluation.out_of_distribution import MemberPredictions
from corneafed.evaluation.predictions import Scores
from corneafed.federation.query import Notice
from corneafed.federation.site_context import SiteContext

WHOLE = "the whole model"  # stands among the members for the model's own answer


class ScoringModel(Protocol):
    def votes(self, cases: Sequence[Case], resources: Resources) -> MemberPredictions: ...

    def fuse(self, votes: MemberPredictions) -> dict[str, Floats]: ...


@dataclass(frozen=True)
class SavedModelRef:
    """The model that the run's study names. Its files arrive only after the run has opened."""

    load: Callable[[], ScoringModel]


class ScoreSavedModel(Notice):
    kind = "score_finished"
    dp_safe = True

    def apply(self, site: SiteContext) -> None:
        model = site.kept(SavedModelRef).load()
        votes = model.votes(site.cases, site.kept(Resources))
        site.keep(verdicts := Verdicts(model.fuse(votes)))
        members = [name for of_target in votes.values() for name in of_target]
        for target, outputs in verdicts.items():
            silent = dict.fromkeys(members, outputs * np.nan)
            site.kept(Scores)[target] = {**silent, **votes[target], WHOLE: outputs}
