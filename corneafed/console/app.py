"""The console as a whole: its screens, its web server, and the watch over its service."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from starlette.responses import Response
from starlette.routing import Route

from corneafed.client.overview import overview
from corneafed.client.state import SiteState
from corneafed.common.errors import CorneafedError
from corneafed.common.files import delete_file, read_file
from corneafed.common.folders import exclusive_lock, is_held
from corneafed.common.processes import importing
from corneafed.common.stored import write_state
from corneafed.console import installation
from corneafed.console.background import Background
from corneafed.console.coordinator import comparing, jobs, new_job, server, sites
from corneafed.console.folder import ConsoleFolder
from corneafed.console.hospital import (
    approving,
    checking,
    columns,
    connection,
    exports,
    home,
    joining,
    policy,
    records,
    results,
    setup,
)
from corneafed.console.rendering import compile_templates, load_plotting
from corneafed.console.routing import ConsolePage, Dispatcher
from corneafed.console.service import Service
from corneafed.console.visit import Go, Page, Visit
from corneafed.inference.local_server import LocalServer
from corneafed.studies.registry import registry

logger = logging.getLogger(__name__)

_LOCK, _ADDRESS = "console.lock", "address"
_WATCH_SECONDS = 1.0
_HANDOVER_SECONDS = 20  # for the console of another installation to end
_UNSEEN_SECONDS = 90  # a browser lets a tab in the background ask once a minute
_MODULES = (joining, exports, columns, checking, policy, connection, home, approving, results)
PAGES = [
    screen
    for module in (*_MODULES, records, server, sites, jobs, new_job, comparing)
    for screen in module.PAGES
]


def running_console(state: Path) -> str | None:
    """Return the address of the state folder's console, if this installation has one open."""
    folder = ConsoleFolder(state)
    address, lock = folder.own / _ADDRESS, folder.own / _LOCK
    if address.exists() and is_held(lock) and installation.is_current(folder):
        return read_file(address).decode()
    return None


@contextmanager
def open_console(
    state: Path, *, port: int = 0, call_for_person: Callable[[str], object] = lambda url: None
) -> Iterator[LocalServer]:
    """Yield the console's server, and keep the client or the server running meanwhile.

    `call_for_person` gets the console's address when something waits and no page is open.
    """
    folder = ConsoleFolder.create(state)
    installation.make_current(folder)
    service, background = Service(folder), Background(folder.scratch)
    dispatcher, closed = Dispatcher(folder, service, background), threading.Event()
    with (
        exclusive_lock(
            folder.own / _LOCK,
            otherwise=f"The console of {state} is already open.",
            seconds=_HANDOVER_SECONDS,
        ),
        local_server(dispatcher, port) as web,
    ):
        write_state(folder.own / _ADDRESS, web.url.encode())
        announced: set[str] = set()

        def watch() -> None:
            while not closed.wait(_WATCH_SECONDS):
                try:
                    if not installation.is_current(folder):
                        web.shutdown()
                        break
                    if _is_ready(folder):
                        service.keep_running()
                    if folder.role == "coordinator":
                        load_plotting()
                    unseen = time.monotonic() - dispatcher.last_seen > _UNSEEN_SECONDS
                    if unseen and (new := _waiting(folder) - announced):
                        announced.update(new)
                        call_for_person(web.url)
                except (CorneafedError, OSError) as error:  # the pages show it too
                    logger.debug("%s", error)

        connection.use_proxy(folder)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield web
        finally:
            closed.set()
            watcher.join()
            background.end_all()
            delete_file(folder.own / _ADDRESS)


def local_server(dispatcher: Dispatcher, port: int = 0) -> LocalServer:
    """Return a server of every screen. It starts neither the client nor the server."""
    with importing():  # or a full collection would now and then hold up a page
        registry()
        compile_templates()
    script = files(__package__).joinpath("templates", "console.js").read_text("utf-8")
    routes = [
        Route("/console.js", lambda request: Response(script, media_type="text/javascript")),
        *dispatcher.routes([ConsolePage("", (None, "hospital", "coordinator"), _start), *PAGES]),
    ]
    return LocalServer(routes, command="corneafed console", port=port, forms=True)


def _start(visit: Visit) -> Page | Go:
    if visit.folder.role == "hospital":
        return Go(setup.next_step(visit.folder))
    return Go("jobs") if visit.folder.role else Page("welcome.html", state=visit.folder.state)


def _is_ready(folder: ConsoleFolder) -> bool:
    return setup.can_connect(folder) if folder.role == "hospital" else folder.role is not None


def _waiting(folder: ConsoleFolder) -> set[str]:
    """Identify each thing that waits for a person at a hospital."""
    if folder.role != "hospital" or not setup.has_joined(folder):
        return set()
    site = overview(SiteState(folder.state))
    roster = {site.new_roster.fingerprint} if site.new_roster else set()
    return roster | {each.job for each in site.waiting}
