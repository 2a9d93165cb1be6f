"""What `server status` and `client status` print."""

import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from corneafed.cli.terminal import console, printable
from corneafed.common.activity import Step, read_activity
from corneafed.common.folders import is_held
from corneafed.common.version import VERSION
from corneafed.federation.enrolment import Presence, Roster
from corneafed.federation.transport import SuperLinkLostError

if TYPE_CHECKING:
    from corneafed.client.state import SiteState
    from corneafed.server.state import ServerState

_FINISHED_SHOWN = 3


def show_server(state: "ServerState") -> None:
    """Print the server's state, each site's presence, and the running and recent jobs."""
    from corneafed.server.job_runner import look
    from corneafed.server.job_store import JobStore

    register = state.register()
    try:
        sites = look(state).sites
    except SuperLinkLostError:
        sites = None
    console.print(f"corneafed {VERSION} at {register.address}: {_running(sites is not None)}")
    console.print(f"Its certificate is valid until {state.certificate_expiry():%Y-%m-%d}.")
    _show_sites(register.roster, sites)
    admitted = register.roster.by_name()
    for name in dict.fromkeys([*register.invited, *(each.name for each in register.revoked)]):
        if name not in admitted:
            console.print(f"  {name}: {'invited' if name in register.invited else 'revoked'}")
    running = is_held(state.job_lock)
    _show_job(read_activity(state.activity_file) if running else ())
    jobs = JobStore(state).all()
    for job in [each for each in jobs if each.finished][-_FINISHED_SHOWN:]:
        console.print(f"Finished: {job.out} ({', '.join(job.tasks)})")
    for job in jobs:
        if not job.finished and job.out.exists():
            console.print(f"Unfinished: {job.out} ({', '.join(job.tasks)})")
            if not running:
                cause = job.stopped_by or "It was interrupted."
                console.print(f"  {cause} `corneafed server resume` goes on with it.")


def show_client(state: "SiteState") -> None:
    """Print the site's connection, pending approvals, results and privacy spent."""
    from corneafed.client.membership import Contact, Membership

    membership, contact = Membership.of(state.folder), Contact.of(state.folder)
    running, server = is_held(state.client_lock), membership.invitation.address
    console.print(f"{membership.member.name}, corneafed {VERSION}: {_running(running)}")
    if running and contact.fault:
        console.print(f"Not connected. {printable(contact.fault)}", style="bold")
    elif running and contact.status:
        console.print(f"Connected to {server}.")
        _show_sites(contact.status.roster, contact.status.sites)
        _show_job(contact.status.steps)
    elif running:
        console.print(f"Dialling {server}.")
    for step in read_activity(state.activity_file) if running else ():
        console.print(f"Here: {printable(str(step))}")
    waiting = [f"Job {each.job[:12]}" for each in state.approvals.waiting()]
    if roster := contact.new_roster(state.folder):
        waiting.insert(0, f"Roster {roster.number}")
    for each in waiting:
        console.print(f"{each} waits for your approval: {state.approve_command}", style="bold")
    for folder in sorted(state.results.glob("*"), key=lambda each: each.stat().st_mtime):
        console.print(f"Results: {folder}")
    console.print(f"Privacy spent: {state.ledger().total()}")
    show_faults(state)


def show_faults(state: "SiteState") -> None:
    """Warn of a missing or edited audit log, and of damaged approvals."""
    for fault in state.faults():
        console.print(f"Warning: {fault}", style="bold")


def show_roster(roster: Roster, pinned: Roster) -> None:
    """Print a new roster for a person to confirm, marking how it differs from `pinned`."""
    console.print(f"Roster {roster.number}, fingerprint {roster.fingerprint}", style="bold")
    before, after = pinned.by_name(), roster.by_name()
    for name, member in (before | after).items():
        change = "new" if name not in before else "NEW KEYS" if member != before[name] else ""
        console.print(f"  {member.fingerprint}  {name}  {change if name in after else 'removed'}")
    console.print(
        "This site's sums stay hidden only if these are real, separate hospitals. Phone each new "
        "one, and check that its own fingerprint is the one shown."
    )


def _running(running: bool) -> str:
    return "running" if running else "not running"


def _show_sites(roster: Roster, sites: Mapping[str, Presence] | None) -> None:
    console.print(f"\nRoster {roster.number}, fingerprint {roster.fingerprint}", style="bold")
    for name in roster.by_name():
        presence = (
            "admitted" if sites is None else _presence_text(sites.get(name, Presence()), roster)
        )
        console.print(f"  {name}: {printable(presence)}")


def _presence_text(site: Presence, roster: Roster) -> str:
    since = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(site.since))
    text = {
        "unheard": "offline",
        "offline": f"offline since {since}",
        "refused": f"refused, because {site.why}",
        "idle": "online, idle",
        "working": f"online, working on a request since {since}",
    }[site.state]
    behind = site.online and site.roster != roster.number
    return f"{text}; has not confirmed this roster" if behind else text


def _show_job(steps: Iterable[Step]) -> None:
    lines = [f"  {printable(str(step))}" for step in steps]
    console.print("\nRunning job" if lines else "\nNo job is running.", style="bold")
    for line in lines:
        console.print(line)
