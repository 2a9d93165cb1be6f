"""The routes of `corneafed view`: the page, its script, and the two that sort and examine files."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from http import HTTPStatus
from pathlib import Path

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from corneafed.common.errors import CorneafedError, InputError
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.form import Field, Switch, with_identity
from corneafed.inference.exam import MAX_EXAM_BYTES, TOO_LARGE, Exam, File
from corneafed.inference.exam_result import examine
from corneafed.inference.view import page
from corneafed.inference.view.sorting import sort_files
from corneafed.studies.registry import task_of
from corneafed.studies.saved_model import Model

_MAX_TEXT_BYTES = 64_000  # room for the form's text fields and multipart headers
_UPLOAD_SECONDS = 60
_DROPPED, _SET_ASIDE = "dropped", "set_aside"  # parts of an upload that are no field of the form
_BROKEN = "The exam did not arrive whole. Please send it again."

# The parser's warnings quote bytes of a malformed upload.
logging.getLogger("python_multipart").setLevel(logging.CRITICAL)


def view_routes(model: Model, folder: Path, site: ExportSettings) -> list[Route]:
    """Return the routes for the model saved in `folder`. `site` describes the device."""
    fields, label = with_identity(task_of(model).form), page.ModelLabel.of(model, folder)
    one_at_a_time = asyncio.Lock()  # exams share the networks, and so their Grad-CAM hooks

    def result(exam: Exam) -> Response:
        return _html(page.result(model, label, exam, examine(model, folder, exam, site)))

    def places(exam: Exam) -> Response:
        return JSONResponse(list(map(asdict, sort_files(exam.files.get(_DROPPED, ()), fields))))

    async def post(request: Request, reply: Callable[[Exam], Response]) -> Response:
        length = request.headers.get("Content-Length", "")
        if not length.isdecimal() or "Transfer-Encoding" in request.headers:
            raise HTTPException(HTTPStatus.FORBIDDEN)  # its size cannot be checked in advance
        if int(length) > MAX_EXAM_BYTES + _MAX_TEXT_BYTES:
            return _html(page.problem(TOO_LARGE, fields), HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        try:
            exam = await read_exam(request, fields)
            async with one_at_a_time:
                if await request.is_disconnected():  # the page hangs up when its inputs change
                    return Response(status_code=HTTPStatus.NO_CONTENT)
                return await run_in_threadpool(reply, exam)
        except CorneafedError as error:
            return _html(page.problem(str(error), fields), HTTPStatus.UNPROCESSABLE_ENTITY)

    return [
        Route("/", lambda request: _html(page.form(model, label, site))),
        Route("/view.js", lambda request: Response(page.script(), media_type="text/javascript")),
        Route("/sort", partial(post, reply=places), methods=["POST"]),
        Route("/exam", partial(post, reply=result), methods=["POST"]),
    ]


async def read_exam(request: Request, fields: Sequence[Field]) -> Exam:
    """Read a `multipart/form-data` body. Raises `InputError` if it is malformed or cut short."""
    _, options = parse_options_header(request.headers.get("Content-Type"))
    try:
        body = await asyncio.wait_for(request.body(), _UPLOAD_SECONDS)
        # The parser accepts a form that lacks its closing boundary, and drops the last value.
        end = b"--%b--" % options.get(b"boundary", b"")
        if not body.endswith((end, end + b"\r\n")):
            raise InputError(_BROKEN)
        async with request.form(max_part_size=_MAX_TEXT_BYTES) as form:
            return await _to_exam(form, fields)
    except (ClientDisconnect, TimeoutError, FormParserError, HTTPException) as error:
        raise InputError(_BROKEN) from error


async def _to_exam(form: FormData, fields: Sequence[Field]) -> Exam:
    # Browsers leave out an unticked checkbox, and send an empty file input as a nameless file.
    switches = {field.column for field in fields if isinstance(field, Switch)}
    cells: dict[str, str | bool] = dict.fromkeys(switches, False)
    files: dict[str, list[File]] = {}
    set_aside = []
    for column, value in form.multi_items():
        if isinstance(value, str) and column == _SET_ASIDE:
            name, _, cause = value.rpartition("\t")
            set_aside.append((name, cause))
        elif isinstance(value, str):
            cells[column] = True if column in switches and value == "on" else value
        elif value.filename or value.size:
            files.setdefault(column, []).append(File(value.filename or "", await value.read()))
    return Exam(files, cells, set_aside)


def _html(text: str, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return HTMLResponse(text.encode(errors="replace"), status)
