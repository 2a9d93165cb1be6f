"""Choosing and calibrating ensembles. No fold is scored with a fusion chosen on that fold."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.spec import Variant
from corneafed.data.folds import FOLDS, choose
from corneafed.evaluation.fusion import Fusion, FusionSearch
from corneafed.evaluation.interfaces import FitContext
from corneafed.evaluation.predictions import PREDICTIONS, eval_mask, losses_by_fold
from corneafed.federation.contributions import Contributions
from corneafed.federation.query import Aggregator, Notice, Statistic
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext

_SHARPNESS = 2.0 ** np.linspace(-2, 2, 17)
# The penalty for doubling or halving the sharpness, in Brier score summed over cases. Without it, a
# few cases that all happen to be right would make every probability 0 or 1.
_SHARPNESS_PENALTY = 0.25


class DerivedOutputs(Variant):
    """Predictions derived from an ensemble's: for a subset of cases, or under other conditions."""

    most_bins: ClassVar[int | None] = None  # a limit on the bins of their histogram

    by_fold: tuple[Fusion, ...]

    @abstractmethod
    def outputs(self, site: SiteContext, target: str) -> Floats:
        """Predictions `(cases, outputs)`, with NaN for the cases that are not covered."""


Scorer = str | tuple[Fusion, ...] | DerivedOutputs
"""Whose predictions are evaluated: a member by name, a fusion for each fold, or derived outputs."""


def outputs_of(scorer: Scorer, site: SiteContext, target: str) -> Floats:
    """A scorer's predictions for the site's cases: `(cases, outputs)`, NaN where it has none."""
    if isinstance(scorer, DerivedOutputs):
        return scorer.outputs(site, target)
    members = site.state[PREDICTIONS][target]
    return members[scorer] if isinstance(scorer, str) else fuse_by_fold(scorer, members, site)


def fuse_by_fold(
    by_fold: Sequence[Fusion], members: Mapping[str, Floats], site: SiteContext
) -> Floats:
    """Fuse members' predictions `(cases, outputs)`, each case by its own fold's fusion."""
    fused = {fusion: fusion(members) for fusion in set(by_fold)}
    return np.stack([fused[fusion] for fusion in by_fold])[site.folds, np.arange(len(site.cases))]


def on_every_fold(fusion: Fusion) -> tuple[Fusion, ...]:
    return (fusion,) * FOLDS


class FusionLosses(Statistic[Floats]):
    """Sums the loss of each candidate fusion. The total is `(folds, candidates)`."""

    kind = "fusion_losses"

    target: str
    candidates: tuple[Fusion, ...]
    class_weights: Floats  # `(classes,)`

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        members = site.state[PREDICTIONS][self.target]
        plain = {each: each.with_sharpness(1) for each in self.candidates}
        fused = {each: each(members) for each in set(plain.values())}
        outputs = np.stack(
            [each.sharpened(fused[plain[each]], members) for each in self.candidates]
        )
        cases = np.flatnonzero(eval_mask(site, self.target, outputs[0], site.folding.choosing))
        return [losses_by_fold(site, self.target, cases, outputs[:, cases], self.class_weights)]

    def read(self, totals: Sequence[Floats]) -> Floats:
        return totals[0]


# By target, the predictions `(cases, outputs)` behind a run's figures, for the site's own report.
ENSEMBLE_PREDICTIONS = StateKey[dict[str, Floats]]("ensemble predictions")


class KeepEnsemblePredictions(Notice):
    """Has each site store its ensemble predictions under `ENSEMBLE_PREDICTIONS`."""

    kind = "keep_verdicts"
    dp_safe = True

    by_target: dict[str, tuple[Fusion, ...]]

    def apply(self, site: SiteContext) -> None:
        site.state[ENSEMBLE_PREDICTIONS] = {
            t: outputs_of(each, site, t) for t, each in self.by_target.items()
        }


@dataclass(frozen=True)
class Ensemble:
    """One target's members, the candidate fusions, and the fusions that were chosen."""

    members: tuple[str, ...]
    candidates: tuple[Fusion, ...]
    best: Fusion  # for the saved model
    by_fold: tuple[Fusion, ...]  # for scoring: each is chosen without its fold

    @classmethod
    def fixed(cls, fusion: Fusion, members: Sequence[str]) -> "Ensemble":
        """An ensemble that is not chosen on patient data, and so is the same for every fold."""
        return cls(tuple(members), (), fusion, on_every_fold(fusion))

    def scorers(self) -> dict[str | None, Scorer]:
        """The ensemble under None, and each member under its name."""
        return {None: self.by_fold} | {member: member for member in self.members}

    def chosen(self) -> list[Fusion]:
        """The distinct fusions in use, the saved model's first."""
        return list(dict.fromkeys([self.best, *self.by_fold]))


def choose_ensembles(
    aggregator: Aggregator,
    context: FitContext,
    members: Mapping[str, tuple[str, ...]],
    search: FusionSearch,
) -> dict[str, Ensemble]:
    """For each target that has members, choose the fusions with the lowest loss."""
    queries = {
        target.name: FusionLosses(
            target=target.name,
            candidates=search.candidates(members[target.name], numeric=target.numeric),
            class_weights=context.class_weights(target.name),
        )
        for target in context.targets
        if members[target.name]
    }
    ensembles = {}
    for target, losses in aggregator.sum_many(queries).items():
        candidates = queries[target].candidates
        best, by_fold = choose(losses)
        ensembles[target] = Ensemble(
            members[target], candidates, candidates[best], tuple(candidates[i] for i in by_fold)
        )
    return ensembles


def calibrate_ensembles(
    aggregator: Aggregator, context: FitContext, ensembles: Mapping[str, Ensemble]
) -> dict[str, Ensemble]:
    """Fit each chosen fusion's sharpness (temperature scaling).

    It is the same in every fold, or the folds' scores could not be pooled. It changes no decision.
    """
    losses = aggregator.sum_many(
        {
            (target.name, fusion): FusionLosses(
                target=target.name,
                candidates=tuple(map(fusion.with_sharpness, _SHARPNESS)),
                class_weights=context.class_weights(target.name),
            )
            for target in context.targets
            if target.name in ensembles and not target.numeric
            for fusion in ensembles[target.name].chosen()
        }
    )

    def calibrated(target: str, fusion: Fusion) -> Fusion:
        if (target, fusion) not in losses:
            return fusion
        loss = losses[target, fusion].sum(axis=0)
        loss += _SHARPNESS_PENALTY * np.log2(_SHARPNESS) ** 2
        return fusion.with_sharpness(_SHARPNESS[loss.round(7).argmin()])

    return {
        target: replace(
            ensemble,
            best=calibrated(target, ensemble.best),
            by_fold=tuple(calibrated(target, each) for each in ensemble.by_fold),
        )
        for target, ensemble in ensembles.items()
    }
