"""A simulated site's process."""

import sys
from collections.abc import Callable
from pathlib import Path

from corneafed.client.app import client_app
from corneafed.client.membership import Membership
from corneafed.common.activity import Activity
from corneafed.common.processes import importing
from corneafed.federation.enrolment import ServerStatus
from corneafed.federation.transport import Handler
from corneafed.flower.endpoint import read_when_published
from corneafed.flower.site_connection import SiteConnection
from corneafed.flower.status_client import NoContactError, Route

ACTIVITY = "activity.json"


class _Unattended:
    """A listener that exits on any error, since a simulated site has no staff to correct one."""

    def roster(self) -> int:
        return 0

    def on_heartbeat(self, result: ServerStatus | NoContactError) -> None:
        pass

    def on_error(self, error: Exception) -> None:
        sys.exit(str(error))


def serve_site(open_site: Callable[[], Handler], folder: Path) -> None:
    """Connect the site in `folder` to the simulated server, and answer for ever."""
    membership = Membership.of(folder)
    address = read_when_published(folder.parent / "server" / "address").decode()
    route = Route(address, membership.invitation.authority, membership.node_key)
    SiteConnection(route, folder / "link", _Unattended()).serve(lambda: client_app(open_site()))


def _open(site_file: Path, folder: Path) -> Handler:
    with importing():  # while the SuperNode starts
        from corneafed.simulation.site import SimulatedSite

    return SimulatedSite.load(site_file).open(Activity(folder / ACTIVITY))


def main(site_file: Path, folder: Path) -> None:
    serve_site(lambda: _open(site_file, folder), folder)
