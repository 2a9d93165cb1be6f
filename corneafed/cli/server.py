"""`corneafed server ...`: the commands that the coordinator runs."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from corneafed.cli.options import STATE_VARIABLE
from corneafed.cli.terminal import console

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Coordinate a federation.")

State = Annotated[
    Path, Option(metavar="DIR", envvar=STATE_VARIABLE, help="The server's state folder.")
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
    days: Annotated[float, Option(help="After which it expires.")] = 7,
) -> None:
    """Write an invitation for a hospital. It is good for one use, and replaces any earlier one."""
    from corneafed.server.state import ServerState

    server = ServerState.open(state)
    server.plain_invitation(name).check_destination(out)  # before the earlier one is made void
    invitation = server.invite(name, days=days)
    invitation.write(out)
    console.print(f"Send {out} to {name}. It is good for one use, for {days:g} days.")
    console.print("Keep the server running. They will phone you with a code, for `server admit`.")
    console.print("Only if they answer with a file instead, read them this fingerprint:")
    console.print(invitation.fingerprint)


@app.command()
def admit(
    site: Annotated[
        str, Argument(metavar="NAME|FILE", help="The site, or the request file that it sent.")
    ],
    state: State,
    code: Annotated[
        str | None, Option("--code", "--fingerprint", help="As the site read it out by phone.")
    ] = None,
) -> None:
    """Let a site in. A running server and a running job carry on."""
    from corneafed.federation.enrolment import EnrolledSite
    from corneafed.server.state import ServerState

    server = ServerState.open(state)
    if os.path.isfile(site):  # noqa: PTH113 (a name may be no legal path)
        member = EnrolledSite.read(Path(site))
        member.verify(code or typer.prompt(f"Phone {member.name}, and type their fingerprint"))
        site, roster = member.name, server.admit(member)
    else:
        server.pending(site)
        roster = server.admit_request(site, code or typer.prompt(f"The code that {site} reads out"))
        console.print("The code is right. Tell them so.")
    console.print(f"{site} is admitted. {_CONFIRM}")
    console.print(roster.fingerprint, style="bold")


@app.command()
def reject(name: str, state: State) -> None:
    """Reject a site's request to join, or cancel its invitation."""
    from corneafed.server.state import ServerState

    ServerState.open(state).reject(name)
    console.print(f"{name} cannot join, unless you invite it again.")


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
    """Serve the sites and run the jobs, until stopped. It renews its own certificate."""
    from corneafed.common.processes import importing

    with importing():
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
    out: Annotated[
        Path | None,
        Option(help="A new folder for the reports, metrics and models. [default: in STATE/runs]"),
    ] = None,
) -> None:
    """Hand a job to the server, and follow it. It waits for slow, offline and undecided sites."""
    from corneafed.cli.following import follow
    from corneafed.server.job import load_job
    from corneafed.server.jobs import submit
    from corneafed.server.state import ServerState

    server, loaded = ServerState.open(state), load_job(job)
    follow(server, loaded.id, lambda: submit(server, loaded, out))


@app.command()
def stop(state: State) -> None:
    """Stop the running job. Its finished work is kept, for `resume`."""
    from corneafed.cli.following import stopped
    from corneafed.server import jobs
    from corneafed.server.state import ServerState

    server = ServerState.open(state)
    job = server.current_job()
    console.print(stopped(jobs.stop(server, job)) if job else "No job is running.")


@app.command()
def resume(
    state: State,
    out: Annotated[
        Path | None, Argument(metavar="[RUN]", help="Its folder, if several are unfinished.")
    ] = None,
) -> None:
    """Finish a stopped job, or follow the running one. Sites need not approve or pay again."""
    from corneafed.cli.following import follow
    from corneafed.server import jobs
    from corneafed.server.job_store import JobStore
    from corneafed.server.state import ServerState

    server = ServerState.open(state)
    job = (None if out else server.current_job()) or JobStore(server).unfinished(out).id
    follow(server, job, lambda: jobs.resume(server, job))


@app.command("jobs")
def list_jobs(state: State) -> None:
    """List every job, newest first."""
    from corneafed.cli.status import show_jobs
    from corneafed.server.state import ServerState

    show_jobs(ServerState.open(state))


@app.command()
def status(state: State) -> None:
    """Show who is online, what each site is doing, and what a job is waiting for."""
    from corneafed.cli.status import show_server
    from corneafed.server.state import ServerState

    show_server(ServerState.open(state))
