"""What `server status` and `client status` print."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from corneafed.cli.terminal import console, printable
from corneafed.common.activity import Step
from corneafed.common.short_id import short_id
from corneafed.common.version import VERSION
from corneafed.federation.enrolment import Presence, Roster

if TYPE_CHECKING:
    from corneafed.client.membership import Membership
    from corneafed.client.state import SiteState
    from corneafed.server.state import ServerState

_FINISHED_SHOWN, _RESULTS_SHOWN = 3, 10
_STANDINGS = {
    "invited": "invited",
    "expired": "its invitation has expired",
    "pending": "asks to join. When they phone with their code, use `corneafed server admit`",
    "rejected": "rejected",
    "revoked": "revoked",
}


def show_server(state: "ServerState") -> None:
    """Print the server's state, each site's presence, and the running and recent jobs."""
    from corneafed.server.jobs import list_jobs, watch
    from corneafed.server.overview import overview

    server, jobs = overview(state), list_jobs(state)[::-1]
    console.print(f"corneafed {VERSION} at {server.address}: {_running(server.running)}")
    console.print(f"Its certificate is valid until {server.certificate_expiry:%Y-%m-%d}.")
    _show_sites(server.roster, server.sites if server.running else None)
    for site in server.outsiders:
        console.print(f"  {site.name}: {_STANDINGS[site.standing]}")
    if current := state.current_job():
        running = watch(state, current)
        _show_job(running.steps or [Step(text="Starting")])
        for task, curves in running.curves.items():
            for member, points in curves.lines.items():
                number, loss = points[-1]
                line = f"  {task}, {member}: validation loss {loss:.4g} after round {number:g}"
                console.print(printable(line))
    else:
        _show_job(())
    for job in [each for each in jobs if each.state == "finished"][-_FINISHED_SHOWN:]:
        console.print(f"Finished: {job.out} ({job.title})")
    for job in jobs:
        if job.resumable:
            console.print(f"Unfinished: {job.out} ({job.title})")
            cause = printable(job.cause or "It was stopped.")
            console.print(f"  {cause} `corneafed server resume` goes on with it.")


def show_jobs(state: "ServerState") -> None:
    from corneafed.server.jobs import list_jobs

    for job in (jobs := list_jobs(state)):
        console.print(f"{job.submitted}  {job.id}  {job.state:8}  {job.title}\n  {job.out}")
    if not jobs:
        console.print("No job has been run yet.")


def show_client(state: "SiteState") -> None:
    """Print the site's connection, pending approvals, results and privacy spent."""
    from corneafed.client.overview import overview
    from corneafed.client.results import list_results

    site = overview(state)
    console.print(f"{site.name}, corneafed {VERSION}: {_running(site.running)}")
    if site.fault:
        console.print(f"Not connected. {printable(site.fault)}", style="bold")
    elif site.connected:
        console.print(f"Connected to {site.address}.")
        _show_sites(site.new_roster or site.roster, site.sites)
        _show_job(site.job_steps)
    elif site.running:
        console.print(f"Dialling {site.address}.")
    if site.code:
        console.print(f"The code to read to the coordinator is {site.code}.")
    for step in site.own_steps:
        console.print(f"Here: {printable(str(step))}")
    if site.stopped:
        console.print(f"This site stopped a job at {site.stopped.time}:", style="bold")
        for line in site.stopped.cause.splitlines():
            console.print(f"  {printable(line)}")
    waiting = [f"Job {short_id(each.job)}" for each in site.waiting]
    if site.new_roster:
        waiting.insert(0, f"Roster {site.new_roster.number}")
    for each in waiting:
        console.print(f"{each} waits for your approval: {state.approve_command}", style="bold")
    newest = list_results(state, _RESULTS_SHOWN + 1)
    if len(newest) > _RESULTS_SHOWN:
        console.print(printable(f"Earlier results are in {state.results}."))
    for results in {each.folder: each for each in reversed(newest[:_RESULTS_SHOWN])}.values():
        console.print(printable(f"Results: {results.folder} ({results.title}, {results.date})"))
    ledger = state.ledger()
    console.print(f"Privacy spent: {ledger.total()}")
    if not state.audit.is_known_whole(ledger.audit) or state.approvals.damaged():
        show_faults(state)  # which reads the whole log


def show_faults(state: "SiteState") -> None:
    """Warn of a missing or edited audit log, and of damaged approvals."""
    for fault in state.faults():
        console.print(f"Warning: {fault}", style="bold")


def show_roster(roster: Roster, membership: "Membership") -> None:
    """Print a new roster for a person to confirm, marking how it differs from the last."""
    console.print(f"Roster {roster.number}, fingerprint {roster.fingerprint}", style="bold")
    for member, change in roster.changes(membership.roster):
        marked = change.upper() if change == "new keys" else change
        console.print(f"  {member.fingerprint}  {member.name}  {marked}")
    if membership.code:
        console.print(
            f"Confirm it only if the coordinator told you by phone that {membership.code} was the "
            "right code. Otherwise this server may be someone else's.",
            style="bold",
        )
    console.print(
        "This site's sums stay hidden only if these are real, separate hospitals. Phone each new "
        "one, and check that its own fingerprint is the one shown."
    )


def _running(running: bool) -> str:
    return "running" if running else "not running"


def _show_sites(roster: Roster, sites: Mapping[str, Presence] | None) -> None:
    console.print(f"\nRoster {roster.number}, fingerprint {roster.fingerprint}", style="bold")
    for name in roster.by_name():
        text = "admitted" if sites is None else sites.get(name, Presence()).describe(roster)
        console.print(f"  {name}: {printable(text)}")


def _show_job(steps: Iterable[Step]) -> None:
    lines = [f"  {printable(str(step))}" for step in steps]
    console.print("\nRunning job" if lines else "\nNo job is running.", style="bold")
    for line in lines:
        console.print(line)
