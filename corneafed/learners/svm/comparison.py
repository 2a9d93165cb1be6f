"""The table of every feature set that was tried."""

from collections.abc import Mapping

from corneafed.common.arrays import Floats
from corneafed.evaluation.results import Table

Trial = tuple[str, str, str, int]
"""A member, a target, a method of selection and a number of features."""

_METHODS = {"all": "none", "pca": "PCA", "ecfs": "ECFS", "ilfs": "ILFS"}


def comparison(hits: Mapping[Trial, Floats], chosen: Mapping[tuple[str, str], Trial]) -> Table:
    """The report's table of test accuracy for each trial, marking those that were `chosen`.

    `hits` holds each trial's result from `CountHits`, `(classes, 2)`.
    """
    targets = list(dict.fromkeys(target for _, target, _, _ in hits))
    rows = []
    sets = dict.fromkeys((member, method, count) for member, _, method, count in hits)
    for member, method, count in sorted(sets, key=lambda each: (each[0], each[2])):
        trials = [(member, target, method, count) for target in targets]
        rates = [rate for trial in trials for rate in _rates(hits.get(trial))]
        kept_for = ", ".join(trial[1] for trial in trials if trial in chosen.values())
        rows.append((member, count, _METHODS.get(method, method.title()), *rates, kept_for))
    return Table(
        title="Feature sets compared",
        caption="Each row's SVMs on the test patients. Their cost, and the set that a member kept, "
        "were chosen on the validation patients. That set was solved again more finely, so the "
        "member's own figures differ. The best figure here is the best of many, and so too high. "
        "Relief sums scores that each site worked out among its own patients.",
        header=(
            *("Member", "Features", "Selection"),
            *(f"{target}: {rate}" for target in targets for rate in ("accuracy", "balanced")),
            "Kept for",
        ),
        rows=tuple(rows),
    )


def _rates(hits: Floats | None) -> tuple[float | None, float | None]:
    if hits is None or not hits.any():
        return None, None
    right, cases = hits[hits.any(axis=1), 1], hits[hits.any(axis=1)].sum(axis=1)
    return float(right.sum() / cases.sum()), float((right / cases).mean())
