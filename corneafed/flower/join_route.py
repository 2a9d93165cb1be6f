"""The one route that is open before admission. It takes the join request of an invited site.

The invitation's secret is in a header, so nothing is read of a stranger's body.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from corneafed.common.errors import CorneafedError
from corneafed.federation.enrolment import (
    JoinReceipt,
    JoinRefusal,
    JoinRefusedError,
    JoinRequest,
    Register,
)
from corneafed.flower import credentials

JOIN, TICKET_HEADER, JOIN_REFUSAL_HEADER = "/v1/join", "x-corneafed-ticket", "x-corneafed-join"
LARGEST_REQUEST = 4096  # bytes; a real one has under 1,000
MOST_PER_MINUTE = 10  # for each invitation, and for all strangers together
_READING_SECONDS = 10

ReceiveRequest = Callable[[str, JoinRequest], JoinReceipt]
"""Stores the request that came with an invitation's secret, or raises `JoinRefusedError`."""


class JoinRoute:
    """An ASGI app that answers with a `JoinReceipt`, or with a `JoinRefusal` in a header."""

    def __init__(self, register: Callable[[], Register], receive: ReceiveRequest) -> None:
        self._register = register
        self._receive = receive
        self._recent: dict[str | None, deque[float]] = defaultdict(
            lambda: deque(maxlen=MOST_PER_MINUTE)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            receipt = await self._answer(Request(scope, receive))
            response = Response(receipt.model_dump_json(), media_type="application/json")
        except CorneafedError as error:
            refusal = error.refusal if isinstance(error, JoinRefusedError) else JoinRefusal.BUSY
            headers = {JOIN_REFUSAL_HEADER: refusal.name, "connection": "close"}
            response = Response(None, 429 if refusal is JoinRefusal.BUSY else 403, headers)
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> JoinReceipt:
        secret = request.headers.get(TICKET_HEADER, "")
        issued = self._register().issued_with(secret)
        self._count(issued.invitation.name if issued else None)
        if issued is None:
            raise JoinRefusedError(JoinRefusal.UNKNOWN)
        try:
            async with asyncio.timeout(_READING_SECONDS):
                joining = JoinRequest.model_validate_json(await _limited_body(request))
            credentials.check_public_key(joining.member.node_key.encode())
        except (ValueError, CorneafedError, TimeoutError, ClientDisconnect) as error:
            raise JoinRefusedError(JoinRefusal.UNREADABLE) from error
        return await run_in_threadpool(self._receive, secret, joining)

    def _count(self, name: str | None) -> None:
        """Strangers are counted apart, so that they cannot keep an invited site out."""
        times = self._recent[name]
        if len(times) == MOST_PER_MINUTE and time.monotonic() - times[0] < 60:
            raise JoinRefusedError(JoinRefusal.BUSY)
        times.append(time.monotonic())


async def _limited_body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > LARGEST_REQUEST:
            raise ValueError("it is too large")
    return body
