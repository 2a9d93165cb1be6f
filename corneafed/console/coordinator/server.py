"""Founding a federation, and the settings of its server."""

import socket

from corneafed.console.log_on import starts_at_log_on
from corneafed.console.routing import ConsolePage
from corneafed.console.service_actions import service_actions
from corneafed.console.visit import Go, Page, Visit
from corneafed.federation.enrolment import Address
from corneafed.server.overview import overview
from corneafed.server.state import ServerState

_UNPRIVILEGED_PORT = 8443


def _show_founding(visit: Visit) -> Page | Go:
    if visit.folder.role:
        return Go("sites")
    suggested = f"{socket.gethostname().lower()}:{_UNPRIVILEGED_PORT}"
    return Page("coordinator/found.html", suggested=suggested)


def _show(visit: Visit) -> Page:
    return Page(
        "coordinator/server.html",
        server=overview(ServerState.open(visit.folder.state)),
        service=visit.service,
        at_log_on=starts_at_log_on(visit.folder.state),
        settings=visit.folder.settings(),
        state=visit.folder.state,
    )


def _set_address(visit: Visit) -> None:
    listen = visit.text("listen") and str(Address.parse(visit.text("listen")))
    ServerState.create(visit.folder.state, Address.parse(visit.text("address")))
    visit.service.restart(listen=listen or None, stopped=False)


def _found(visit: Visit) -> Go:
    _set_address(visit)
    return Go("sites", "The federation is founded.")


def _save(visit: Visit) -> Go:
    _set_address(visit)
    return Go("server", "Saved. If the address is new, send each hospital a new invitation.")


_ACTIONS = {"save": _save} | service_actions("server", start="start", stop="stop")
PAGES = (
    ConsolePage("found", (None, "coordinator"), _show_founding, {"found": _found}),
    ConsolePage("server", ("coordinator",), _show, _ACTIONS),
)
