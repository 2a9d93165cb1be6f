"""Opens every picture once, and keeps what it takes to know it again."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from corneafed.common.arrays import Pixels
from corneafed.common.batches import batched
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, ImageInput
from corneafed.devices.casia2.scan import Scan
from corneafed.devices.pentacam.matrices import MatrixMap
from corneafed.devices.pentacam.screen import ScreenMap

_METHOD = "thumbnails 1"  # increment when they change, to invalidate cached ones
_DECODED_SIZE, _THUMBNAIL_SIZE = 192, 24  # pixels per side
_BATCH = 128  # cases
# Their readers have opened these already, and no image editor saves them again.
_RAW_DATA = (Scan, MatrixMap)


@dataclass
class Fingerprints:
    """One case's pictures, each by its input."""

    digests: dict[str, str] = field(default_factory=dict)
    thumbnails: dict[str, Pixels] = field(default_factory=dict)  # (576,), grey
    unreadable: dict[str, str] = field(default_factory=dict)  # the error


def fingerprints(
    cases: Sequence[Case], names: Collection[str], resources: Resources
) -> list[Fingerprints]:
    """For each case, those of its images `names`. Thumbnails are cached by content."""
    found: list[Fingerprints] = []
    with resources.progress("Opening every image", len(cases)) as advance:
        for batch in batched(cases, _BATCH):
            own = [_digests(case, names) for case in batch]
            cached = resources.cache.get(_METHOD, {d for e in own for d in e.digests.values()})
            fresh: dict[str, bytes] = {}
            for case, prints in zip(batch, own, strict=True):
                for name, digest in list(prints.digests.items()):
                    if isinstance(image := _as_exported(case.images[name]), _RAW_DATA):
                        continue
                    try:
                        if digest not in cached:
                            cached[digest] = fresh[digest] = _thumbnail(image)
                        prints.thumbnails[name] = np.frombuffer(cached[digest], np.uint8)
                    except InputError as error:
                        prints.unreadable[name] = str(error)
                        del prints.digests[name]
            resources.cache.put(_METHOD, fresh)
            found += own
            advance(len(batch))
    return found


def _digests(case: Case, names: Collection[str]) -> Fingerprints:
    prints = Fingerprints()
    for name in (name for name in names if name in case.images and name not in case.derived):
        try:
            prints.digests[name] = _as_exported(case.images[name]).digest()
        except InputError as error:
            prints.unreadable[name] = str(error)
    return prints


def _as_exported(image: ImageInput) -> ImageInput:
    """Cropping or redrawing a map loses the numerals that tell two healthy eyes apart."""
    image = getattr(image, "source", image)
    return replace(image, scale=()) if isinstance(image, ScreenMap) else image


def _thumbnail(image: ImageInput) -> bytes:
    """Brightness alone, since JPEG keeps it far better than colour."""
    grey = Image.fromarray(image.pixels(_DECODED_SIZE)).convert("L")
    return grey.reduce(_DECODED_SIZE // _THUMBNAIL_SIZE).tobytes()
