"""Pooled counts, missing data and a baseline table, to assess feasibility before training."""

from collections.abc import Sequence

import numpy as np

from corneafed.common.arrays import Floats, Ints
from corneafed.common.errors import InputError
from corneafed.data.cases import Target
from corneafed.evaluation.baseline_table import SEX, AsInputs, SumNumbers
from corneafed.evaluation.results import Flow, Table, TaskResult, Withheld
from corneafed.features.encoders import Columns
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.federation.minimum.site import COUNTS, CountPatients, RedefineClasses
from corneafed.federation.query import Aggregator
from corneafed.federation.site_context import PATIENTS
from corneafed.studies.protocol import DescriptionStudy
from corneafed.studies.run_context import RunContext

_FEW = Withheld(why="Too few patients.")


def describe(aggregator: Aggregator, study: DescriptionStudy, context: RunContext) -> TaskResult:
    """Run a description study. A private run has noise_note counts and no baseline table."""
    flow, first = context.flow(aggregator, study), study.targets[0]
    aggregator.notify(AsInputs())
    query = CountPatients(targets=tuple(t.name for t in study.targets), of=(PATIENTS, *study.reads))
    counts = {target: table.clip(0) for target, table in aggregator.sum(query).items()}
    std = context.deviations.get(COUNTS, 0) * query.bound().norm
    smallest_shown = max(context.minimum, 2 * std)
    noise_note = f" Each count has noise, of standard deviation {std:.0f}." if std else ""
    tables = [
        *(
            _classes(target, counts[target.name][0], smallest_shown, noise_note)
            for target in study.targets
        ),
        _missing(first, study.reads, counts[first.name], smallest_shown, noise_note),
    ]
    if flow is None:
        patients = int(counts[first.name][0].sum())
        flow = Flow(patients=patients, cases=patients, left_out={})
        notes: Sequence[str] = ["The baseline table is withheld: it has no private form."]
    else:
        # One target only: sums by a second target's classes would allow a differencing attack.
        aggregator.notify(RedefineClasses(targets=(first,)))
        try:
            cell_counts = suppress_small_cells(
                aggregator, [first], study.reads, minimum=context.minimum
            )
        except InputError as error:
            notes = [f"The baseline table is withheld. {error}"]
        else:
            first, notes = cell_counts.targets[0], cell_counts.notes
            sums = aggregator.sum(
                SumNumbers(target=first.name, numbers=Columns(columns=study.reads))
            )
            tables += _baseline(first, study.reads, sums)
    return context.result(study, flow=flow, notes=notes, exhibits=tables)


def _classes(target: Target, patients: Ints, smallest_shown: float, noise_note: str) -> Table:
    """Tabulate `patients`, of shape `(classes + 1,)`. The last count (no label) is left out."""
    rows = zip(target.classes.items(), patients.tolist(), strict=False)
    return Table(
        title=f"Patients by {target.name}",
        caption="A patient whose cases differ counts in each of their classes. A count under "
        f"{smallest_shown:.0f} is withheld.{noise_note}",
        header=("Class", "Definition", "Patients"),
        rows=tuple(
            (name, text, n if n >= smallest_shown or not (n or noise_note) else _FEW)
            for (name, text), n in rows
        ),
    )


def _missing(
    target: Target, inputs: Sequence[str], counts: Ints, smallest_shown: float, noise_note: str
) -> Table:
    """Tabulate `counts`, of shape `(1 + inputs, classes + 1)`. Row 0 counts all patients."""
    patients, *with_input = np.column_stack([counts.sum(axis=1), counts[:, :-1]])

    def cell(present: int, everyone: int) -> str | Withheld:
        return f"{max(1 - present / everyone, 0):.0%}" if everyone >= smallest_shown else _FEW

    return Table(
        title="Missing data",
        caption=f"The share of patients who have it in none of their cases.{noise_note}",
        header=("", "All", *target.classes),
        rows=tuple(
            (name, *map(cell, row, patients)) for name, row in zip(inputs, with_input, strict=True)
        ),
    )


def _baseline(target: Target, inputs: Sequence[str], sums: Floats) -> list[Table]:
    """Tabulate `sums`, of shape `(3, inputs, classes)`: counts, sums and sums of squares."""

    def cell(name: str, cases: float, total: float, squares: float) -> str | None:
        if cases < 2:
            return None
        mean = total / cases
        std = np.sqrt(max(squares - total * mean, 0) / (cases - 1))
        return f"{mean:.0%} female" if name == SEX else f"{mean:.2f} ({std:.2f})"

    with_all = np.concatenate([sums.sum(axis=2, keepdims=True), sums], axis=2).transpose(1, 2, 0)
    rows = tuple(
        (name, round(row[0, 0]), *(cell(name, *each) for each in row))
        for name, row in zip(inputs, with_all, strict=True)
        if row[0, 0] > 0.5
    )
    table = Table(
        title="Baseline characteristics",
        caption="Mean (standard deviation) over the cases that have each value, once the patient "
        "minimum was applied. No range is given, since its ends are single patients.",
        header=("", "Cases", "All", *target.classes),
        rows=rows,
    )
    return [table] if rows else []
