"""`corneafed client ...`: the commands that a site's staff run."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from corneafed.cli.options import STATE_VARIABLE
from corneafed.cli.terminal import console, printable
from corneafed.common.errors import CorneafedError, InputError
from corneafed.common.short_id import short_id

if TYPE_CHECKING:
    from corneafed.client.approvals import ApprovalRequest
    from corneafed.client.state import SiteState
    from corneafed.federation.messages import DeclineReason

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Take part as a hospital.")

State = Annotated[
    Path, Option(metavar="DIR", envvar=STATE_VARIABLE, help="This site's state folder.")
]
ProxyCa = Annotated[
    Path | None, Option(metavar="FILE", help="The certificate of a proxy that inspects TLS.")
]


@app.command()
def join(
    invitation: Annotated[Path, Argument(help="The file that the coordinator sent.")],
    state: State,
    proxy_ca: ProxyCa = None,
    new_keys: Annotated[
        bool, Option("--new-keys", help="Replace this site's keys. The ledger is kept.")
    ] = False,
    out: Annotated[
        Path | None, Option(help="Write the request to this new file, instead of sending it.")
    ] = None,
    fingerprint: Annotated[
        str | None, Option(help="With --out: as the coordinator read it out by phone.")
    ] = None,
) -> None:
    """Make this site's keys, and ask the server for its admission."""
    from corneafed.client import joining, membership
    from corneafed.client.state import SiteState
    from corneafed.federation.enrolment import Invitation

    invited = Invitation.read(invitation)
    if out or fingerprint:
        invited.verify(
            fingerprint or typer.prompt("Phone the coordinator, and type their fingerprint")
        )
    if new_keys and out and out.exists():
        raise InputError(f"{out} already exists. Name a new file.")
    site = SiteState.create(state)
    if out:
        member = membership.accept(site.folder, invited, new_keys=new_keys).member
        member.write(out)
        todo = f"Send {out} to the coordinator. By phone, read them its fingerprint:"
        code: str | None = member.fingerprint
    else:
        code = joining.join(site, invited, proxy_ca=proxy_ca, new_keys=new_keys)
        todo = "Phone the coordinator, and read them this code. Go on only if they say it is right."
    console.print(f"This site is {invited.name}, and will dial {invited.address}.")
    console.print(f"Its private keys stay in {state}. Back that folder up.")
    console.print(todo if code else "It is admitted already. Start the client again.")
    if code:
        console.print(code, style="bold")


@app.command()
def start(
    site: Annotated[Path, Argument(metavar="SITE.yaml")],
    state: State,
    threads: Annotated[
        int | None, Option(min=1, max=1024, help="The most cores to use. [default: all]")
    ] = None,
    proxy_ca: ProxyCa = None,
) -> None:
    """Stay connected and answer approved jobs, until stopped. It opens no port to the network."""
    from corneafed.common.processes import importing, thread_limit

    if threads:
        os.environ.update(thread_limit(threads))  # before numpy is imported

    with importing():
        from corneafed.client.service import serve_site_file

    serve_site_file(state, site, proxy_ca=proxy_ca)


@app.command()
def status(state: State) -> None:
    """Show the connection, the other sites, the running job, and what waits for a person here."""
    from corneafed.cli.status import show_client
    from corneafed.client.state import SiteState

    show_client(SiteState.open(state))


