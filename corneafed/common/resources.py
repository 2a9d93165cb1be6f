"""What one machine has for turning pictures into numbers: weights, a cache, somewhere to report."""

import os
from dataclasses import dataclass
from pathlib import Path

from corneafed.common.cache import Cache
from corneafed.common.progress import Progress, silent


@dataclass(frozen=True)
class Resources:
    weights: Path  # safetensors files, each named by its SHA-256
    cache: Cache
    progress: Progress = silent

    @classmethod
    def default(cls, progress: Progress = silent) -> "Resources":
        folder = Path(os.environ.get("CORNEAFED_CACHE") or Path.home() / ".cache" / "corneafed")
        return cls(folder / "weights", Cache(folder / "features.sqlite"), progress)
