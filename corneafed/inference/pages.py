"""The template environment of the local pages, which may show patients' images."""

import base64
import io
from functools import cache

from jinja2 import Environment
from PIL import Image

from corneafed.common.arrays import Pixels
from corneafed.report.page import new_environment


@cache
def templates(package: str) -> Environment:
    """Return the Jinja environment for `package`, with a `data_url` filter that inlines images."""
    environment = new_environment(package)
    environment.filters["data_url"] = _data_url
    return environment


def _data_url(pixels: Pixels) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
