"""`corneafed client ...`: what a hospital's staff do."""

from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from core.errors import InputError
from corneafed.terminal import console

if TYPE_CHECKING:
    from client.approvals import Application
    from client.audit import Record

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Take part as a hospital.")

State = Annotated[Path, Option(metavar="DIR", help="This site's state folder.")]
_HASH_SHOWN = 12


@app.command()
def approve(
    state: State,
    job: Annotated[str | None, Argument(metavar="[HASH]", help="Its start is enough.")] = None,
    decline: Annotated[bool, Option("--decline", help="Refuse the job instead.")] = False,
) -> None:
    """Show the jobs that wait for approval, or approve the one with this hash."""
    from client.state import SiteState

    site = SiteState.open(state)
    if job is not None:
        application = site.approvals.find(job)
        _show(application)
        site.approvals.decide(application, "declined" if decline else "approved")
        console.print("Declined." if decline else "Approved.")
        return
    if decline:
        raise InputError("Give the hash of the job to decline.")
    waiting = site.approvals.waiting()
    for application in waiting:
        _show(application)
        short = application.job[:_HASH_SHOWN]
        console.print(f"To approve it, add {short} to this command; to refuse it, --decline too.\n")
    if not waiting:
        console.print("No job is waiting for approval.")
    console.print(f"Spent so far: {site.ledger().total()}")


@app.command()
def log(
    state: State,
    json: Annotated[bool, Option("--json", help="Every record in full, one to a line.")] = False,
) -> None:
    """Show every message that has left this site, and the privacy spent."""
    from client.state import SiteState

    site = SiteState(state) if (state / "audit.jsonl").exists() else SiteState.open(state)
    records = list(site.audit.read())
    if json:
        for record in filter(None, records):
            console.print(record.model_dump_json())
        return
    for text, alike in groupby(records, _line):  # a waiting job is asked after again and again
        first, *more = alike
        repeats = f"  (and {len(more)} more like it)" if more else ""
        console.print(f"{first.time if first else '?'}  {text}{repeats}")
    ledger = site.ledger()
    console.print("\nLedger", style="bold")
    for entry in ledger.entries:
        cost = entry.budget or "exact: unbounded"
        console.print(f"{entry.time}  job {entry.job[:_HASH_SHOWN]}  {entry.task}  {cost}")
    console.print(f"Total: {ledger.total()}")


@app.command()
def purge(
    patient: Annotated[str, Argument(help="The patient's id, as in the export.")], state: State
) -> None:
    """Withdraw a patient from every later sum, and clear what is cached of them."""
    from client.state import SiteState
    from core.learning.workbench import Workbench

    if not patient.strip():
        raise InputError("The patient's id is empty.")
    was_read = SiteState.open(state).purge(patient, Workbench.default().cache)
    console.print(f"{patient} is withdrawn, whatever the export says, and the caches are empty.")
    console.print(
        "Sums that have left cannot be recalled. Unfinished exact runs have been ended."
        if was_read
        else "No run at this site has read a patient with that id. Check its spelling."
    )


def _show(application: "Application") -> None:
    console.print(f"Job {application.job}", style="bold")
    console.print(f"Received {application.received}")
    for part in application.parts.values():
        console.print()
        for sentence in part.summary:
            console.print(f"  {_printable(sentence)}")
        for sentence in part.concerns:
            console.print(f"  Warning: {_printable(sentence)}", style="bold")
    console.print()


def _printable(text: str) -> str:
    """A job's own words must not move the cursor over what the person is reading."""
    return "".join(each if each.isprintable() else " " for each in text)


def _line(record: "Record | None") -> str:
    if record is None:
        return "a record that cannot be read"
    kinds = (f"{kind} × {record.query.count(kind)}" for kind in dict.fromkeys(record.query))
    parts = [
        record.job and f"job {record.job[:_HASH_SHOWN]}",
        record.task,
        ", ".join(kinds).replace(" × 1,", ",").removesuffix(" × 1"),
        record.refusal and f"refused: {record.refusal}",
        f"{record.size} bytes",
        f"sha256 {record.sha256[:_HASH_SHOWN]}",
        record.epsilon and f"run's ε {record.epsilon}",
    ]
    return "  ".join(str(part) for part in parts if part)