@app.command()
def approve(
    state: State,
    job: Annotated[
        str | None,
        Argument(metavar="[HASH]", help="A job's hash, or its start; or a roster's fingerprint."),
    ] = None,
    decline: Annotated[
        bool, Option("--decline", help="Refuse the job instead, even if it has begun.")
    ] = False,
    reason: Annotated[
        str | None,
        Option(
            metavar="WORD",
            help="With --decline, for the coordinator: ethics, purpose, privacy, data, time or "
            "questions.",
        ),
    ] = None,
) -> None:
    """Show the roster and the jobs that wait for a person, or approve one of them."""
    from corneafed.cli.status import show_faults, show_roster
    from corneafed.client.joining import confirm_roster
    from corneafed.client.membership import Contact, Membership
    from corneafed.client.state import SiteState

    site, given = SiteState.open(state), _reason_named(reason) if reason else None
    if given and not decline:
        raise InputError("A --reason goes with --decline.")
    if roster := Contact.of(state).new_roster(state):
        if job is None or roster.has_fingerprint(job):
            show_roster(roster, Membership.of(state))
        if job is None:
            console.print(f"To confirm it, add {roster.fingerprint} to this command.\n")
        elif roster.has_fingerprint(job):
            if not decline:
                confirm_roster(site, job)
            console.print("Not confirmed. Tell the coordinator why." if decline else "Confirmed.")
            return
    if job is not None and "-" in job:
        raise InputError("No roster with that fingerprint is waiting. Leave it out to see what is.")
    if job is not None:
        request = site.approvals.find(job)
        _show_request(request, site)
        site.decide(request, "declined" if decline else "approved", given)
        lasts = f", for {request.days} days" if request.days else ""
        console.print("Declined. It gets no further sum." if decline else f"Approved{lasts}.")
        return
    if decline:
        raise InputError("Give the hash of the job to decline.")
    waiting = site.approvals.waiting()
    for request in waiting:
        _show_request(request, site)
        short = short_id(request.job)
        console.print(f"To approve it, add {short} to this command; to refuse it, --decline too.\n")
    if not waiting:
        console.print("No job is waiting for approval.")
    console.print(f"Spent so far: {site.ledger().total()}")
    show_faults(site)


@app.command()
def log(
    state: State,
    json: Annotated[bool, Option("--json", help="Every record in full, one to a line.")] = False,
) -> None:
    """Show every message that has left this site, every decision, and the privacy spent."""
    from corneafed.cli.status import show_faults
    from corneafed.client.overview import read_log
    from corneafed.client.state import SiteState

    site = SiteState(state) if (state / "audit.jsonl").exists() else SiteState.open(state)
    if json:
        for record in filter(None, site.audit.read()):
            console.print(record.model_dump_json())
        if fault := site.audit.fault(site.ledger().audit):
            raise CorneafedError(fault)
        return
    for each in read_log(site):
        repeats = f"  (and {each.repeats} more like it)" if each.repeats else ""
        console.print(printable(f"{each.time}  {each.text}{repeats}"))
    ledger = site.ledger()
    console.print("\nLedger", style="bold")
    for entry in ledger.entries:
        cost = entry.budget or "exact: unbounded"
        console.print(f"{entry.time}  job {short_id(entry.job)}  {entry.task}  {cost}")
    console.print(f"Total: {ledger.total()}")
    show_faults(site)


@app.command()
def purge(
    patient: Annotated[str, Argument(help="The patient's id, as in the export.")], state: State
) -> None:
    """Withdraw a patient from every later sum, and clear what is cached of them."""
    from corneafed.client.state import SiteState

    was_read = SiteState.open(state).withdraw(patient)
    console.print(f"{patient} is withdrawn, whatever the export says, and the caches are empty.")
    console.print(
        "Sums that have left cannot be recalled. Unfinished exact runs have been ended."
        if was_read
        else "No run at this site has read a patient with that id. Check its spelling."
    )


def _show_request(request: "ApprovalRequest", site: "SiteState") -> None:
    from corneafed.client.approval_sheet import approval_sheet

    console.print(f"Job {request.job}")
    console.print(printable(request.title), style="bold")
    console.print(f"Received {request.received}")
    for section in approval_sheet(request, site.ledger()):
        console.print(f"\n{printable(section.heading)}", style="bold")
        for question, sentences in {**section.answers, "Method": section.method}.items():
            if sentences:
                console.print(f"  {printable(question)}")
            for sentence in sentences:
                console.print(f"    {printable(sentence)}")
        for sentence in section.warnings:
            console.print(f"  Warning: {printable(sentence)}", style="bold")
    console.print()


def _reason_named(word: str) -> "DeclineReason":
    from corneafed.federation.messages import DeclineReason

    if (reason := DeclineReason.__members__.get(word.strip().upper())) is None:
        reasons = "".join(f"\n  {each.name.lower()}: {each}" for each in DeclineReason)
        raise InputError(f"Give one of these reasons, so that nothing typed leaves:{reasons}")
    return reason
