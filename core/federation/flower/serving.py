"""Serves one of Flower's HTTP apps, hiding the requests that a socket is not meant for."""

import secrets
import socket
import threading
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from core.federation.flower.endpoint import LOOPBACK, SECRET_HEADER, Endpoint


def serve(
    app: ASGIApp,
    listener: socket.socket,
    allows: Callable[[Request], bool],
    certificate: Path | None = None,
    key: Path | None = None,
) -> None:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        respond = app if allows(Request(scope)) else Response(status_code=404)
        await respond(scope, receive, send)

    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        guarded,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        lifespan="off",
        ws="none",
        log_level="warning",
        timeout_keep_alive=75,  # outlasts the client's 5 s, so a reused connection is still open
    )
    uvicorn.Server(config).run(sockets=[listener])


def serve_locally(app: ASGIApp, endpoint_file: Path) -> None:
    """Serve in the background, to those who can read `endpoint_file`."""
    listener = socket.create_server((LOOPBACK, 0))
    endpoint = Endpoint(listener.getsockname()[1], secrets.token_hex())

    def knows_secret(request: Request) -> bool:
        offered = request.headers.get(SECRET_HEADER, "")
        return secrets.compare_digest(offered.encode(), endpoint.secret.encode())

    threading.Thread(target=serve, args=(app, listener, knows_secret), daemon=True).start()
    endpoint.write(endpoint_file)
