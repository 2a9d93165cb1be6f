"""Keeps the client or the server running, in a process that outlives the console.

The process runs for as long as a file holds the ticket that it was started with. So it can be
stopped without knowing its id, by this console or by a later one, on any system.

    python -m corneafed.console.service STATE TICKET
"""

import os
import secrets
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Literal

from corneafed.client.state import SiteState
from corneafed.common.errors import CorneafedError
from corneafed.common.files import delete_file, read_file
from corneafed.common.folders import exclusive_lock, is_held
from corneafed.common.processes import thread_limit
from corneafed.common.stored import write_state
from corneafed.console import installation
from corneafed.console.folder import ConsoleFolder
from corneafed.server.state import ServerState

Standing = Literal["running", "starting", "stopped", "failed", "external"]

_TICKET, _LOCK, _FAILURE = "service.ticket", "service.lock", "service.failure"
_WATCH_SECONDS, _RETRY_SECONDS = 0.5, 20


class Service:
    """The console's handle on the process."""

    def __init__(self, folder: ConsoleFolder) -> None:
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self._next_try = 0.0
        self._changing = threading.Lock()

    def standing(self) -> Standing:
        """How the process is doing. An "external" one was started by a command."""
        with self._changing:  # two threads that test one lock would each find it held
            held, ours = is_held(self._state_lock), is_held(self._folder.own / _LOCK)
        if held and not ours:
            return "external"
        if self._folder.settings().stopped:
            return "stopped"
        return "failed" if self.failure else "running" if held else "starting"

    @property
    def failure(self) -> str | None:
        """Why the process last ended, unless it has run well since."""
        return _read(self._folder.own / _FAILURE)

    def keep_running(self) -> None:
        """Start the process if it should run and does not. One that fails is tried again later."""
        with self._changing:
            starting = self._process is not None and self._process.poll() is None
            if starting or self._folder.settings().stopped or time.monotonic() < self._next_try:
                return
            if not (is_held(self._folder.own / _LOCK) or is_held(self._state_lock)):
                self._next_try = time.monotonic() + _RETRY_SECONDS
                self._process = self._spawn()

    def start(self) -> None:
        """Have the process run, if it was stopped or has failed. A running one is left alone."""
        if self.standing() in ("stopped", "failed"):
            self.restart(stopped=False)

    def restart(self, **changes: object) -> None:
        """Change the settings, and end the process. `keep_running` then starts the next."""
        with self._changing:
            self._folder.change_settings(**changes)
            for name in (_TICKET, _FAILURE):
                delete_file(self._folder.own / name)
            self._next_try = 0

    @property
    def _state_lock(self) -> Path:
        if self._folder.role == "hospital":
            return SiteState(self._folder.state).client_lock
        return ServerState(self._folder.state).server_lock

    def _spawn(self) -> subprocess.Popen[bytes]:
        ticket, threads = secrets.token_hex(8), self._folder.settings().threads
        write_state(self._folder.own / _TICKET, ticket.encode())
        # The client's output may name patients. It has its own log, which a withdrawal empties.
        log = Path(os.devnull) if self._folder.role == "hospital" else self._folder.own / "log.txt"
        with log.open("wb") as output:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, self._folder.state, ticket],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | (thread_limit(threads) if threads else {}),
                # On POSIX and on Windows: closing the console's terminal must not end it.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )


def _read(file: Path) -> str | None:
    try:
        return read_file(file).decode()
    except FileNotFoundError:
        return None


def _serve(folder: ConsoleFolder) -> None:
    def ready(*_: object) -> None:
        delete_file(folder.own / _FAILURE)

    if folder.role == "hospital":
        from corneafed.client import service as client
        from corneafed.client.site_file import load_site_file

        site, file = SiteState.open(folder.state), load_site_file(folder.site_file)
        client.check_ready(site, file)
        ready()
        client.serve(site, file, proxy_ca=folder.proxy_certificate)
    else:
        from corneafed.federation.enrolment import Address
        from corneafed.server import service as server

        listen = folder.settings().listen
        server.serve(
            ServerState.open(folder.state), Address.parse(listen) if listen else None, ready
        )


def _run(folder: ConsoleFolder, ticket: str) -> None:
    def watch() -> None:
        while _read(folder.own / _TICKET) == ticket and installation.is_current(folder):
            time.sleep(_WATCH_SECONDS)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
    with exclusive_lock(folder.own / _LOCK, otherwise="It is already running."):
        try:
            _serve(folder)
        except Exception as error:
            cause = str(error) if isinstance(error, CorneafedError) else repr(error)
            write_state(folder.own / _FAILURE, cause.encode(errors="replace"))
            raise


if __name__ == "__main__":
    _run(ConsoleFolder(Path(sys.argv[1])), sys.argv[2])
