"""A site's running client. It only connects outwards, and runs only the code that is installed."""

import logging
import os
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import NoReturn

from corneafed.client.app import client_app
from corneafed.client.handler import SiteHandler
from corneafed.client.membership import Contact, Membership
from corneafed.client.privacy_ledger import LedgerEntry
from corneafed.client.results import list_results
from corneafed.client.site_file import SiteFile, load_site_file
from corneafed.client.state import SiteState
from corneafed.common.activity import Activity
from corneafed.common.errors import CorneafedError, InputError
from corneafed.common.files import OWNER_ONLY, forbid_changes_by_others
from corneafed.common.folders import exclusive_lock, make_private
from corneafed.common.progress import Advance
from corneafed.common.short_id import short_id
from corneafed.common.spec import pack
from corneafed.common.terminal_text import HarmlessFormatter
from corneafed.common.text import quote
from corneafed.federation.enrolment import ServerStatus
from corneafed.federation.messages import Refusal, Reply
from corneafed.flower.site_connection import SiteConnection
from corneafed.flower.status_client import NoContactError

logger = logging.getLogger(__name__)

_LOG_BYTES = 5_000_000
_LOG_FORMAT = HarmlessFormatter("%(asctime)s  %(message)s", "%Y-%m-%d %H:%M:%S")


def check_ready(state: SiteState, file: SiteFile) -> None:
    """Raise `InputError` if the site file is another site's."""
    invited = Membership.of(state.folder).member.name
    if file.name != invited:
        raise InputError(
            f"The site file's name is {quote(file.name)}, but this site was invited as "
            f"{quote(invited)}. Put that name in the site file."
        )


def missing_exports(file: SiteFile) -> list[str]:
    """Name each export that the site offers and cannot find, or has no plug-in to read."""
    unusable = [f"This site stops any job of {task}. {why}" for task, why in file.unusable.items()]
    return unusable + [
        f"The export for {task} is missing: nothing is at {file.exports[task].export}. Connect "
        "its drive, or correct the site file. Until then this site stops any job of that task."
        for task in file.policy.capabilities(file.exports).tasks
        if not os.path.exists(file.exports[task].export)  # noqa: PTH110 (never raises)
    ]


def serve_site_file(folder: Path, site_file: Path, *, proxy_ca: Path | None) -> NoReturn:
    """Open the state and the site file, and `serve`. The log says why, if that fails or ends."""
    state = SiteState(folder)
    try:
        SiteState.open(folder)
        file = load_site_file(site_file)
        make_private(folder)  # a copy or a restored backup has lost its permissions
        with suppress(OSError):  # it may be another user's, or on a read-only disk
            forbid_changes_by_others(site_file)  # it holds the policy
        serve(state, file, proxy_ca=proxy_ca)
    except Exception as error:
        if state.audit.path.exists():  # or it is no site's folder
            cause = str(error) if isinstance(error, CorneafedError) else traceback.format_exc()
            with suppress(OSError), closing(_file_handler(state.log_file)) as log:
                log.handle(logging.makeLogRecord({"msg": f"The client has ended: {cause}"}))
        raise


def serve(state: SiteState, file: SiteFile, *, proxy_ca: Path | None) -> NoReturn:
    """Connect to the server, and answer its requests until the process is told to end.

    A missing export does not stop it, since a network drive may connect after it starts at boot.
    """
    check_ready(state, file)
    route = Membership.of(state.folder).route(proxy_ca)
    with exclusive_lock(
        state.client_lock, otherwise=f"The client of {state.folder} is already running."
    ):
        _log_to(state.log_file)
        for fault in (*state.faults(), *missing_exports(file)):
            logger.warning("%s", fault)
        logger.info("%s is dialling %s.", file.name, route.address)
        service = _Service(state, file, route.address)
        SiteConnection(route, state.folder / "link", service).serve(
            lambda: client_app(service.handle)
        )


class _Service:
    """Answers requests, and logs each change of state once for the site's staff."""

    def __init__(self, state: SiteState, file: SiteFile, address: str) -> None:
        self._state = state
        self._address = address
        self._last_logged: dict[str, str | None] = {}
        self._contact = Contact()
        self._contact.keep(state.folder)
        self._waiting_reply = pack(Reply(site=file.name, refusal=Refusal.WAITING))
        resources = state.resources(Activity(state.activity_file, _logged))
        identity = Membership.of(state.folder).identity()
        self._handler = SiteHandler(
            file, identity, resources, _log_error, state=state, on_close=self._log_results
        )

    def handle(self, payload: bytes) -> bytes:
        self._handler.identity = Membership.of(self._state.folder).identity()
        reply = self._handler.handle(payload)
        if reply == self._waiting_reply:  # or every message would list all the past jobs
            self._log_waiting()
        return reply

    def roster(self) -> int:
        return Membership.of(self._state.folder).roster.number

    def on_heartbeat(self, result: ServerStatus | NoContactError) -> None:
        folder = self._state.folder
        if isinstance(result, ServerStatus):
            contact = Contact(status=result)
        else:
            contact = Contact(status=self._contact.status, fault=str(result))
        if contact != self._contact:
            contact.keep(folder)
            self._contact = contact
        self._log_change("contact", contact.fault or f"Connected to {self._address}.")
        roster = contact.new_roster(folder)
        prompt = f"waits to be confirmed. To read it, type: {self._state.approve_command}"
        self._log_change("roster", f"Roster {roster.number} {prompt}" if roster else None)

    def on_error(self, error: Exception) -> None:
        self._log_change("error", f"Trying again after a fault: {error}")

    def _log_waiting(self) -> None:
        jobs = ", ".join(short_id(each.job) for each in self._state.approvals.waiting())
        prompt = f"Job {jobs} waits for approval. To read it, type: {self._state.approve_command}"
        self._log_change("approval", prompt if jobs else None)

    def _log_results(self, run: LedgerEntry) -> None:
        for results in list_results(self._state):
            if (results.job, results.task) == (run.job, run.task):
                for report in filter(None, [results.report, results.own_report]):
                    logger.info("Received %s", report)

    def _log_change(self, topic: str, text: str | None) -> None:
        if text and text != self._last_logged.get(topic):
            logger.info("%s", text)
        self._last_logged[topic] = text


def _log_to(file: Path) -> None:
    """Log to `file` as well as the terminal: a scheduled task on Windows has no other log."""
    terminal = logging.StreamHandler()
    terminal.setFormatter(_LOG_FORMAT)
    package = logging.getLogger("corneafed.client")
    package.setLevel(logging.INFO)
    package.addHandler(_file_handler(file))
    package.addHandler(terminal)


def _file_handler(file: Path) -> logging.Handler:
    file.touch(OWNER_ONLY)
    handler = RotatingFileHandler(file, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8")
    handler.setFormatter(_LOG_FORMAT)
    return handler


@contextmanager
def _logged(text: str, total: int | None) -> Iterator[Advance]:
    logger.info("%s", text)
    yield lambda done: None


def _log_error(error: Exception) -> None:
    expected = isinstance(error, CorneafedError)
    logger.error("A request was refused: %s", error, exc_info=None if expected else error)
