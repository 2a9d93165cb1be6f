"""How results show themselves in a notebook, and at Python's prompt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from corneafed.common.terminal_text import harmless
from corneafed.evaluation.results import TaskResult
from corneafed.report import wording
from corneafed.report.headline import opening, remarks
from corneafed.report.page import render_template

_ROWS_SHOWN = 10


@dataclass(frozen=True)
class Listing:
    """A small table. Only its first rows are shown, unless it is `whole`."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    whole: bool = False

    @property
    def shown(self) -> list[list[str]]:
        return [list(map(_cell, row)) for row in self.rows[: None if self.whole else _ROWS_SHOWN]]


Block = str | Listing


class Displayed:
    """Gives a result a `repr` of one line, which names no patient, and HTML for a notebook."""

    def _gist(self) -> str:
        raise NotImplementedError

    def _blocks(self) -> Iterator[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return harmless(f"<{type(self).__name__}: {self._gist()}>")

    def _repr_html_(self) -> str:
        return render_template("notebook.html", blocks=self._blocks())


def run_gist(run: TaskResult) -> str:
    """The run's task, and the first figure of each target."""
    figures = ((target, opening(run, target)[0]) for target in run.targets)
    parts = [f"{target} {first.name} {first.text}" for target, first in figures]
    counted = wording.patients(run, run.flow)
    return ", ".join(filter(None, (run.task, counted, *parts, wording.stamp(run).lower())))


def run_blocks(run: TaskResult) -> Iterator[Block]:
    """What the terminal prints of a run."""
    yield ". ".join(filter(None, (run.title, wording.identity(run), wording.stamp(run)))) + "."
    for target, result in run.targets.items():
        scored = f"{target}, on {wording.cases_of_patients(run, result.overall)}"
        rows = [(each.name, each.text, each.remark) for each in opening(run, target)]
        yield Listing((scored, "With its 95% interval", ""), rows, whole=True)
        yield from (each.text for each in remarks(run, target))
    if not run.targets:
        yield f"{wording.capitalised(wording.patients(run, run.flow))}."
    if run.privacy:
        yield f"Differential privacy: {wording.privacy_cost(run, run.privacy)}"
    yield from run.notes


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
