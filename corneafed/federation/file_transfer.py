"""Messages that send files to a site: backbone weights before a run, and results after it."""

import re
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from corneafed.common.blobs import Sha256
from corneafed.common.spec import Spec
from corneafed.federation.messages import Message

CHUNK_BYTES = 16_000_000
_LARGEST_FILE, _MOST_FILES = 2**31, 200


def _not_a_device(name: str) -> str:
    if re.search(r"(^|/)(con|prn|aux|nul|com\d|lpt\d)[./]", name.lower()):
        raise ValueError("Windows reserves that name")
    return name


# Such a name cannot escape its folder, and has no suffix that a double click would execute.
RelativeName = Annotated[
    str,
    Field(
        pattern=r"^([A-Za-z0-9_\-]{1,64}/){0,3}[A-Za-z0-9_\-]{1,64}\.(html|json|md|safetensors)$"
    ),
    AfterValidator(_not_a_device),
]


class FileRef(Spec):
    """Identifies a file's content by its hash and its size in bytes."""

    sha256: Sha256
    size: int = Field(ge=0, le=_LARGEST_FILE)


class FileManifest(Message):
    """Lists the files of a run. A site installs those it has, and replies with those it lacks."""

    kind = "parcel"  # part of the wire format

    run: str
    weights: tuple[FileRef, ...] = Field((), max_length=_MOST_FILES)
    results: dict[RelativeName, FileRef] = Field({}, max_length=_MOST_FILES)


class FileChunk(Message):
    """Part of a file that the site lacked when it answered the last manifest."""

    kind = "piece"  # part of the wire format

    sha256: Sha256
    offset: int = Field(ge=0)
    content: NDArray[np.uint8]  # (bytes,)
