"""Members' predictions for a site's own cases. They stay at the site; only sums of them leave."""

from collections.abc import Collection

import numpy as np

from corneafed.common.arrays import Bools, Floats, Ints
from corneafed.data.folds import FOLDS
from corneafed.federation.contributions import Products
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext


class Predictions(dict[str, dict[str, Floats]]):
    """By target and member, predictions `(cases, outputs)` made without the case's patient.

    A row holds class probabilities, or the one value of a numeric target. It is NaN where the case
    lacks the member's inputs or was trained on.
    """

    def add(self, target: str, member: str, rows: Floats) -> None:
        self.setdefault(target, {})[member] = rows


PREDICTIONS = StateKey("members' predictions", Predictions)
# The same, from heads fitted without any patient of this site.
PREDICTIONS_WITHOUT_SITE = StateKey("predictions without this site", Predictions)
# By target, the fused predictions of the local baseline, which only this site's patients trained.
PREDICTIONS_ALONE = StateKey[dict[str, Floats]]("predictions of the local baseline")


def scatter_rows(rows: Floats, cases: Ints, count: int) -> Floats:
    """Place `rows` at the indices `cases` of a NaN array of shape `(count, outputs)`."""
    scattered = np.full((count, rows.shape[1]), np.nan)
    scattered[cases] = rows
    return scattered


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def eval_mask(site: SiteContext, target: str, outputs: Floats, folds: Collection[int]) -> Bools:
    """A mask `(cases,)` of the cases in these folds that have both a label and a prediction."""
    return site.within(list(folds)) & site.labelled(target) & ~np.isnan(outputs[:, 0])


def patients_by_class(site: SiteContext, target: str, outputs: Floats) -> Ints:
    """The number of distinct patients among the scored cases of each class: `(classes,)`."""
    cases, classes = eval_mask(site, target, outputs, site.folding.scored), site.classes(target)
    labels = range(len(site.targets[target].classes))
    return np.array([len(set(site.patients[cases & (classes == label)])) for label in labels])


def losses_by_fold(
    site: SiteContext, target: str, cases: Ints, outputs: Floats, class_weights: Floats
) -> Products:
    """Contributions to a loss `(folds, options)`, from predictions `(options, cases, outputs)`.

    The loss is the squared error: for classes, the Brier score with each class counting equally.
    Unlike accuracy it changes smoothly, so a choice made by it is less sensitive to noise.
    """
    if (definition := site.targets[target]).numeric:
        span = definition.edges[-1] - definition.edges[0]
        losses = ((outputs[..., 0] - site.values(target)[cases]) / span) ** 2
    else:
        classes = site.classes(target)[cases]
        truth = np.eye(len(definition.classes))[classes]
        losses = ((outputs - truth) ** 2).sum(axis=-1) * class_weights[classes]
    return Products(site.patients[cases], np.eye(FOLDS)[site.folds[cases]], losses.T)
