"""How a site stands, as data: its connection, what waits for a person, its budget and its log."""

from dataclasses import dataclass
from itertools import groupby

from corneafed.client.approvals import ApprovalRequest
from corneafed.client.audit import AuditRecord
from corneafed.client.membership import Contact, Membership
from corneafed.client.policy import Policy
from corneafed.client.privacy_ledger import LedgerEntry, Spending
from corneafed.client.state import SiteState, Stoppage
from corneafed.common.activity import Step, read_activity
from corneafed.common.folders import is_held
from corneafed.common.short_id import short_id
from corneafed.federation.enrolment import Address, Presence, Roster


@dataclass(frozen=True)
class SiteOverview:
    """A site at one moment. What comes from the server is empty unless it is `connected`."""

    name: str
    address: Address  # of the server
    running: bool
    connected: bool
    admitted: bool  # whether the server has answered since the client started
    fault: str | None  # why a running client is not connected
    code: str | None  # to read to the coordinator; None once a roster is confirmed
    roster: Roster  # as a person here confirmed it
    new_roster: Roster | None  # the server's, if it waits to be confirmed
    sites: dict[str, Presence]
    job_steps: tuple[Step, ...]
    own_steps: tuple[Step, ...]
    waiting: tuple[ApprovalRequest, ...]
    stopped: Stoppage | None


@dataclass(frozen=True)
class PrivacyBudget:
    """What a site's runs have cost, and what its policy still allows."""

    spent: Spending
    epsilon_left: float
    delta_left: float
    entries: tuple[LedgerEntry, ...]


@dataclass(frozen=True)
class LogEntry:
    """A record of the audit log in words, and how many like it followed."""

    time: str
    text: str
    repeats: int
    record: AuditRecord | None  # None if it cannot be read


def overview(state: SiteState) -> SiteOverview:
    """Read how the site stands. It takes no longer as the log grows, so it can be polled."""
    membership, contact = Membership.of(state.folder), Contact.of(state.folder)
    running = is_held(state.client_lock)
    status = contact.status if running and not contact.fault else None
    waiting = state.approvals.waiting()
    if status:  # a job that another site has declined, or that was stopped, waits for nobody
        asked = state.approvals.last_asked() if status.steps else None
        waiting = [each for each in waiting if each == asked]
    return SiteOverview(
        name=membership.member.name,
        address=membership.invitation.address,
        running=running,
        connected=status is not None,
        admitted=contact.status is not None,
        fault=contact.fault if running else None,
        code=membership.code,
        roster=membership.roster,
        new_roster=contact.new_roster(state.folder),
        sites=status.sites if status else {},
        job_steps=status.steps if status else (),
        own_steps=read_activity(state.activity_file) if running else (),
        waiting=tuple(waiting),
        stopped=state.stoppage(),
    )


def privacy(state: SiteState, policy: Policy) -> PrivacyBudget:
    ledger = state.ledger()
    spent = ledger.total()
    return PrivacyBudget(
        spent=spent,
        epsilon_left=max(policy.lifetime_epsilon - spent.epsilon, 0.0),
        delta_left=max(policy.lifetime_delta - spent.delta, 0.0),
        entries=ledger.entries,
    )


def read_log(state: SiteState, start: int = 0, end: int | None = None) -> list[LogEntry]:
    """Return the audit log, oldest first, or the records that begin in a range of its bytes."""
    entries = []
    for text, group in groupby(state.audit.read(start, end), _in_words):  # a waiting job is polled
        first, *more = group
        entries.append(LogEntry(first.time if first else "?", text, len(more), first))
    return entries


def _in_words(record: AuditRecord | None) -> str:
    if record is None:
        return "a record that cannot be read"
    kinds = (f"{kind} × {record.query.count(kind)}" for kind in dict.fromkeys(record.query))
    parts = [
        record.job and f"job {short_id(record.job)}",
        record.task,
        ", ".join(kinds).replace(" × 1,", ",").removesuffix(" × 1"),
        record.refusal and f"refused: {record.refusal}",
        record.reason and f"because {record.reason}",
        f"by {record.person}" if record.person else f"{record.size} bytes",
        record.sha256 and f"sha256 {short_id(record.sha256)}",
        record.epsilon and f"run's ε {record.epsilon}",
    ]
    return "  ".join(str(part) for part in parts if part)
