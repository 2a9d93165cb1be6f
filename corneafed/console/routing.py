"""Turns plain functions into routes.

A form posts to the address of its own page, and its button's `do` names the action. Every action
ends in a redirect, so a reload repeats nothing. One that fails goes back to its page, which shows
the problem and what was typed.
"""

import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus

from python_multipart.exceptions import FormParserError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import URL, ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from corneafed.common.errors import CorneafedError, InputError
from corneafed.common.text import MEGABYTE
from corneafed.console.background import Background
from corneafed.console.folder import ConsoleFolder, Role
from corneafed.console.rendering import render
from corneafed.console.service import Service
from corneafed.console.visit import Go, Page, Upload, Visit

Show = Callable[[Visit], Page | Go | Response]
Action = Callable[[Visit], Go]

_LARGEST_FORM, _MOST_FIELDS = MEGABYTE, 5000
_NOTE, _NOTES_KEPT = "note", 50


@dataclass(frozen=True)
class ConsolePage:
    """One address of the console: what it shows, and what its forms can do."""

    name: str
    roles: tuple[Role | None, ...]  # of the state folders that have it; None for an empty one
    show: Show
    actions: Mapping[str, Action] = field(default_factory=dict)


@dataclass(frozen=True)
class _Note:
    """What an action leaves for the next page. It is never in an address: it may name a patient."""

    message: str = ""
    problem: str = ""
    typed: ImmutableMultiDict[str, str] | None = None


class Dispatcher:
    """Answers the requests for a console's screens. Actions run one at a time."""

    def __init__(self, folder: ConsoleFolder, service: Service, background: Background) -> None:
        self._folder = folder
        self._visit = partial(Visit, folder, service, background)
        self._notes: OrderedDict[str, _Note] = OrderedDict()
        self._acting = threading.Lock()
        self.last_seen = time.monotonic()  # an open page asks every few seconds

    def routes(self, screens: Iterable[ConsolePage]) -> list[Route]:
        return [
            Route(f"/{each.name}", partial(self._answer, each), methods=["GET", "POST"])
            for each in screens
        ]

    async def _answer(self, screen: ConsolePage, request: Request) -> Response:
        self.last_seen = time.monotonic()
        if self._folder.role not in screen.roles:
            return self._go(Go(""))
        if request.method != "POST":
            return await run_in_threadpool(self._show, screen, request)
        try:
            values, uploads = await _read_form(request)
        except InputError as error:
            return self._redirect(f"?{request.url.query}", _Note(problem=str(error)))
        visit = self._visit(values, uploads)
        return await run_in_threadpool(self._act, screen, visit, request.url.query)

    def _show(self, screen: ConsolePage, request: Request) -> Response:
        note = self._notes.get(request.query_params.get(_NOTE, ""), _Note())
        visit, status = self._visit(request.query_params), HTTPStatus.OK
        try:
            page = screen.show(visit)
        except (CorneafedError, OSError) as error:
            page, status = Page("problem.html", cause=str(error)), HTTPStatus.UNPROCESSABLE_ENTITY
        if isinstance(page, Response):
            return page
        if isinstance(page, Go):
            return self._redirect(page.address, _Note(page.message or note.message, note.problem))
        shared = {"role": self._folder.role, "screen": screen.name} | vars(note)
        html = render(page.template, shared | page.values)
        return HTMLResponse(html.encode(errors="replace"), status)

    def _act(self, screen: ConsolePage, visit: Visit, query: str) -> Response:
        if (action := screen.actions.get(visit.text("do"))) is None:
            raise HTTPException(HTTPStatus.METHOD_NOT_ALLOWED)
        try:
            with self._acting:
                return self._go(action(visit))
        except (CorneafedError, OSError) as error:
            return self._redirect(f"?{query}", _Note(problem=str(error), typed=visit.values))

    def _go(self, go: Go) -> Response:
        return self._redirect(go.address, _Note(go.message))

    def _redirect(self, address: str, note: _Note) -> Response:
        url = URL(address)
        if note != _Note():
            self._notes[key := secrets.token_hex(8)] = note
            url = url.include_query_params(**{_NOTE: key})
            if len(self._notes) > _NOTES_KEPT:
                self._notes.popitem(last=False)
        return RedirectResponse(url, HTTPStatus.SEE_OTHER)


async def _read_form(request: Request) -> tuple[ImmutableMultiDict[str, str], dict[str, Upload]]:
    """Return the values of the address and the form, and the form's files."""
    length = request.headers.get("Content-Length", "")
    if not length.isdecimal() or "Transfer-Encoding" in request.headers:
        raise HTTPException(HTTPStatus.FORBIDDEN)  # its size cannot be checked in advance
    if int(length) > _LARGEST_FORM:
        raise InputError("That file is over 1 MB, so it is not the one that is meant here.")
    values, uploads = request.query_params.multi_items(), {}
    try:
        async with request.form(max_fields=_MOST_FIELDS) as form:
            for name, value in form.multi_items():
                if isinstance(value, str):
                    values.append((name, value))
                elif value.filename:  # an empty file input is sent as a file with no name
                    uploads[name] = Upload(value.filename, await value.read())
    except (ClientDisconnect, FormParserError, HTTPException) as error:
        raise InputError("The form did not arrive whole. Please send it again.") from error
    return ImmutableMultiDict(values), uploads
