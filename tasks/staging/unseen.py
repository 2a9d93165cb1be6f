"""Finds the eyes of the detector's own training patients, each with a head solved without them.

Otherwise they would be cropped better than any new patient, and the scores would be too high.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from corneafed.common.batches import batched
from corneafed.common.spec import digest_of
from corneafed.data.cases import Case
from corneafed.federation.contributions import rows_by_patient
from corneafed.federation.site_context import SiteContext
from corneafed.tasks.staging.detector import Detector, DetectorBackbone, boxes_in
from corneafed.tasks.staging.photos import BOXES, IMAGE, Box, photo_of
from corneafed.tasks.staging.sampled_cells import cached_stages
from corneafed.tasks.staging.solving import CellMoments, heads_without

_REVISION = 1  # increment when the search changes, to invalidate cached eyes
_BATCH = 64  # patients


def unseen_eyes(
    site: SiteContext, scanner: DetectorBackbone, totals: CellMoments
) -> dict[int, list[Box]]:
    """The eyes in each training patient's cases, by position. They are cached for these totals."""
    heads, positions = heads_without(site, scanner, totals), rows_by_patient(site.patients)
    cases = {patient: [site.cases[n] for n in positions[patient]] for patient in heads}
    resources, digests = site.resources, {p: _digest(own) for p, own in cases.items()}
    method = f"unseen-eyes-{_REVISION}-{digest_of(scanner).hex()}-{digest_of(totals).hex()}"
    found = resources.cache.get(method, digests.values())

    def search(patient: int) -> bytes:
        detector = Detector(scanner=scanner, head=heads[patient]())
        photos = [photo_of(case) for case in cases[patient]]
        rows = {
            photo: detector.row(photo, resources, cached_stages(photo, scanner, resources))
            for photo in set(photos)
        }
        return np.array([rows[photo] for photo in photos], "<f4").tobytes()

    if new := [patient for patient in heads if digests[patient] not in found]:
        from corneafed.features.hardware import on_every_core

        with resources.progress("Finding eyes", len(new)) as advance:
            for batch in batched(new, _BATCH):
                fresh = dict(
                    zip((digests[p] for p in batch), on_every_core(search, batch), strict=True)
                )
                resources.cache.put(method, fresh)
                found |= fresh
                advance(len(batch))
    eyes: dict[int, list[Box]] = {}
    for patient, digest in digests.items():
        own = boxes_in(np.frombuffer(found[digest], "<f4"))
        eyes.update(zip(positions[patient].tolist(), own, strict=True))
    return eyes


def _digest(cases: Sequence[Case]) -> str:
    images = (case.images.get(BOXES) or case.images[IMAGE] for case in cases)
    return hashlib.sha256(" ".join(image.digest() for image in images).encode()).hexdigest()
