"""Keeps the ulcer's targets, which have a head each, from contradicting one another."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.data.cases import Target

_NO_ULCER = {"type": "0", "grade": "0"}
_PATTERN, _UNSTAINED = "pattern", "point"
_LEAD = 1e-4  # more than the rounding of a printed probability


def consistent(targets: Sequence[Target], fused: Mapping[str, Floats]) -> dict[str, Floats]:
    """Probabilities `(cases, classes)` whose most likely classes can all be true of one eye.

    Where they cannot, the likeliest possible combination is taken. An overruled target's
    probabilities are levelled just enough to put that class first, so it claims little confidence.
    """
    classes = {t.name: list(t.classes) for t in targets if t.name in fused and not t.numeric}
    outputs = {name: rows.copy() for name, rows in fused.items()}
    for case in range(len(next(iter(fused.values())))):
        rows = {n: outputs[n][case] for n in classes if not np.isnan(outputs[n][case, 0])}
        possible = [
            positions
            for positions in itertools.product(*(range(len(row)) for row in rows.values()))
            if _possible({n: classes[n][at] for n, at in zip(rows, positions, strict=True)})
        ]
        if not possible:  # a job's own classes
            continue
        chances = [np.prod([*map(np.take, rows.values(), each)]) for each in possible]
        for row, position in zip(rows.values(), possible[np.argmax(chances)], strict=True):
            if row.argmax() != position:
                levelled = row >= row[position]
                row[levelled] = row[levelled].mean() - _LEAD / levelled.sum()
                row[position] += _LEAD
    return outputs


def _possible(labels: Mapping[str, str]) -> bool:
    absent = {labels[name] == none for name, none in _NO_ULCER.items() if name in labels}
    return absent != {True, False} and not (
        True in absent and labels.get(_PATTERN, _UNSTAINED) != _UNSTAINED
    )
