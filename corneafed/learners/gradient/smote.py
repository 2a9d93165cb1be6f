"""SMOTE (Chawla et al. 2002) within each site, by factors that balance the pooled classes."""

from collections.abc import Mapping, Sequence

import numpy as np
from imblearn.over_sampling import SMOTE

from corneafed.common.arrays import Floats
from corneafed.learners.gradient.batch import NUMBERS, Sample

NEIGHBOURS = 5


def oversampled(
    samples: Sequence[Sample], class_weights: Mapping[str, Floats], seed: int
) -> list[Sample]:
    """The samples and their synthetic neighbours, each with a loss weight of 1.

    Every site grows a class by the same factor, so a site's own case mix does not matter.
    """
    ((target, weights),) = class_weights.items()
    balanced = []
    for position, growth in enumerate(weights / weights.min()):
        rows = np.array([s.example[NUMBERS] for s in samples if s.labels[target] == position])
        for row in _grown(rows, round(growth * len(rows)), seed):
            balanced.append(Sample({NUMBERS: row}, {target: position}, {target: 1}))
    return balanced


def _grown(rows: Floats, count: int, seed: int) -> Floats:
    if count == len(rows):
        return rows
    if len(rows) == 1:
        return rows.repeat(count, axis=0)
    smote = SMOTE(
        sampling_strategy={1: count},
        k_neighbors=min(NEIGHBOURS, len(rows) - 1),
        random_state=seed % 2**32,
    )
    # SMOTE requires a second class, which a site may lack, so add a dummy and drop it after.
    grown, classes = smote.fit_resample(np.vstack([rows, rows[:1]]), [1] * len(rows) + [0])
    return grown[np.asarray(classes) == 1]
