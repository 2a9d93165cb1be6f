"""The weights store: a folder of files, each named by the SHA-256 of its content."""

import hashlib
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from corneafed.common.errors import CorneafedError
from corneafed.common.files import write_atomic
from corneafed.common.spec import Spec

Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class BlobRef(Spec):
    """A reference to a file in a store. Messages carry it, and the file is sent separately."""

    sha256: Sha256

    @classmethod
    def store(cls, content: bytes, store: Path) -> Self:
        """Write `content` to the store and return a reference to it."""
        blob = cls(sha256=hashlib.sha256(content).hexdigest())
        write_atomic(blob_file(store, blob.sha256), content)
        return blob

    def read(self, store: Path, what: str) -> bytes:
        """Return the file's content, checked against its hash.

        `what` is the plural subject of any error message, such as "The weights".
        """
        file = blob_file(store, self.sha256)
        if not file.exists():
            raise CorneafedError(f"{what} are missing: there is no {file}.")
        content = file.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise CorneafedError(f"{what} are damaged: delete {file}.")
        return content


def blob_file(store: Path, sha256: str) -> Path:
    return store / f"{sha256}.safetensors"
