import asyncio

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.requests import Request

from corneafed.common.errors import InputError
from corneafed.data.form import Switch
from corneafed.inference.exam import File
from corneafed.inference.view.routes import read_exam

# Multipart encoders escape quotes, backslashes and control characters in names.
NAMES = st.text(st.characters(categories=["L", "N"], include_characters=" .,;_"), min_size=1)
FILES = st.lists(st.builds(File, NAMES, st.binary()), min_size=1, max_size=4)
NO_FILE = [("scan", ("NAMELESS", b""))]


def upload(files, cells, *, fields=(), cut=0):
    sent = httpx.Request("POST", "/exam", files=files, data=cells)
    body = sent.read().replace(b"NAMELESS", b"")

    async def receive():
        return {"type": "http.request", "body": body[: len(body) - cut]}

    headers = [(b"content-type", sent.headers["Content-Type"].encode())]
    return asyncio.run(read_exam(Request({"type": "http", "headers": headers}, receive), fields))


@given(FILES, st.dictionaries(NAMES, st.text(), max_size=3), st.integers(3, 100))
def test_files_and_cells_arrive_as_sent_or_not_at_all(files, cells, cut):
    parts = [("scan", (file.name, file.content)) for file in files]
    exam = upload(parts, cells)
    assert (exam.files, exam.cells) == ({"scan": files}, cells)
    with pytest.raises(InputError, match="did not arrive whole"):
        upload(parts, cells, cut=cut)


@pytest.mark.parametrize(("cells", "ticked"), [({}, False), ({"cropped": "on"}, True)])
def test_a_checkbox_is_true_or_false_and_an_empty_file_input_is_no_file(cells, ticked):
    exam = upload(NO_FILE, cells, fields=[Switch("cropped", "")])
    assert (exam.files, exam.cells) == ({}, {"cropped": ticked})
