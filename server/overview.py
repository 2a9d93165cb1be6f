"""How a federation stands, as data: who is admitted, who is online, and who is yet to join."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from corneafed.common.folders import is_held
from corneafed.federation.enrolment import Address, Presence, Presences, Register, Roster
from corneafed.federation.transport import SuperLinkLostError
from corneafed.flower.endpoint import Endpoint
from corneafed.flower.runs import presence
from corneafed.server.state import ServerState


@dataclass(frozen=True)
class Outsider:
    """A site that is not admitted. One that is pending has sent its request over the link."""

    name: str
    standing: Literal["invited", "expired", "pending", "rejected", "revoked"]
    time: str | None = None  # when its request arrived, or else when its invitation expires


@dataclass(frozen=True)
class ServerOverview:
    """A federation at one moment."""

    address: Address
    running: bool
    certificate_expiry: datetime
    roster: Roster
    sites: dict[str, Presence]  # empty unless the server is running
    outsiders: tuple[Outsider, ...]


def overview(state: ServerState) -> ServerOverview:
    register = state.register()
    try:
        # A server that is still starting has no endpoint yet, and `look` would wait for it.
        sites = look(state).sites if state.endpoint_file.exists() else None
    except SuperLinkLostError:
        sites = None
    names = dict.fromkeys(
        [*register.issued, *register.invited, *(s.name for s in register.revoked)]
    )
    admitted = register.roster.by_name()
    return ServerOverview(
        address=register.address,
        running=sites is not None,
        certificate_expiry=state.certificate_expiry(),
        roster=register.roster,
        sites=sites or {},
        outsiders=tuple(_outsider(name, register) for name in names if name not in admitted),
    )


def look(state: ServerState) -> Presences:
    """Ask the running server for its version, and for the connection state of each site."""
    return presence(endpoint_of(state))


def endpoint_of(state: ServerState) -> Endpoint:
    """Return the running server's local endpoint, or raise `SuperLinkLostError`."""

    def stopped() -> None:
        if not is_held(state.server_lock):
            raise SuperLinkLostError(
                "The server is not running. `corneafed server start` starts it."
            )

    stopped()  # a killed server leaves its file behind
    return Endpoint.wait_for(state.endpoint_file, stopped)


def _outsider(name: str, register: Register) -> Outsider:
    if (issued := register.issued.get(name)) is None or not (ticket := issued.invitation.ticket):
        return Outsider(name, "invited" if name in register.invited else "revoked")
    if issued.request:
        return Outsider(name, "rejected" if issued.rejected else "pending", issued.received)
    return Outsider(name, "expired" if issued.invitation.expired else "invited", ticket.expires)
