import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corneafed.common.errors import InputError
from corneafed.inference.exam import File
from corneafed.inference.view.upload import read_exam

FILES = st.lists(st.builds(File, st.text(), st.binary()), min_size=1, max_size=4)


@given(FILES, st.dictionaries(st.text(), st.text() | st.booleans(), max_size=3))
def test_files_and_cells_arrive_as_sent_or_not_at_all(files, cells):
    listed = [{"column": "scan", "name": each.name, "size": len(each.content)} for each in files]
    manifest = json.dumps({"files": listed, "cells": cells}, ensure_ascii=False).encode()
    body = b"".join([manifest, b"\n", *(each.content for each in files)])
    exam = read_exam(body)
    assert (exam.files, exam.cells) == ({"scan": files}, cells)
    with pytest.raises(InputError, match="did not arrive whole"):
        read_exam(body[:-1])
