"""A web server for pages that show patients' data to the person at this machine.

It listens on loopback only, and logs no requests. Every path starts with a random secret, which
keeps out the machine's other users. The Host and Origin checks keep out other web pages.
"""

import secrets
import socket
import threading
from collections.abc import Sequence
from typing import Self

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from corneafed.common.errors import InputError

_LOOPBACK = "127.0.0.1"
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
    "img-src data: blob:; base-uri 'none'; frame-ancestors 'none'"
)
_RESPONSE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class LocalServer:
    """Serves `routes` below a secret address. The port is bound at once, and held until `shutdown`.

    Parameters
    ----------
    routes : sequence of starlette.routing.BaseRoute
        Their paths are relative to `url`.
    command : str
        The command that prints `url`. The reply to a refused request names it.
    port : int, default=0
        0 takes any free port.
    forms : bool, default=False
        Whether a page may submit a form, to this server only.

    Attributes
    ----------
    url : str
        The address to open, with its secret.

    Raises
    ------
    InputError
        If the port cannot be bound.
    """

    def __init__(
        self, routes: Sequence[BaseRoute], *, command: str, port: int = 0, forms: bool = False
    ) -> None:
        self._socket = _listen(port)
        self.server_address: tuple[str, int] = self._socket.getsockname()
        self.host = f"{_LOOPBACK}:{self.server_address[1]}"
        self.secret = secrets.token_urlsafe(16)
        self.url = f"http://{self.host}/{self.secret}/"
        refusal = PlainTextResponse(f"Open the whole address that `{command}` printed.", 403)
        app = Starlette(
            routes=[Mount(f"/{self.secret}", Router(routes, redirect_slashes=False))],
            middleware=[
                Middleware(TrustedHostMiddleware, allowed_hosts=[_LOOPBACK]),
                Middleware(_OwnPageOnly, host=self.host, secret=self.secret, refusal=refusal),
            ],
            exception_handlers=dict.fromkeys((403, 404, 405), lambda request, error: refusal),
        )
        policy = f"{_POLICY}; form-action '{'self' if forms else 'none'}'"
        self._server = _Uvicorn(
            uvicorn.Config(
                app,
                headers=[("Content-Security-Policy", policy), *_RESPONSE_HEADERS.items()],
                server_header=False,
                proxy_headers=False,
                access_log=False,
                log_config=None,
                log_level="error",  # only the traceback of a bug
                lifespan="off",
                loop="asyncio",
                ws="none",
            )
        )
        self._serving = threading.Lock()

    def serve_forever(self) -> None:
        """Answer requests until `shutdown`, or until Ctrl+C raises `KeyboardInterrupt`."""
        with self._serving:
            if not self._server.should_exit:
                self._server.run([self._socket])

    def shutdown(self) -> None:
        """Stop for good, wait for `serve_forever` to return, and free the port."""
        self._server.should_exit = True
        with self._serving:
            self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()


class _OwnPageOnly:
    """Middleware that refuses a request with the wrong secret, origin or port."""

    def __init__(self, app: ASGIApp, *, host: str, secret: str, refusal: Response) -> None:
        self._app, self._host, self._secret, self._refusal = app, host, secret, refusal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, origin = Headers(scope=scope), f"http://{self._host}"
        secret, slash, _ = scope["path"][1:].partition("/")
        allowed = (
            headers.get("Host") == self._host  # TrustedHostMiddleware ignores the port
            and headers.get("Origin", origin) == origin
            and secrets.compare_digest(secret.encode(), self._secret.encode())
        )
        await (self._app if allowed and slash else self._refusal)(scope, receive, send)


class _Uvicorn(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Otherwise a stalled upload would hold up Ctrl+C. Handlers still finish and clean up.
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await super().shutdown(sockets)


def _listen(port: int) -> socket.socket:
    # On Windows `create_server` leaves out SO_REUSEADDR, which would let others take the port.
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(f"Port {port} cannot be used: {cause}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
