"""Naming a pretrained network, and putting its weights in the store. Does not import torch."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from corneafed.common.blobs import BlobRef, blob_file
from corneafed.common.errors import CorneafedError
from corneafed.common.files import write_atomic
from corneafed.common.spec import Spec

PRETRAINED, RANDOM = "pretrained", "random"
_SHA256 = re.compile("[0-9a-f]{64}")


class Backbone(Spec):
    """An architecture's name and the source of its weights.

    In a recipe, `weights` says where they come from. A site is only ever sent their SHA-256.
    """

    # No colon or slash: timm would read `hf-hub:` and `local-dir:` as places to load from.
    name: str = Field(pattern=r"^[A-Za-z0-9_]+(\.[A-Za-z0-9_\-]+)?$")
    weights: str = Field(PRETRAINED, min_length=1)  # or RANDOM, a SHA-256, or a file

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @property
    def is_pinned(self) -> bool:
        """Whether the weights are named by their SHA-256."""
        return _SHA256.fullmatch(self.weights) is not None

    def beside(self, folder: Path) -> Self:
        """A copy whose weights file, if it names one, is resolved relative to `folder`."""
        if self.is_pinned or self.weights in (PRETRAINED, RANDOM):
            return self
        return self.model_copy(update={"weights": str((folder / self.weights).absolute())})

    def pinned(self, store: Path) -> Self:
        """A copy that names its weights by SHA-256. The coordinator fetches them on first use."""
        if self.is_pinned:
            return self
        if self.weights not in (PRETRAINED, RANDOM):
            from corneafed.features.model_zoo import weights_from_file

            return self.stored(weights_from_file(self.name, Path(self.weights)), store)
        record = store / f"{self.name}.{self.weights}"
        if not (record.exists() and blob_file(store, record.read_text()).exists()):
            from corneafed.features.model_zoo import fetch_weights

            content = fetch_weights(self.name, pretrained=self.weights == PRETRAINED)
            write_atomic(record, self.stored(content, store).weights.encode())
        return self.model_copy(update={"weights": record.read_text()})

    def stored(self, content: bytes, store: Path) -> Self:
        """Put `content` in the store, and return a copy that is pinned to it."""
        return self.model_copy(update={"weights": BlobRef.store(content, store).sha256})

    def read(self, store: Path) -> bytes:
        """The pinned weights as safetensors bytes, checked against their hash."""
        if not self.is_pinned:
            raise CorneafedError(f"The weights of {self.name} are not named by their SHA-256.")
        return BlobRef(sha256=self.weights).read(store, f"The weights of {self.name}")

    def copy_weights(self, store: Path, destination: Path) -> None:
        self.stored(self.read(store), destination)
