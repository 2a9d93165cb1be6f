"""Opens every picture once, and keeps what it takes to know it again."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from corneafed.common.arrays import Pixels
from corneafed.common.batches import batched
from corneafed.common.errors import InputError
from corneafed.common.processes import map_on_every_core
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, ImageInput
from corneafed.devices.casia2.scan import Scan
from corneafed.devices.pentacam.matrices import MatrixMap
from corneafed.devices.pentacam.reader import SCREEN
from corneafed.devices.pentacam.screen import ScreenMap

_METHOD = "thumbnails 2"  # increment when they change, to invalidate cached ones
_SIZE, _SCREEN_SIZE = 24, 48  # pixels per side of a thumbnail; a screen holds two maps across
# A JPEG that is decoded small is padded to whole blocks, which shifts it against its PNG.
_OVERSAMPLING = 16
_BATCH = 128  # cases
# Their readers have opened these already, and no image editor saves them again.
_RAW_DATA = (Scan, MatrixMap)


@dataclass
class Fingerprints:
    """One case's pictures, each by its input."""

    digests: dict[str, str] = field(default_factory=dict)
    thumbnails: dict[str, Pixels] = field(default_factory=dict)  # grey, flattened
    unreadable: dict[str, str] = field(default_factory=dict)  # the error


def fingerprints(
    cases: Sequence[Case], names: Collection[str], resources: Resources
) -> list[Fingerprints]:
    """For each case, those of its images `names`. Thumbnails are cached by content."""
    found: list[Fingerprints] = []
    with resources.progress("Opening every image", len(cases)) as advance:
        for batch in batched(cases, _BATCH):
            exported = [_exported(case, names) for case in batch]
            own = list(map(_digests, exported))
            pictures = {
                f"{name} {digest}": (images[name], name)
                for images, prints in zip(exported, own, strict=True)
                for name, digest in prints.digests.items()
                if not isinstance(images[name], _RAW_DATA)
            }
            cached = resources.cache.get(_METHOD, pictures)
            new = [key for key in pictures if key not in cached]
            made = map_on_every_core(_thumbnail_if_readable, [pictures[key] for key in new])
            fresh = {key: thumbnail for key, thumbnail in zip(new, made, strict=True) if thumbnail}
            resources.cache.put(_METHOD, fresh)
            cached |= fresh
            for images, prints in zip(exported, own, strict=True):
                _add_thumbnails(prints, images, cached)
            found += own
            advance(len(batch))
    return found


def _exported(case: Case, names: Collection[str]) -> dict[str, ImageInput]:
    """Images as they were exported: redrawing a map loses what tells two healthy eyes apart."""
    images: dict[str, ImageInput] = {}
    for name in (name for name in names if name in case.images and name not in case.derived):
        image = getattr(case.images[name], "source", case.images[name])  # a task may wrap it
        if isinstance(image, ScreenMap):
            # In a screen that was saved again, the maps may be cut out a pixel to one side.
            images[SCREEN] = image.screen.file
            image = replace(image, scale=())
        images[name] = image
    return images


def _digests(images: Mapping[str, ImageInput]) -> Fingerprints:
    prints = Fingerprints()
    for name, image in images.items():
        try:
            prints.digests[name] = image.digest()
        except InputError as error:
            prints.unreadable[name] = str(error)
    return prints


def _add_thumbnails(
    prints: Fingerprints, images: Mapping[str, ImageInput], cached: Mapping[str, bytes]
) -> None:
    """A picture that has none is opened again, so that the error names this copy of the file."""
    for name, digest in list(prints.digests.items()):
        if isinstance(image := images[name], _RAW_DATA):
            continue
        try:
            thumbnail = cached.get(f"{name} {digest}") or _thumbnail(image, name)
            prints.thumbnails[name] = np.frombuffer(thumbnail, np.uint8)
        except InputError as error:
            prints.unreadable[name] = str(error)
            del prints.digests[name]


def _thumbnail_if_readable(picture: tuple[ImageInput, str]) -> bytes | None:
    try:
        return _thumbnail(*picture)
    except InputError:
        return None


def _thumbnail(image: ImageInput, name: str) -> bytes:
    """Brightness alone, since JPEG keeps it far better than colour."""
    pixels = image.pixels(_OVERSAMPLING * (_SCREEN_SIZE if name == SCREEN else _SIZE))
    return Image.fromarray(pixels).convert("L").reduce(_OVERSAMPLING).tobytes()
