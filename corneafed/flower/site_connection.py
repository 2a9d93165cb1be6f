"""Keeps a site connected: its worker in this process, and its SuperNode in a child."""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn, Protocol

from corneafed.common.errors import CorneafedError
from corneafed.common.files import OWNER_ONLY, write_whole
from corneafed.common.processes import Children, thread_limit
from corneafed.federation.enrolment import Bulletin
from corneafed.flower import ClientApp
from corneafed.flower.endpoint import Endpoint
from corneafed.flower.polling import Backoff
from corneafed.flower.status_client import Caller, NoContactError, Route, TurnedAwayError
from corneafed.flower.worker import run_worker

_HELLO_SECONDS, _RESTART_SECONDS = 3.0, 1.0


class Keeper(Protocol):
    """The site's side of a `Link`, which calls it from two threads."""

    def roster(self) -> int:
        """The number of the one that is pinned."""

    def heard(self, news: Bulletin | NoContactError) -> None: ...

    def mishap(self, error: Exception) -> None:
        """The link carries on when this returns."""


class Link:
    """The worker outlives its SuperNodes, so an open run survives a lost connection."""

    def __init__(self, route: Route, folder: Path, keeper: Keeper) -> None:
        self._route = route
        self._caller = Caller(route)
        self._folder = folder
        self._keeper = keeper
        self._route_file = folder / "route.json"  # a SuperNode dials only once this exists
        self._session: str | None = None
        self._relay = Children()
        self._dismissed = False

    def serve(self, open_app: Callable[[], ClientApp]) -> NoReturn:
        self._folder.mkdir(exist_ok=True)
        self._route_file.unlink(missing_ok=True)
        threading.Thread(target=self._keep_in_touch, daemon=True).start()
        app = None
        while True:
            with Children() as self._relay:
                endpoint_file = self._start_supernode()
                app = app or open_app()  # while the SuperNode starts
                try:
                    run_worker(app, Endpoint.wait_for(endpoint_file, self._relay.check))
                except Exception as error:
                    self._report(error)
            time.sleep(_RESTART_SECONDS)

    def _start_supernode(self) -> Path:
        self._dismissed = False
        endpoint_file = self._folder / "endpoint.json"
        endpoint_file.unlink(missing_ok=True)
        arguments = ("-m", "corneafed.flower.supernode", self._route_file, endpoint_file)
        variables = thread_limit(1) | {"FLWR_HOME": str(self._folder)}
        self._relay.start("The SuperNode", arguments, self._folder / "supernode.log", variables)
        return endpoint_file

    def _report(self, error: Exception) -> None:
        (supernode,) = self._relay.started
        status = supernode.process.poll()
        # It ends with status 0 when the server no longer knows it, which the next hello explains.
        if not self._dismissed and status != 0:
            self._keeper.mishap(error if status is None else CorneafedError(supernode.obituary()))

    def _keep_in_touch(self) -> None:
        backoff = Backoff(longest=_HELLO_SECONDS)
        while True:
            try:
                self._keeper.heard(self._hello())
            except Exception as error:  # such as a full disk, which may pass
                self._keeper.mishap(error)
            backoff.wait()

    def _hello(self) -> Bulletin | NoContactError:
        try:
            bulletin = self._caller.hello(roster=self._keeper.roster())
        except NoContactError as error:
            if isinstance(error, TurnedAwayError):
                self._dismiss()
            return error
        if bulletin.session != self._session:
            self._dismiss()  # a restarted server has forgotten the SuperNode
            write_whole(self._route_file, json.dumps(asdict(self._route)).encode(), mode=OWNER_ONLY)
            self._session = bulletin.session
        return bulletin

    def _dismiss(self) -> None:
        if self._session is not None:
            self._route_file.unlink(missing_ok=True)
            self._session, self._dismissed = None, True
            self._relay.kill()
