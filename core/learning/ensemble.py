"""Choosing the ensemble, never on the fold that it is scored on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from core.arrays import Floats
from core.federation.folds import FOLDS, choose
from core.federation.query import Ask, Statistic
from core.federation.site import Site
from core.federation.terms import Terms
from core.learning.fusion import Fusion, Search
from core.learning.learner import Plan
from core.learning.scores import Scores, judged, losses_by_fold

Scorer = str | tuple[Fusion, ...]
"""Whose outputs are judged: a member by name, or an ensemble for each fold."""


def outputs_of(scorer: Scorer, site: Site, target: str) -> Floats:
    members = site.kept(Scores)[target]
    if isinstance(scorer, str):
        return members[scorer]
    fused = {fusion: fusion(members) for fusion in set(scorer)}
    return np.stack([fused[fusion] for fusion in scorer])[site.folds, np.arange(len(site.cases))]


def on_every_fold(fusion: Fusion) -> Scorer:
    return (fusion,) * FOLDS


class FusionLosses(Statistic[Floats]):
    kind = "fusion_losses"

    target: str
    candidates: tuple[Fusion, ...]
    class_weights: Floats

    def contribute(self, site: Site) -> Sequence[Terms]:
        outputs = np.stack([each(site.kept(Scores)[self.target]) for each in self.candidates])
        cases = np.flatnonzero(judged(site, self.target, outputs[0], site.folding.choosing))
        return [losses_by_fold(site, self.target, cases, outputs[:, cases], self.class_weights)]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return totals[0]


@dataclass(frozen=True)
class Ensemble:
    members: tuple[str, ...]
    candidates: tuple[Fusion, ...]
    best: Fusion
    by_fold: tuple[Fusion, ...]

    def scorers(self) -> dict[str | None, Scorer]:
        """The ensemble under None, and each member under its name."""
        return {None: self.by_fold} | {member: member for member in self.members}


def choose_ensembles(
    ask: Ask, plan: Plan, members: Mapping[str, tuple[str, ...]], search: Search
) -> dict[str, Ensemble]:
    queries = {
        target.name: FusionLosses(
            target=target.name,
            candidates=search.candidates(members[target.name], numeric=target.numeric),
            class_weights=plan.class_weights(target.name),
        )
        for target in plan.targets
        if members[target.name]
    }
    ensembles = {}
    for target, losses in ask.each(queries).items():
        candidates = queries[target].candidates
        best, by_fold = choose(losses)
        ensembles[target] = Ensemble(
            members[target], candidates, candidates[best], tuple(candidates[i] for i in by_fold)
        )
    return ensembles
