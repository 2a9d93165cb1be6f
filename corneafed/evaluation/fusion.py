"""Combining members' outputs by fixed rules."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Literal, get_args

import numpy as np
from pydantic import Field

from corneafed.common.arrays import Bools, Floats
from corneafed.common.errors import InputError
from corneafed.common.spec import Spec

Rule = Literal["mean", "product", "median", "vote"]
_NUMERIC_RULES = ("mean", "median")
_FLOOR = 1e-12  # so that members who rule out each other's classes still give an answer


class Fusion(Spec):
    members: tuple[str, ...] = Field(min_length=1)
    rule: Rule = "mean"
    # The power to which probabilities are raised to calibrate them. It never changes a decision.
    sharpness: float = Field(1.0, gt=0, le=10)

    def __call__(self, outputs: Mapping[str, Floats]) -> Floats:
        stack, used = np.stack(list(outputs.values())), self.used(outputs)
        answered = used.any(axis=0)
        fused = np.full(stack.shape[1:], np.nan)
        fused[answered] = _combine(np.where(used[..., None], stack, np.nan)[:, answered], self.rule)
        return self.sharpened(fused, outputs)

    def sharpened(self, probabilities: Floats, outputs: Mapping[str, Floats]) -> Floats:
        """Confidence comes of members agreeing, so a case that lacks some gains less of it."""
        if self.sharpness == 1:
            return probabilities
        heard = sum(~np.isnan(outputs[name][:, :1]) for name in self.members) / len(self.members)
        powers = probabilities ** np.minimum(self.sharpness, 1 + (self.sharpness - 1) * heard)
        return powers / powers.sum(axis=-1, keepdims=True)

    def with_sharpness(self, sharpness: float) -> "Fusion":
        return Fusion(members=self.members, rule=self.rule, sharpness=sharpness)

    def used(self, outputs: Mapping[str, Floats]) -> Bools:
        """By member and case: those of these that a case has; if none, all its others."""
        present = np.stack([~np.isnan(rows[:, 0]) for rows in outputs.values()])
        chosen = present & np.isin(list(outputs), self.members)[:, None]
        return np.where(chosen.any(axis=0), chosen, present)


class FusionSearch(Spec):
    """The `fusion` of a recipe: which ensembles compete. By default, all of them."""

    rules: tuple[Rule, ...] = Field(get_args(Rule), min_length=1)
    sizes: tuple[int, ...] = ()  # numbers of members; none given means any
    always: tuple[str, ...] = ()  # members that every ensemble includes, where they were trained

    def candidates(self, members: Sequence[str], *, numeric: bool) -> tuple[Fusion, ...]:
        """Largest first, so that a tie goes to the ensemble with most members."""
        rules = [rule for rule in self.rules if not numeric or rule in _NUMERIC_RULES]
        required = set(self.always) & set(members)
        sizes = {min(size, len(members)) for size in self.sizes or range(1, len(members) + 1)}
        found = tuple(
            Fusion(members=subset, rule=rule)
            for size in sorted(sizes, reverse=True)
            for subset in itertools.combinations(members, max(size, 1))
            if required <= set(subset)
            for rule in (rules if size > 1 else rules[:1])
        )
        if not found:
            raise InputError("The recipe's fusion settings allow no ensemble of its members.")
        return found


def _combine(stack: Floats, rule: Rule) -> Floats:
    """Members by cases by classes, NaN where a member has no say."""
    if stack.shape[-1] == 1:
        return np.nanmedian(stack, axis=0) if rule == "median" else np.nanmean(stack, axis=0)
    match rule:
        case "mean":
            weights = np.nanmean(stack, axis=0)
        case "median":
            weights = np.nanmedian(stack, axis=0) + _FLOOR
        case "product":
            # Its root picks the same class, and keeps cases with fewer members comparable.
            weights = np.exp(np.nanmean(np.log(stack + _FLOOR), axis=0))
        case "vote":
            # A mean probability is worth less than one vote, so it only settles ties.
            votes = np.nan_to_num(stack).argmax(axis=-1)[..., None] == np.arange(stack.shape[-1])
            weights = (votes & ~np.isnan(stack)).sum(axis=0) + np.nanmean(stack, axis=0)
    return weights / weights.sum(axis=-1, keepdims=True)
