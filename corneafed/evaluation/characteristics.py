"""The table of baseline characteristics, from the totals of `SumNumbers`."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.data.cases import Target
from corneafed.evaluation.baseline_table import SEX
from corneafed.evaluation.class_differences import (
    ClassSample,
    difference_of_means,
    difference_of_shares,
)
from corneafed.evaluation.results import Estimate, Table, Withheld

_Cell = str | int | Estimate | Withheld | None
_CAPTION = (
    "Mean (standard deviation) over the cases that have each value, once the patient minimum was "
    "applied. No range is given, since its ends are single patients. Each class is compared with "
    "the first, by Welch's t test, or for a share by Fisher's exact test and in percentage points. "
    "A class counts as its number of patients, so a fellow eye adds no certainty. P values are "
    "two-sided, and not adjusted for their number."
)


def baseline_table(
    target: Target, inputs: Sequence[str], sums: Floats, patients: Ints, *, hidden: Withheld | None
) -> list[Table]:
    """Tabulate `sums`, `(3, inputs, classes)`, which cover `patients`, `(inputs, classes)`.

    `hidden` takes the place of every cell from which the size of a class would follow.
    """
    first, *others = target.classes
    compared = (title for c in others for title in (f"{c} − {first}", f"P, {c}"))
    rows = tuple(
        _row(name, own, counts, hidden)
        for name, own, counts in zip(inputs, sums.transpose(1, 2, 0), patients, strict=True)
        if own[:, 0].sum() > 0.5
    )
    header = ("", "Cases", "All", *target.classes, *compared)
    table = Table(title="Baseline characteristics", caption=_CAPTION, header=header, rows=rows)
    return [table] if rows else []


def _row(name: str, sums: Floats, patients: Ints, hidden: Withheld | None) -> tuple[_Cell, ...]:
    """`sums` is `(classes, 3)`."""
    # Only 0 and 1 equal their own squares.
    is_share = np.allclose(sums[:, 1:], sums[:, 1:2].round(), rtol=0, atol=1e-6)
    first, *others = (ClassSample.of(n, *own) for n, own in zip(patients, sums, strict=True))

    def summary(sample: ClassSample) -> str | None:
        if sample.patients < 2:
            return None
        if is_share:
            return f"{sample.mean:.0%}{' female' if name == SEX else ''}"
        return f"{sample.mean:.2f} ({sample.std:.2f})"

    def comparison(sample: ClassSample) -> tuple[_Cell, _Cell]:
        test = difference_of_shares if is_share else difference_of_means
        if hidden or min(sample.patients, first.patients) < 2 or not (found := test(sample, first)):
            return hidden, hidden
        return found[0], "<0.001" if found[1] < 0.001 else f"{found[1]:.3f}"

    everyone = ClassSample.of(patients.sum(), *sums.sum(axis=0))
    return (
        name,
        hidden or round(sums[:, 0].sum()),
        hidden or summary(everyone),
        *map(summary, (first, *others)),
        *(cell for sample in others for cell in comparison(sample)),
    )
