"""Progress bars and summaries. Users' text is never read as markup."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from corneafed.common.progress import Advance, Progress

if TYPE_CHECKING:
    from corneafed.inference.check.inspection import Inspection
    from corneafed.server.coordinator import JobResult

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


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


def printable(text: str) -> str:
    """Blank out control characters, so that text from another machine cannot move the cursor."""
    return "".join(each if each.isprintable() else " " for each in text)


def summarise(job_result: "JobResult", out: Path) -> None:
    """Print each task's headline metrics, and where its reports are."""
    from corneafed.report.headline import headline
    from corneafed.server.run_folder import local_folder

    for result in job_result.results:
        label = " (synthetic data; no clinical claim)" if result.synthetic else ""
        console.print(f"\n{result.title}{label}", style="bold")
        table = Table(box=None, show_header=False)
        for name, target in result.targets.items():
            table.add_row(
                name, *(f"{figure.name} {figure.text}" for figure in headline(target)[:2])
            )
            if target.without_patients:
                table.add_row("", *(figure.remark for figure in headline(target)[:2]), style="dim")
        if not result.targets:
            table.add_row(f"{'about ' if result.privacy else ''}{result.flow.patients} patients")
        console.print(table, soft_wrap=False)
        if result.privacy:
            console.print(f" Differential privacy for each patient, at {result.privacy}.")
        for note in result.notes:
            console.print(f" {note}", style="dim")
    for sentence in job_result.skipped:
        console.print(f"\n{sentence}")
    console.print(f"\nReport: {out / 'report.html'}")
    if local_folder(out).exists():
        console.print(f"Local reports, which a real site never sends: {local_folder(out)}")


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
        "Left out": [f"{each.origin}: {each.reason}" for each in export.left_out],
        "Warnings": export.warnings,
        "Problems": export.problems,
    }
    for title, lines in sections.items():
        if lines:
            console.print(f"\n{title} ({len(lines)})", style="bold")
            console.out("\n".join(f"  {line}" for line in lines))
    console.print(f"\n{inspection.verdict}")
