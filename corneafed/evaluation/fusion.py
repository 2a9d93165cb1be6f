"""Combining members' predictions by fixed rules."""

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
_EPSILON = 1e-12  # keeps the fusion defined when members rule out each other's classes


class Fusion(Spec):
    """A subset of the members, and the rule that combines their predictions."""

    members: tuple[str, ...] = Field(min_length=1)
    rule: Rule = "mean"
    # The power to which probabilities are raised to calibrate them. It never changes a decision.
    sharpness: float = Field(1.0, gt=0, le=10)

    def __call__(self, outputs: Mapping[str, Floats]) -> Floats:
        """Fuse predictions `(cases, outputs)`. A case that no member covers stays NaN."""
        stack, used = np.stack(list(outputs.values())), self.used(outputs)
        answered = used.any(axis=0)
        fused = np.full(stack.shape[1:], np.nan)
        fused[answered] = _combine(np.where(used[..., None], stack, np.nan)[:, answered], self.rule)
        return self.sharpened(fused, outputs)

    def sharpened(self, probabilities: Floats, outputs: Mapping[str, Floats]) -> Floats:
        """Apply the sharpness to fused probabilities `(cases, classes)`.

        The extra confidence comes from members agreeing, so a case that lacks some members gets
        proportionally less of it, and one that is left with a single member gets none.
        """
        if self.sharpness == 1:
            return probabilities
        present = np.sum([~np.isnan(outputs[name][:, :1]) for name in self.members], axis=0)
        others = len(self.members) - 1
        # A fusion of one member was calibrated on that member's own answers.
        share = np.maximum(present - 1, 0) / others if others else present
        powers = probabilities ** np.minimum(self.sharpness, 1 + (self.sharpness - 1) * share)
        return powers / powers.sum(axis=-1, keepdims=True)

    def with_sharpness(self, sharpness: float) -> "Fusion":
        return Fusion(members=self.members, rule=self.rule, sharpness=sharpness)

    def used(self, outputs: Mapping[str, Floats]) -> Bools:
        """Which members are fused for each case: `(members, cases)`, in the order of `outputs`.

        A case uses those of this fusion's members that cover it. If none does, it uses every other
        member that does.
        """
        present = np.stack([~np.isnan(rows[:, 0]) for rows in outputs.values()])
        chosen = present & np.isin(list(outputs), self.members)[:, None]
        return np.where(chosen.any(axis=0), chosen, present)


class FusionSearch(Spec):
    """The `fusion` of a recipe: which ensembles compete. By default, all of them."""

    rules: tuple[Rule, ...] = Field(get_args(Rule), min_length=1)
    sizes: tuple[int, ...] = ()  # numbers of members; none given means any
    always: tuple[str, ...] = ()  # members that every ensemble includes, where they were trained
    fallback: tuple[str, ...] = ()  # members that answer only for a case that has no other

    def candidates(self, members: Sequence[str], *, numeric: bool) -> tuple[Fusion, ...]:
        """The fusions that compete, largest first so that a tie goes to the most members."""
        members = [name for name in members if name not in self.fallback] or members
        rules = [rule for rule in self.rules if not numeric or rule in _NUMERIC_RULES]
        required = set(self.always) & set(members)
        sizes = {min(size, len(members)) for size in self.sizes or range(1, len(members) + 1)}
        fusions = tuple(
            Fusion(members=subset, rule=rule)
            for size in sorted(sizes, reverse=True)
            for subset in itertools.combinations(members, max(size, 1))
            if required <= set(subset)
            for rule in (rules if size > 1 else rules[:1])
        )
        if not fusions:
            raise InputError("The recipe's fusion settings allow no ensemble of its members.")
        return fusions


def _combine(stack: Floats, rule: Rule) -> Floats:
    """Combine `(members, cases, outputs)` over the members, skipping NaN."""
    if stack.shape[-1] == 1:
        return np.nanmedian(stack, axis=0) if rule == "median" else np.nanmean(stack, axis=0)
    match rule:
        case "mean":
            weights = np.nanmean(stack, axis=0)
        case "median":
            weights = np.nanmedian(stack, axis=0) + _EPSILON
        case "product":
            # The geometric mean picks the same class, and is comparable across numbers of members.
            weights = np.exp(np.nanmean(np.log(stack + _EPSILON), axis=0))
        case "vote":
            # A mean probability is worth less than one vote, so it only breaks ties.
            votes = np.nan_to_num(stack).argmax(axis=-1)[..., None] == np.arange(stack.shape[-1])
            weights = (votes & ~np.isnan(stack)).sum(axis=0) + np.nanmean(stack, axis=0)
    return weights / weights.sum(axis=-1, keepdims=True)
