"""How much of a patient's part in each gradient step is still in the final weights.

Later steps undo a push in any direction in which the loss curves. Subtracting all of it would score
patients with a model that leans against their own labels, which puts shuffled labels below chance.
The curvature is worked out on cases that belong to no patient, so it costs no privacy.
"""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.evaluation.predictions import softmax
from corneafed.learners.dp_linear.heads import CLIP, ProjectedMember
from corneafed.learners.dp_linear.queries import SumGradients

_MADE_UP_CASES = 200
_TINY = 1e-12


def typical_rows(
    member: ProjectedMember, reference: Sequence[Case], resources: Resources
) -> Floats:
    """A design matrix `(cases, columns)` of the reference cases, or else of unrelated features."""
    rows = member.rows(reference, resources)
    if rows.any():
        return rows[rows.any(axis=1)]
    rng, widths = np.random.default_rng(0), [len(part.centre) for part in member.parts]
    return member.design([rng.normal(0, width**-0.5, (_MADE_UP_CASES, width)) for width in widths])


def remaining(steps: Sequence[SumGradients], rows: Floats, *, step_size: float) -> Floats:
    """The share of each step that is left in a typical patient's own logits, `(steps,)`.

    `rows` are the `typical_rows`. `step_size` is the learning rate times the number of patients.
    """
    pushes, shares = rows, []
    for step in reversed(steps):
        shares.append((pushes * rows).sum() / (rows**2).sum())
        eigenvalues, axes = np.linalg.eigh(rows.T * _curvature(step, rows) @ rows / len(rows))
        pushes = pushes @ (axes * (1 - step_size * eigenvalues).clip(0)) @ axes.T
    return np.array(shares[::-1])


def _curvature(step: SumGradients, rows: Floats) -> Floats:
    """The mean slope of each case's errors along its logits, `(cases,)`.

    It is the expectation over labels that fall as the step's model predicts.
    """
    lengths, by_target = np.linalg.norm(rows, axis=1, keepdims=True), []
    for target in step.member.targets:
        predicted = softmax(rows @ step.member.weights[target.name])
        classes = predicted.shape[1]
        errors = predicted[:, None] - np.eye(classes)  # (cases, label, logits)
        sizes = np.linalg.norm(errors, axis=-1) + _TINY
        clipping = np.minimum(CLIP / (sizes * lengths), 1)
        # A clipped error can turn, but cannot grow.
        mean, square = (np.vecdot(predicted[:, None], errors**power) for power in (1, 2))
        lost = (clipping < 1) * (square - mean**2) / sizes**2
        slopes = clipping * (1 - (predicted**2).sum(axis=1, keepdims=True) - lost) / (classes - 1)
        by_target.append(predicted * slopes @ step.balance[target.name])
    return np.mean(by_target, axis=0)
