"""`corneafed server ...`: the commands that the coordinator runs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from corneafed.cli.terminal import console, progress_bars, summarise

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Coordinate a federation.")

State = Annotated[
    Path, Option(metavar="DIR", envvar="CORNEAFED_STATE", help="The server's state folder.")
]
_CONFIRM = "A person at each site must confirm this roster before a new job. Its fingerprint is"


@app.command()
def init(
    address: Annotated[str, Argument(metavar="HOST[:PORT]", help="What sites dial; port 443.")],
    state: State,
) -> None:
    """Found a federation, or give an existing one a new address."""
    from corneafed.federation.enrolment import Address
    from corneafed.server.state import ServerState

    existed = ServerState(state).exists
    register = ServerState.create(state, Address.parse(address)).register()
    console.print(f"Sites will dial {register.address}.")
    console.print(
        "The keys and sites are kept. If the address is new, start the server again and send "
        "each site a new invitation."
        if existed
        else f"{state} holds the federation's keys: back it up. Next, invite each site."
    )


@app.command()
def invite(
    name: Annotated[str, Argument(help="The site's name, as it will appear in reports.")],
    state: State,
    out: Annotated[Path, Option(help="A new file, to send to the site.")],
) -> None:
    """Write an invitation for a hospital."""
    from corneafed.server.state import ServerState

    invitation = ServerState.open(state).invite(name)
    invitation.write(out)
    console.print(f"Send {out} to {name}. By phone, read them its fingerprint:")
    console.print(invitation.fingerprint, style="bold")


@app.command()
def admit(
    request: Annotated[Path, Argument(help="The join request that the site sent back.")],
    state: State,
    fingerprint: Annotated[str | None, Option(help="As the site read it out by phone.")] = None,
) -> None:
    """Let a site in. A running server and a running job carry on."""
    from corneafed.federation.enrolment import EnrolledSite
    from corneafed.server.state import ServerState

    server, member = ServerState.open(state), EnrolledSite.read(request)
    member.verify(fingerprint or typer.prompt(f"Phone {member.name}, and type their fingerprint"))
    roster = server.admit(member)
    console.print(f"{member.name} is admitted. {_CONFIRM}")
    console.print(roster.fingerprint, style="bold")


@app.command()
def revoke(name: str, state: State) -> None:
    """Shut a site out at once. A running job stops only if it needs that site."""
    from corneafed.server.state import ServerState

    roster = ServerState.open(state).revoke(name)
    console.print(f"{name} is revoked. {_CONFIRM}")
    console.print(roster.fingerprint, style="bold")


@app.command()
def start(
    state: State,
    listen: Annotated[
        str | None, Option(metavar="IP:PORT", help="[default: the port that sites dial]")
    ] = None,
) -> None:
    """Serve the sites until stopped. It renews its own certificate."""
    from corneafed.federation.enrolment import Address
    from corneafed.server.service import serve
    from corneafed.server.state import ServerState

    server = ServerState.open(state)
    public = server.register().address
    serve(
        server,
        Address.parse(listen) if listen else None,
        lambda where: console.print(f"Listening on {where}. Sites dial {public}."),
    )


@app.command()
def run(
    job: Annotated[Path, Argument(metavar="JOB.yaml")],
    state: State,
    out: Annotated[Path, Option(help="A new folder for the reports, metrics and models.")],
) -> None:
    """Run a job. It waits for sites that are slow, offline or yet to approve it."""
    from corneafed.server.job import load_job
    from corneafed.server.job_runner import start_job
    from corneafed.server.state import ServerState

    server = ServerState.open(state)
    with progress_bars() as progress:
        result = start_job(server, load_job(job), out, progress)
    summarise(result, out)


@app.command()
def resume(
    state: State,
    out: Annotated[
        Path | None, Argument(metavar="[RUN]", help="Its folder, if several are unfinished.")
    ] = None,
) -> None:
    """Finish a job that was interrupted. Sites need not approve or pay for it again."""
    from corneafed.server.job_runner import resume_job
    from corneafed.server.state import ServerState

    with progress_bars() as progress:
        result, folder = resume_job(ServerState.open(state), out, progress)
    summarise(result, folder)


@app.command()
def status(state: State) -> None:
    """Show who is online, what each site is doing, and what a job is waiting for."""
    from corneafed.cli.status import show_server
    from corneafed.server.state import ServerState

    show_server(ServerState.open(state))
