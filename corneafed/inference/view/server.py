"""The page's server. It listens on loopback, answers only its own page, and logs nothing."""

import secrets
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from typing import Any

from corneafed.common.errors import CorneafedError, InputError
from corneafed.data.exports.settings import ExportSettings
from corneafed.inference.exam import MAX_EXAM_BYTES, TOO_LARGE
from corneafed.inference.exam_result import examine
from corneafed.inference.view import page
from corneafed.inference.view.upload import MAX_MANIFEST_BYTES, read_exam
from corneafed.studies.saved_model import Model

_LOOPBACK = "127.0.0.1"
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
    "img-src data: blob:; form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
)


class Viewer(ThreadingHTTPServer):
    """The address holds a secret, so that other pages and the machine's other users are refused."""

    allow_reuse_address = False  # on Windows it would let another program take the port

    def __init__(self, model: Model, folder: Path, site: ExportSettings, *, port: int = 0) -> None:
        self.model, self.folder, self.site = model, folder, site
        self.secret = secrets.token_urlsafe(16)
        self.turn = threading.Lock()  # networks are shared, and so are their hooks
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except OSError as error:
            raise InputError(f"Port {port} cannot be used: {error.strerror}.") from error

    def server_bind(self) -> None:
        """HTTPServer's own would ask DNS for this machine's name."""
        TCPServer.server_bind(self)

    @property
    def host(self) -> str:
        return f"{_LOOPBACK}:{self.server_address[1]}"

    @property
    def url(self) -> str:
        return f"http://{self.host}/{self.secret}/"


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    timeout = 60

    def do_GET(self) -> None:
        match self._route():
            case "":
                self._reply(HTTPStatus.OK, page.form(self.server.model, self.server.site))
            case "view.js":
                self._reply(HTTPStatus.OK, page.script(), "text/javascript")
            case _:
                self._refuse()

    def do_POST(self) -> None:
        viewer, length = self.server, self.headers.get("Content-Length", "")
        if self._route() != "exam" or not length.isdecimal():
            self._refuse()
        elif int(length) > MAX_EXAM_BYTES + MAX_MANIFEST_BYTES:
            self._reply(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, page.problem(TOO_LARGE))
        else:
            try:
                exam = read_exam(self.rfile.read(int(length)))
                with viewer.turn:
                    result = examine(viewer.model, viewer.folder, exam, viewer.site)
                self._reply(HTTPStatus.OK, page.result(viewer.model, exam, result))
            except CorneafedError as error:
                self._reply(HTTPStatus.UNPROCESSABLE_ENTITY, page.problem(str(error)))

    def _route(self) -> str | None:
        """What follows the secret. None for a request that is not from the page itself."""
        secret, slash, rest = self.path[1:].partition("/")
        origin = f"http://{self.server.host}"
        is_ours = (
            self.headers.get("Host") == self.server.host
            and self.headers.get("Origin", origin) == origin
            and secrets.compare_digest(secret.encode(), self.server.secret.encode())
        )
        return rest if is_ours and slash else None

    def _refuse(self) -> None:
        text = "Open the whole address that `corneafed view` printed."
        self._reply(HTTPStatus.FORBIDDEN, text, "text/plain")

    def _reply(self, status: HTTPStatus, text: str, kind: str = "text/html") -> None:
        body = text.encode(errors="replace")
        self.send_response(status)
        for name, value in {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": _POLICY,
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
        }.items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # the page hangs up when its inputs change
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
