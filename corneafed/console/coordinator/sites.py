"""Inviting, admitting and revoking hospitals."""

import re

from starlette.responses import Response

from corneafed.common.errors import InputError
from corneafed.console.documents import download
from corneafed.console.routing import ConsolePage
from corneafed.console.visit import Go, Page, Visit
from corneafed.server.overview import overview
from corneafed.server.state import ServerState


def _show(visit: Visit) -> Page:
    state = ServerState.open(visit.folder.state)
    server = overview(state)
    unused = {each.name for each in server.outsiders if state.open_invitation(each.name)}
    return Page("coordinator/sites.html", server=server, service=visit.service, unused=unused)


def _download(visit: Visit) -> Response:
    name = visit.text("name")
    if (invitation := ServerState.open(visit.folder.state).open_invitation(name)) is None:
        raise InputError("That invitation has been used or cancelled. Make a new one.")
    file = "-".join(["invitation", *re.findall("[0-9A-Za-z]+", name)])
    return download(f"{file}.json", invitation.model_dump_json(indent=1).encode())


def _invite(visit: Visit) -> Go:
    state, name = ServerState.open(visit.folder.state), " ".join(visit.text("name").split())
    state.invite(name)
    return Go("sites", f"{name} is invited. Save its invitation below, and send it to them.")


def _admit(visit: Visit) -> Go:
    state, name = ServerState.open(visit.folder.state), visit.text("site")
    if name not in state.register().roster.by_name():
        state.admit_request(name, visit.text("code"))
    return Go(
        "sites", f"The code matches, and {name} is admitted. Tell them so before you hang up."
    )


def _reject(visit: Visit) -> Go:
    name = visit.text("site")
    ServerState.open(visit.folder.state).reject(name)
    return Go("sites", f"The invitation of {name} no longer works.")


def _revoke(visit: Visit) -> Go:
    state, name = ServerState.open(visit.folder.state), visit.text("site")
    if name in state.register().roster.by_name():
        state.revoke(name)
    return Go("sites", f"{name} is shut out. Every other hospital must now confirm the new list.")


_ACTIONS = {"invite": _invite, "admit": _admit, "reject": _reject, "revoke": _revoke}
PAGES = (
    ConsolePage("sites", ("coordinator",), _show, _ACTIONS),
    ConsolePage("invitation-file", ("coordinator",), _download),
)
