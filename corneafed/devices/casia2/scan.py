"""A Casia2 scan as a model input."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from corneafed.common.arrays import Floats, Pixels
from corneafed.common.spec import Spec, digest_of
from corneafed.data.exports.summaries import Summary, file_stamp, summary_of
from corneafed.devices.casia2.tracing import Surfaces, trace
from corneafed.devices.casia2.volume import FRAMES, Layout, read_crop, to_pixels

SCAN = "scan"
# Three meridians about 60° apart make the red, green and blue that a pretrained network expects.
GROUPS = {f"meridians_{first + 1}": (first, first + 5, first + 11) for first in range(5)}
_METHOD = "tracing 1"  # increment when the tracing changes, to invalidate cached surfaces


class Tracing(Spec):
    """All that is needed of a scan's file, unless a network looks at its pixels."""

    sha256: str  # of the crop, since the rest of the file is never read
    fitted: tuple[Floats, Floats, tuple[float, float]] | None  # the fields of `Surfaces`

    @classmethod
    def of(cls, path: Path, layout: Layout) -> Self:
        crop = read_crop(path, layout)
        surfaces = trace(crop, layout)
        return cls(
            sha256=hashlib.sha256(crop.data).hexdigest(),
            fitted=(surfaces.front, surfaces.back, surfaces.vertex) if surfaces else None,
        )


@dataclass(frozen=True)
class Scan:
    """A scan, or some of its frames.

    The file is read once for its hash and its surfaces, and again only when pixels are needed.
    """

    path: Path
    layout: Layout
    sha256: str
    surfaces: Surfaces | None  # None if they cannot be traced
    frames: tuple[int, ...] = tuple(range(FRAMES))
    summary: Summary[Tracing] | None = field(default=None, compare=False)

    @classmethod
    def open(cls, path: Path, layout: Layout) -> Self:
        method = f"{_METHOD} {digest_of(layout).hex()}"
        summary = summary_of(Tracing, method, file_stamp(path), lambda: Tracing.of(path, layout))
        surfaces = Surfaces(*fitted) if (fitted := summary.value.fitted) else None
        return cls(path, layout, summary.value.sha256, surfaces, summary=summary)

    def inputs(self) -> dict[str, Self]:
        """The whole scan and each three-frame group of `GROUPS`, by input name."""
        return {SCAN: self} | {name: replace(self, frames=each) for name, each in GROUPS.items()}

    def digest(self) -> str:
        shape = self.layout.width, self.layout.height
        return hashlib.sha256(f"{self.sha256} {shape} {self.frames}".encode()).hexdigest()

    def pixels(self, size: int, crop: float | None = None) -> Pixels:
        """The frames as `(size, size, frames)`. `crop` is ignored, because `Layout` fixes it."""
        return to_pixels(read_crop(self.path, self.layout, self.frames), size)
