"""Members' outputs for a site's own cases. They stay at the site; only their tallies leave."""

from collections.abc import Collection

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.data.folds import FOLDS
from corneafed.federation.contributions import Products
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext


class Predictions(dict[str, dict[str, Floats]]):
    """By target and member: a row for each case, from a model that never saw its patient.

    A row holds class probabilities, or the one value of a numeric target. It is NaN where the case
    lacks the member or was trained on.
    """

    def add(self, target: str, member: str, rows: Floats) -> None:
        self.setdefault(target, {})[member] = rows


PREDICTIONS = StateKey("members' predictions", Predictions)
# The same, from heads fitted without any patient of this site.
PREDICTIONS_WITHOUT_SITE = StateKey("predictions without this site", Predictions)


def scatter_rows(rows: Floats, cases: Ints, count: int) -> Floats:
    """A row for each of `count` cases, NaN for those not among `cases`."""
    everyone = np.full((count, rows.shape[1]), np.nan)
    everyone[cases] = rows
    return everyone


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def eval_mask(site: SiteContext, target: str, outputs: Floats, folds: Collection[int]) -> Bools:
    """The cases of these folds that have both a label and an output."""
    return site.within(list(folds)) & site.labelled(target) & ~np.isnan(outputs[:, 0])


def patients_by_class(site: SiteContext, target: str, outputs: Floats) -> Ints:
    """Of the scored cases."""
    cases, classes = eval_mask(site, target, outputs, site.folding.scored), site.classes(target)
    kinds = range(len(site.targets[target].classes))
    return np.array([len(set(site.patients[cases & (classes == kind)])) for kind in kinds])


def losses_by_fold(
    site: SiteContext, target: str, cases: Ints, outputs: Floats, class_weights: Floats
) -> Products:
    """From outputs by option and case, the loss by fold and option.

    It is the squared error: for classes, the Brier score with each class counting equally. Unlike
    accuracy it moves smoothly, so that a choice made by it follows noise less.
    """
    if (definition := site.targets[target]).numeric:
        span = definition.edges[-1] - definition.edges[0]
        losses = ((outputs[..., 0] - site.values(target)[cases]) / span) ** 2
    else:
        classes = site.classes(target)[cases]
        truth = np.eye(len(definition.classes))[classes]
        losses = ((outputs - truth) ** 2).sum(axis=-1) * class_weights[classes]
    return Products(site.patients[cases], np.eye(FOLDS)[site.folds[cases]], losses.T)
