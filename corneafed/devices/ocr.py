"""Recognises single lines of print, offline, with the PP-OCR model in RapidOCR's wheel.

RapidOCR's own pipeline first searches an image for text, which takes seconds. The readers know
where to look, and which characters to expect, so they call its recogniser alone.
"""

import os
import threading
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from corneafed.common.arrays import Pixels

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

DIGITS = "0123456789.+-"
_MODEL = "rapidocr/models/PP-OCRv6_rec_small.onnx"
_HEIGHT = 48  # the only one that the model takes
_loading = threading.Lock()


def read_lines(lines: Sequence[Pixels], alphabet: str, *, width: int) -> list[str]:
    """The text in each image of one line, RGB or grey, using only the characters of `alphabet`.

    Each image is stretched to `width`. Time is proportional to that, and a character needs 12.
    """
    if not lines:
        return []
    with _loading:
        session, positions = _recogniser()
    images = (Image.fromarray(line).convert("RGB").resize((width, _HEIGHT)) for line in lines)
    batch = np.stack(list(map(np.asarray, images))).transpose(0, 3, 1, 2).astype(np.float32)
    (probabilities,) = session.run(None, {"x": batch / 127.5 - 1})  # (lines, steps, characters)
    best = probabilities[..., [0, *(positions[each] for each in alphabet)]].argmax(axis=2)
    # CTC decoding: merge repeats, then drop the blank, which is character 0.
    kept = (np.diff(best, prepend=0) != 0) & (best > 0)
    return ["".join(alphabet[n - 1] for n in row[on]) for row, on in zip(best, kept, strict=True)]


@cache
def _recogniser() -> tuple["InferenceSession", dict[str, int]]:
    # ONNX Runtime reports to its makers unless this is set before it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Windows' event tracing ignores the variable
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # each core reads images of its own, which is faster
    model = str(metadata.distribution("rapidocr").locate_file(_MODEL))
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    characters = [*session.get_modelmeta().custom_metadata_map["character"].splitlines(), " "]
    return session, {character: n for n, character in enumerate(characters, start=1)}
