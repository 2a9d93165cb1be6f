"""Pooled counts, missing data and a baseline table, to judge a study before training."""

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
    flow, first = context.flow(aggregator, study), study.targets[0]
    aggregator.notify(AsInputs())
    query = CountPatients(targets=tuple(t.name for t in study.targets), of=(PATIENTS, *study.reads))
    counts = {target: table.clip(0) for target, table in aggregator.sum(query).items()}
    deviation = context.deviations.get(COUNTS, 0) * query.bound().norm
    fewest = max(context.minimum, 2 * deviation)
    noisy = f" Each count has noise, of standard deviation {deviation:.0f}." if deviation else ""
    tables = [
        *(_classes(target, counts[target.name][0], fewest, noisy) for target in study.targets),
        _missing(first, study.reads, counts[first.name], fewest, noisy),
    ]
    if flow is None:
        patients = int(counts[first.name][0].sum())
        flow = Flow(patients=patients, cases=patients, left_out={})
        notes: Sequence[str] = ["The baseline table is withheld: it has no private form."]
    else:
        # Sums by the classes of a second target could be subtracted from these.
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


def _classes(target: Target, patients: Ints, fewest: float, noisy: str) -> Table:
    rows = zip(target.classes.items(), patients.tolist(), strict=False)
    return Table(
        title=f"Patients by {target.name}",
        caption="A patient whose cases differ counts in each of their classes. A count under "
        f"{fewest:.0f} is withheld.{noisy}",
        header=("Class", "Definition", "Patients"),
        rows=tuple(
            (name, text, n if n >= fewest or not (n or noisy) else _FEW) for (name, text), n in rows
        ),
    )


def _missing(
    target: Target, inputs: Sequence[str], counts: Ints, fewest: float, noisy: str
) -> Table:
    patients, *holders = np.column_stack([counts.sum(axis=1), counts[:, :-1]])

    def cell(holding: int, everyone: int) -> str | Withheld:
        return f"{max(1 - holding / everyone, 0):.0%}" if everyone >= fewest else _FEW

    return Table(
        title="Missing data",
        caption=f"The share of patients who have it in none of their cases.{noisy}",
        header=("", "All", *target.classes),
        rows=tuple(
            (name, *map(cell, row, patients)) for name, row in zip(inputs, holders, strict=True)
        ),
    )


def _baseline(target: Target, inputs: Sequence[str], sums: Floats) -> list[Table]:
    def cell(name: str, cases: float, total: float, squares: float) -> str | None:
        if cases < 2:
            return None
        mean = total / cases
        deviation = np.sqrt(max(squares - total * mean, 0) / (cases - 1))
        return f"{mean:.0%} female" if name == SEX else f"{mean:.2f} ({deviation:.2f})"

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
