"""Keeps a site connected: its worker in this process, and its SuperNode in a child."""

import json
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn, Protocol

from corneafed.common.errors import CorneafedError
from corneafed.common.files import OWNER_ONLY, delete_file, write_atomic
from corneafed.common.processes import ChildProcesses, launching, thread_limit
from corneafed.federation.enrolment import ServerStatus
from corneafed.flower import ClientApp
from corneafed.flower.endpoint import Endpoint
from corneafed.flower.polling import Backoff
from corneafed.flower.status_client import NoContactError, RejectedError, Route, StatusClient
from corneafed.flower.worker import run_worker

_SUPERNODE = "corneafed.flower.supernode:run_supernode"
_HEARTBEAT_SECONDS, _RESTART_SECONDS = 3.0, 1.0
# A SuperNode that the server no longer knows sends itself SIGINT. It then exits with 0, or on
# Windows with that signal's number. The next heartbeat says why.
_FORGOTTEN = (0, signal.SIGINT)


class ConnectionListener(Protocol):
    """The callbacks of a `SiteConnection`. They are called from two threads."""

    def roster(self) -> int:
        """Return the number of the roster that the site has confirmed."""

    def on_heartbeat(self, result: ServerStatus | NoContactError) -> None:
        """Receive the server's status, or the reason why the heartbeat failed."""

    def on_error(self, error: Exception) -> None:
        """Receive an error. The connection retries once this returns."""


class SiteConnection:
    """Sends heartbeats, and restarts the SuperNode whenever it ends.

    The worker outlives its SuperNodes, so an open run survives a lost connection.
    """

    def __init__(self, route: Route, folder: Path, listener: ConnectionListener) -> None:
        self._route = route
        self._status_client = StatusClient(route)
        self._folder = folder
        self._listener = listener
        self._route_file = folder / "route.json"  # a SuperNode connects only once this exists
        self._session: str | None = None
        self._children = ChildProcesses()
        self._stopped_on_purpose = False

    def serve(self, open_app: Callable[[], ClientApp]) -> NoReturn:
        """Answer messages for ever. `open_app` is called once, while the first SuperNode starts."""
        self._folder.mkdir(exist_ok=True)
        delete_file(self._route_file)
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        app = None
        while True:
            with ChildProcesses() as self._children:
                endpoint_file = self._start_supernode()
                app = app or open_app()
                try:
                    run_worker(app, Endpoint.wait_for(endpoint_file, self._children.check))
                except Exception as error:
                    self._report(error)
            time.sleep(_RESTART_SECONDS)

    def _start_supernode(self) -> Path:
        self._stopped_on_purpose = False
        endpoint_file = self._folder / "endpoint.json"
        delete_file(endpoint_file)
        arguments = launching(_SUPERNODE, self._route_file, endpoint_file)
        variables = thread_limit(1) | {"FLWR_HOME": str(self._folder)}
        if self._status_client.bypasses_proxy:
            variables["no_proxy"] = "*"
        self._children.start("The SuperNode", arguments, self._folder / "supernode.log", variables)
        return endpoint_file

    def _report(self, error: Exception) -> None:
        (supernode,) = self._children.started
        status = supernode.process.poll()
        if not self._stopped_on_purpose and status not in _FORGOTTEN:
            self._listener.on_error(
                error if status is None else CorneafedError(supernode.exit_message())
            )

    def _send_heartbeats(self) -> None:
        backoff = Backoff(shortest=0.2, longest=_HEARTBEAT_SECONDS)
        while True:
            try:
                self._listener.on_heartbeat(self._heartbeat())
            except Exception as error:  # such as a full disk, which may pass
                self._listener.on_error(error)
            backoff.wait()

    def _heartbeat(self) -> ServerStatus | NoContactError:
        try:
            status = self._status_client.heartbeat(roster=self._listener.roster())
        except NoContactError as error:
            if isinstance(error, RejectedError):
                self._stop_supernode()
            return error
        if status.session != self._session:
            self._stop_supernode()  # a restarted server has forgotten the SuperNode
            write_atomic(
                self._route_file, json.dumps(asdict(self._route)).encode(), mode=OWNER_ONLY
            )
            self._session = status.session
        return status

    def _stop_supernode(self) -> None:
        if self._session is not None:
            delete_file(self._route_file)
            self._session, self._stopped_on_purpose = None, True
            self._children.kill()
