"""Serves files: downloads, and pages that the console did not write, such as a report."""

from pathlib import Path

from starlette.responses import FileResponse, Response

from corneafed.common.errors import InputError

# It runs no script, submits no form and has no origin, so it cannot use the console's secret.
_SANDBOX = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_HEADERS = {"Content-Security-Policy": _SANDBOX, "Referrer-Policy": "no-referrer"}


def document(file: Path | None) -> Response:
    """Return the HTML file, stripped of every power but to be read and printed."""
    if file is None or not file.is_file():
        raise InputError("That page is no longer there. It may have been moved or deleted.")
    return FileResponse(file, media_type="text/html", headers=_HEADERS)


def download(name: str, content: bytes) -> Response:
    """Return a file for the browser to save. `name` must be plain ASCII."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type="application/octet-stream", headers=headers)
