"""Pooled counts, missing data and a baseline table, to assess feasibility before training."""

from collections.abc import Iterable, Sequence

import numpy as np

from corneafed.common.arrays import Bools, Ints
from corneafed.common.errors import InputError
from corneafed.data.cases import Target, column_of
from corneafed.evaluation.baseline_table import AsInputs, SumNumbers
from corneafed.evaluation.characteristics import baseline_table
from corneafed.evaluation.results import Flow, Table, TaskResult, Withheld
from corneafed.features.encoders import Columns
from corneafed.federation.minimum.coordinator import suppress_small_cells
from corneafed.federation.minimum.site import COUNTS, CountPatients, RedefineClasses
from corneafed.federation.query import Aggregator
from corneafed.federation.site_context import PATIENTS
from corneafed.studies.protocol import DescriptionStudy
from corneafed.studies.run_context import RunContext

_FEW = Withheld(why="Too few patients, or such a count could be had by subtracting this one.")


def describe(aggregator: Aggregator, study: DescriptionStudy, context: RunContext) -> TaskResult:
    """Run a description study. A private run has noisy counts and no baseline table."""
    flow, first = context.flow(aggregator, study), study.targets[0]
    aggregator.notify(AsInputs())
    query = CountPatients(targets=tuple(t.name for t in study.targets), of=(PATIENTS, *study.reads))
    counts = {target: table.clip(0) for target, table in aggregator.sum(query).items()}
    std = context.deviations.get(COUNTS, 0) * query.bound().norm
    smallest_shown = max(context.minimum, 2 * std)
    noise_note = f" Each count has noise, of standard deviation {std:.0f}." if std else ""
    shown = {
        name: _shown(table[0], smallest_shown, noisy=bool(std)) for name, table in counts.items()
    }
    tables = [
        *(
            _classes(target, counts[target.name][0], shown[target.name], smallest_shown, noise_note)
            for target in study.targets
        ),
        _missing(first, study.reads, counts[first.name], shown[first.name], noise_note),
    ]
    if flow is None:
        patients = int(counts[first.name][0].sum())
        noise = std * len(counts[first.name][0]) ** 0.5
        flow = Flow(patients=patients, cases=patients, left_out={}, noise=noise)
        notes: Sequence[str] = ["The baseline table is withheld: it has no private form."]
    else:
        # One target only: sums by a second target's classes would allow a differencing attack.
        # Its bands become classes, since the table has a sum for each.
        first = first.model_copy(update={"edges": ()})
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
            counted = (cell_counts.patients(first.name, name) for name in study.reads)
            by_column = _by_column(study.reads, counted)
            with_value = np.array([by_column[column_of(name)] for name in study.reads])
            with_value = np.minimum(with_value, cell_counts.patients(first.name))
            hidden = None if shown[first.name].all() else _FEW
            tables += baseline_table(first, study.reads, sums, with_value, hidden=hidden)
    return context.result(study, flow=flow, notes=notes, exhibits=tables)


def _by_column(inputs: Sequence[str], counts: Iterable[Ints]) -> dict[str, Ints]:
    """Add up each column's counts: a category is one input for each of its values."""
    by_column: dict[str, Ints] = {}
    for name, row in zip(map(column_of, inputs), counts, strict=True):
        by_column[name] = by_column.get(name, 0) + row
    return by_column


def _shown(patients: Ints, smallest_shown: float, *, noisy: bool) -> Bools:
    """Choose which counts of `patients`, `(classes + 1,)`, may be shown: `(classes,)`.

    The exact total is shown too, so a small count takes the next smallest with it. That includes
    the last count, of those with no label.
    """
    small = (patients < smallest_shown) & ((patients > 0) | noisy)
    shown = ~small[:-1]
    large = np.flatnonzero(shown & (patients[:-1] > 0))
    if small.any() and not noisy and len(large):
        shown[large[patients[large].argmin()]] = False
    return shown


def _classes(
    target: Target, patients: Ints, shown: Bools, smallest_shown: float, noise_note: str
) -> Table:
    """Tabulate `patients`, of shape `(classes + 1,)`. The last count (no label) is left out."""
    rows = zip(target.classes.items(), patients.tolist(), shown, strict=False)
    also = noise_note or " So is the next smallest, or subtraction from the total would give it."
    return Table(
        title=f"Patients by {target.name}",
        caption="A patient whose cases differ counts in each of their classes. A count under "
        f"{smallest_shown:.0f} is withheld.{also}",
        header=("Class", "Definition", "Patients"),
        rows=tuple((name, text, n if show else _FEW) for (name, text), n, show in rows),
    )


def _missing(
    target: Target, inputs: Sequence[str], counts: Ints, shown: Bools, noise_note: str
) -> Table:
    """Tabulate `counts`, of shape `(1 + inputs, classes + 1)`. Row 0 counts all patients."""
    patients, *with_input = np.column_stack([counts.sum(axis=1), counts[:, :-1]])
    by_column = _by_column(inputs, with_input)
    columns = [bool(shown.any() if noise_note else shown.all()), *shown.tolist()]

    def cell(present: int, everyone: int, show: bool) -> str | Withheld:
        return f"{max(1 - present / everyone, 0):.0%}" if show and everyone else _FEW

    return Table(
        title="Missing data",
        caption=f"The share of patients who have it in none of their cases.{noise_note}",
        header=("", "All", *target.classes),
        rows=tuple((name, *map(cell, row, patients, columns)) for name, row in by_column.items()),
    )
