"""An eye detector that saw no patient: its head is solved on drawn faces."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from corneafed.common.cache import Cache
from corneafed.common.resources import Resources
from corneafed.common.spec import digest_of
from corneafed.data.exports.images import ImageFile
from corneafed.tasks.staging.detector import Detector, DetectorBackbone
from corneafed.tasks.staging.photos import BoxedPhoto, Photo
from corneafed.tasks.staging.portraits import portrait
from corneafed.tasks.staging.pyramid import OUTPUTS
from corneafed.tasks.staging.solving import CellMoments

_REVISION = 1  # increment when the drawings or the solving change, to invalidate cached heads
_PHOTOS = 128
_PENALTY = 1.0  # more than for a site's photos, or the head leans on what only drawings have


def drawn_detector(scanner: DetectorBackbone, resources: Resources) -> Detector:
    """The detector for this backbone. Solving it takes seconds, once on each machine."""
    method, digest = f"drawn-detector-{_REVISION}-{_PHOTOS}-float32", digest_of(scanner).hex()
    head = resources.cache.get(method, [digest]).get(digest)
    if head is None:
        rng = np.random.default_rng(0)
        with tempfile.TemporaryDirectory() as folder:
            photos = [_photo(Path(folder, f"{number}.jpg"), rng) for number in range(_PHOTOS)]
            # The cells are large and are never needed again.
            moments = CellMoments.of(photos, scanner, replace(resources, cache=Cache(None)))
        head = moments.head(_PENALTY).astype("<f8").tobytes()
        resources.cache.put(method, {digest: head})
    return Detector(scanner=scanner, head=np.frombuffer(head, "<f8").reshape(-1, OUTPUTS))


def _photo(path: Path, rng: np.random.Generator) -> BoxedPhoto:
    """Draws a photo into a JPEG file, so that it is read just as a patient's is."""
    image, boxes = portrait(rng)
    image.save(path, quality=92)
    photo = Photo(ImageFile(path, "a drawn face"))
    return BoxedPhoto(photo, tuple(tuple(box.tolist()) for box in boxes))
