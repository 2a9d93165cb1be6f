"""What a machine needs to encode images: weights, a feature cache and a progress display."""

import os
from dataclasses import dataclass
from pathlib import Path

from corneafed.common.cache import Cache
from corneafed.common.progress import Progress, silent


@dataclass(frozen=True)
class Resources:
    """One machine's weights store, feature cache and progress display."""

    weights: Path  # a folder of safetensors files, each named by its SHA-256
    cache: Cache
    progress: Progress = silent

    @classmethod
    def default(cls, progress: Progress = silent) -> "Resources":
        """Use the folder that `CORNEAFED_CACHE` names, or else `~/.cache/corneafed`."""
        folder = Path(os.environ.get("CORNEAFED_CACHE") or Path.home() / ".cache" / "corneafed")
        return cls(folder / "weights", Cache(folder / "features.sqlite"), progress)
