"""Choosing the ensemble, never on the fold that it is scored on."""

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
# What doubling or halving must gain, in Brier score summed over cases. Without it a few cases that
# all happen to be right would make every probability 0 or 1.
_RELUCTANCE = 0.25


class DerivedOutputs(Variant):
    """Outputs that follow from an ensemble's: for some of the cases, or under other conditions."""

    most_bins: ClassVar[int | None] = None  # of a histogram of them

    by_fold: tuple[Fusion, ...]

    @abstractmethod
    def outputs(self, site: SiteContext, target: str) -> Floats: ...


Scorer = str | tuple[Fusion, ...] | DerivedOutputs
"""Whose outputs are judged: a member by name, an ensemble for each fold, or a selection."""


def outputs_of(scorer: Scorer, site: SiteContext, target: str) -> Floats:
    if isinstance(scorer, DerivedOutputs):
        return scorer.outputs(site, target)
    members = site.state[PREDICTIONS][target]
    return members[scorer] if isinstance(scorer, str) else fuse_by_fold(scorer, members, site)


def fuse_by_fold(
    by_fold: Sequence[Fusion], members: Mapping[str, Floats], site: SiteContext
) -> Floats:
    fused = {fusion: fusion(members) for fusion in set(by_fold)}
    return np.stack([fused[fusion] for fusion in by_fold])[site.folds, np.arange(len(site.cases))]


def on_every_fold(fusion: Fusion) -> tuple[Fusion, ...]:
    return (fusion,) * FOLDS


class FusionLosses(Statistic[Floats]):
    kind = "fusion_losses"

    target: str
    candidates: tuple[Fusion, ...]
    class_weights: Floats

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


# By target, the outputs on which a run's figures rest, for the site's own report.
ENSEMBLE_PREDICTIONS = StateKey[dict[str, Floats]]("ensemble predictions")


class KeepEnsemblePredictions(Notice):
    kind = "keep_verdicts"
    dp_safe = True

    by_target: dict[str, tuple[Fusion, ...]]

    def apply(self, site: SiteContext) -> None:
        site.state[ENSEMBLE_PREDICTIONS] = {
            t: outputs_of(each, site, t) for t, each in self.by_target.items()
        }


@dataclass(frozen=True)
class Ensemble:
    members: tuple[str, ...]
    candidates: tuple[Fusion, ...]
    best: Fusion
    by_fold: tuple[Fusion, ...]

    @classmethod
    def fixed(cls, fusion: Fusion, members: Sequence[str]) -> "Ensemble":
        """One that is not chosen on patients, and so is the same for every fold."""
        return cls(tuple(members), (), fusion, on_every_fold(fusion))

    def scorers(self) -> dict[str | None, Scorer]:
        """The ensemble under None, and each member under its name."""
        return {None: self.by_fold} | {member: member for member in self.members}

    def chosen(self) -> list[Fusion]:
        return list(dict.fromkeys([self.best, *self.by_fold]))


def choose_ensembles(
    aggregator: Aggregator,
    context: FitContext,
    members: Mapping[str, tuple[str, ...]],
    search: FusionSearch,
) -> dict[str, Ensemble]:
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
    """Give each chosen fusion its sharpness (temperature scaling), again never on its own fold."""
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

    def calibrated(target: str, fusion: Fusion, without: int | None) -> Fusion:
        if (target, fusion) not in losses:
            return fusion
        loss = losses[target, fusion][np.arange(FOLDS) != without].sum(axis=0)
        loss += _RELUCTANCE * np.log2(_SHARPNESS) ** 2
        return fusion.with_sharpness(_SHARPNESS[loss.round(7).argmin()])

    return {
        target: replace(
            it,
            best=calibrated(target, it.best, None),
            by_fold=tuple(calibrated(target, each, fold) for fold, each in enumerate(it.by_fold)),
        )
        for target, it in ensembles.items()
    }
