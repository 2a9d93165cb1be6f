"""Progress bars and summaries. Users' text is never read as markup."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.table import Column, Table

from corneafed.common.progress import Advance, Progress
from corneafed.common.terminal_text import harmless
from corneafed.common.text import printable as printable

if TYPE_CHECKING:
    from corneafed.data.exports.export import LeftOut
    from corneafed.evaluation.results import TaskResult
    from corneafed.inference.check.inspection import Inspection
    from corneafed.report.comparison import RunComparison
    from corneafed.server.coordinator import JobResult

_MOST_LISTED = 10  # cases that are left out for one reason


class _HarmlessConsole(Console):
    """Prints no escape code but its own, whatever a file or another machine put in the text."""

    def render(
        self, renderable: RenderableType, options: ConsoleOptions | None = None
    ) -> Iterator[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else segment._replace(text=harmless(segment.text))


console = _HarmlessConsole(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = _HarmlessConsole(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a `Progress` that draws bars on a terminal, and otherwise prints a line per step."""
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(
        *columns, console=errors, transient=True, disable=not errors.is_terminal
    ) as display:
        last: list[str] = []  # a step that repeats is printed once

        @contextmanager
        def step(description: str, total: int | None) -> Iterator[Advance]:
            if display.disable and description not in last:
                errors.print(description)
                last[:] = [description]
            bar = display.add_task(description, total=total)
            try:
                yield lambda done: display.advance(bar, done)
            finally:
                display.remove_task(bar)

        yield step


def summarise(job_result: "JobResult", out: Path) -> None:
    """Print each task's headline figures, and where its reports are."""
    from corneafed.report import wording
    from corneafed.server.run_folder import MANUSCRIPT, REPORT, local_folder

    first = job_result.results[0]
    console.print(f"\n{'. '.join(filter(None, (wording.identity(first), first.details.title)))}")
    for result in job_result.results:
        label = " (synthetic data; no clinical claim)" if result.synthetic else ""
        console.print(f"\n{result.title}{label}", style="bold")
        for target in result.targets:
            _summarise_target(result, target)
        if not result.targets:
            console.print(f" {wording.patients(result, result.flow)}")
        if result.privacy:
            console.print(f" Differential privacy: {wording.privacy_cost(result, result.privacy)}")
        for note in result.notes:
            console.print(f" {note}", style="dim")
    if first.privacy:
        console.print(f"\n{wording.privacy_meaning(first, first.privacy)}")
    for sentence in job_result.skipped:
        console.print(f"\n{sentence}")
    console.print(f"\nReport: {out / REPORT}")
    files = out / MANUSCRIPT if (out / MANUSCRIPT).exists() else out / "TASK" / MANUSCRIPT
    console.print(f"Figures, tables and methods: {files}")
    if local_folder(out).exists():
        console.print(f"Local reports, which a real site never sends: {local_folder(out)}")


def _summarise_target(result: "TaskResult", target: str) -> None:
    from corneafed.report import wording
    from corneafed.report.headline import opening, remarks

    overall, figures = result.targets[target].overall, opening(result, target)
    scored = wording.cases_of_patients(result, overall)
    console.print(f" {target}, on {scored}")
    names, texts = max(len(each.name) for each in figures), max(len(each.text) for each in figures)
    for each in figures:
        console.print(f"  {each.name:>{names}} {each.text:<{texts}}", end="  ")
        console.print(each.remark, style="dim")
    for remark in remarks(result, target):
        console.print(f" {remark.text}", style="bold" if remark.warns else None)


def summarise_comparison(comparison: "RunComparison", out: Path) -> None:
    """Print the leading figures of each run, and what makes comparing them unfair."""
    from corneafed.report.comparison import settings
    from corneafed.server.run_folder import REPORT

    for each in comparison.targets:
        label = f" ({each.stamp.lower()}; no clinical claim)" if each.stamp else ""
        console.print(f"\n{each.title}{label}", style="bold")
        if each.obstacles:
            console.print(" These runs are not comparable.", *each.obstacles, style="bold")
        figures = {name: list(row.values())[:3] for name, row in each.figures.items()}
        table = Table(Column("run", overflow="fold"), box=None, padding=(0, 0, 0, 1))
        for figure in next(iter(figures.values())):
            table.add_column(figure.name, no_wrap=True)
        for name, row in figures.items():
            run = each.runs[name]
            recipe, epsilon, version = settings(run)
            about = f"{recipe}, {'ε = ' if run.privacy else ''}{epsilon}, {version}"
            lines = filter(None, (name, about, run.job_id, run.date))
            table.add_row("\n ".join(lines), *(figure.text.replace(" (", "\n(") for figure in row))
        console.print(table, soft_wrap=False)
        for sentence in each.cautions:
            console.print(f" {sentence}")
    for sentence in comparison.left_out:
        console.print(f"\n{sentence}")
    console.print(f"\nComparison: {out / REPORT}")


def summarise_check(inspection: "Inspection") -> None:
    """Print an inspection's counts and findings."""
    export, total = inspection.export, inspection.total
    console.print(
        f"{inspection.task.title}: {total.cases} usable cases of {total.patients} patients"
    )
    console.print(
        f"  {inspection.read} in all: {total.cases} usable, {len(export.left_out)} left out, "
        f"{len(export.faulty)} with a problem"
    )
    for target, counts in inspection.classes.items():
        listed = ", ".join(f"{name} {count.cases}" for name, count in counts.items())
        console.print(f"  {target}: {listed}")
    if inspection.inputs:
        console.print(
            f"  inputs: {', '.join(f'{name} {n}' for name, n in inspection.inputs.items())}"
        )
    sections = {
        f"Left out ({len(export.left_out)})": _left_out(export.left_out),
        f"Warnings ({len(export.warnings)})": export.warnings,
        f"Problems ({len(export.problems)})": export.problems,
    }
    for title, lines in sections.items():
        if lines:
            console.print(f"\n{title}", style="bold")
            console.out("\n".join(f"  {line}" for line in lines))
    console.print(f"\n{inspection.verdict}")


def _left_out(cases: Sequence["LeftOut"]) -> list[str]:
    """A line for each case, but one for a reason that many share. The page lists them all."""
    counts = Counter(each.reason for each in cases)
    common = {reason: count for reason, count in counts.items() if count > _MOST_LISTED}
    return [f"{count} cases: {reason}" for reason, count in common.items()] + [
        f"{each.origin}: {each.reason}" for each in cases if each.reason not in common
    ]
