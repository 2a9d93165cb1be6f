"""Makes each request to one of Flower's HTTP apps cheap. A message takes about 30 of them.

Every check and handler of Flower's still runs, in the same order. Only the tasks, streams and
threads that lie between them are left out.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from fastapi import FastAPI
from fastapi.dependencies import utils as dependencies
from flwr.supercore.protobuf import routing
from starlette.middleware import Middleware
from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corneafed.flower.patches import apply_patch

T = TypeVar("T")


def make_lean(app: FastAPI) -> None:
    """Run the app's middleware and handlers as plain calls, on its event loop."""
    apply_patch("app.user_middleware", app, [Middleware(_Chained, app.user_middleware)])
    apply_patch("dependencies.run_in_threadpool", dependencies, run_at_once)
    apply_patch("routing.run_in_threadpool", routing, run_at_once)


async def run_at_once(function: Callable[..., T], /, *arguments: Any, **options: Any) -> T:
    """Stand in for `run_in_threadpool`, where the function is quicker than a change of thread."""
    return function(*arguments, **options)


class _Chained:
    """Calls the `dispatch` of each `BaseHTTPMiddleware` in turn, and then the app."""

    def __init__(self, app: ASGIApp, layers: Sequence[Middleware]) -> None:
        self._app = app
        self._respond: RequestResponseEndpoint = self._route
        for cls, arguments, options in reversed(layers):
            layer: Any = cls(app, *arguments, **options)
            self._respond = partial(layer.dispatch_func, call_next=self._respond)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(Request(scope, receive))
        await response(scope, receive, send)

    async def _route(self, request: Request) -> Response:
        """Collect a route's response. It is short: Flower's middleware adds the protobuf."""
        sent: list[Message] = []

        async def collect(message: Message) -> None:
            sent.append(message)

        await self._app(request.scope, request.receive, collect)
        start, *parts = sent
        headers = {name.decode(): value.decode() for name, value in start["headers"]}
        return Response(b"".join(part["body"] for part in parts), start["status"], headers)
