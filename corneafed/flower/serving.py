"""Serves one of Flower's HTTP apps, hiding the requests that a socket is not meant for."""

import secrets
import socket
import ssl
import threading
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from corneafed.flower.endpoint import LOOPBACK, SECRET_HEADER, Endpoint


def serve(
    app: ASGIApp,
    listener: socket.socket,
    intercept: Callable[[Request], ASGIApp | None],
    tls: ssl.SSLContext | None = None,
) -> None:
    """Serve `app` on `listener`, until the process is told to end.

    `intercept` sees each request's headers first. If it returns an app, that one answers instead.
    """

    async def intercepted(scope: Scope, receive: Receive, send: Send) -> None:
        respond = intercept(Request(scope)) or app
        await respond(scope, receive, send)

    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        intercepted,
        lifespan="off",
        ws="none",
        log_level="warning",
        timeout_keep_alive=75,  # outlasts the client's 5 s, so a reused connection is still open
        timeout_graceful_shutdown=2,
        server_header=False,
        proxy_headers=False,
        access_log=False,
    )
    config.load()
    config.ssl = tls  # our own, so that it can take a renewed certificate
    uvicorn.Server(config).run(sockets=[listener])


def serve_locally(
    app: ASGIApp,
    endpoint_file: Path,
    intercept: Callable[[Request], ASGIApp | None] = lambda request: None,
) -> None:
    """Serve `app` on loopback in a thread, to callers who have the secret in `endpoint_file`."""
    listener = socket.create_server((LOOPBACK, 0))
    endpoint = Endpoint(listener.getsockname()[1], secrets.token_hex())

    def with_secret(request: Request) -> ASGIApp | None:
        offered = request.headers.get(SECRET_HEADER, "")
        authorised = secrets.compare_digest(offered.encode(), endpoint.secret.encode())
        return intercept(request) if authorised else Response(status_code=404)

    threading.Thread(target=serve, args=(app, listener, with_secret), daemon=True).start()
    endpoint.write(endpoint_file)
