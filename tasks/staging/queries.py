"""The notices and statistics that find each site's eyes during a run, and evaluate the detector."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from corneafed.common.arrays import Floats
from corneafed.evaluation.metrics import wilson
from corneafed.evaluation.results import Estimate, Table
from corneafed.federation.contributions import (
    Contributions,
    Gram,
    Tally,
    by_patient,
)
from corneafed.federation.minimum.removals import OFFERED
from corneafed.federation.minimum.site import reopen, without
from corneafed.federation.query import Notice, Statistic
from corneafed.federation.run_state import StateKey
from corneafed.federation.site_context import SiteContext
from corneafed.learners.gradient.examples import half_of
from corneafed.tasks.staging.detector import Detector
from corneafed.tasks.staging.finder import DetectionStatus, EyeDetection, among, detect
from corneafed.tasks.staging.photos import BOXES, EYE_CROP, WHOLE_PHOTO, overlap
from corneafed.tasks.staging.solving import CellMoments, boxed_photos
from corneafed.tasks.staging.unseen import unseen_eyes

FOUND_AT = 0.5  # IoU


DETECTIONS = StateKey[list[EyeDetection]]("eye detections")  # one for each of the site's cases


class SplitPatients(Notice):
    """Removes the boxes of half of the training patients, who then train only the classifier."""

    kind = "halve"

    def apply(self, site: SiteContext) -> None:
        reopen(site, BOXES)
        cases = zip(site.cases, site.training, strict=True)
        site.replace(
            [
                without(case, BOXES) if training and half_of(case.patient) else case
                for case, training in cases
            ]
        )


class DetectEyes(Notice):
    """Has each site find every case's eye, and add the classifier's inputs where it does."""

    kind = "locate"

    detector: Detector | None
    # The totals that the head was solved from. They are given if the patients in them will be
    # evaluated, so that each one's eyes are found by a head solved without that patient.
    totals: CellMoments | None = None
    halves: bool = False  # whether the detector's patients are kept from the classifier

    def apply(self, site: SiteContext) -> None:
        for name in (EYE_CROP, WHOLE_PHOTO):
            reopen(site, name)
        detections = self._detect(site)
        site.state[DETECTIONS] = detections
        train_patients = site.patients[list(boxed_photos(site, site.folding.training))]
        withheld = np.isin(site.patients, train_patients) & self.halves
        cases = zip(site.cases, detections, withheld, strict=True)
        site.replace(
            [
                case if is_withheld else detection.given_to(case)
                for case, detection, is_withheld in cases
            ]
        )
        if self.detector is None:  # only then can a last fit start over, from the offered cases
            offered = site.state[OFFERED]
            found = zip(detect(offered.cases, None, site.resources), offered.cases, strict=True)
            given = tuple(detection.given_to(case) for detection, case in found)
            site.state[OFFERED] = replace(offered, cases=given)

    def _detect(self, site: SiteContext) -> list[EyeDetection]:
        detections: dict[int, EyeDetection] = {}
        if self.detector is not None and self.totals is not None:
            detections = {
                position: among(site.cases[position], eyes, site.resources)
                for position, eyes in unseen_eyes(site, self.detector.scanner, self.totals).items()
            }
        others = [position for position in range(len(site.cases)) if position not in detections]
        cases = [site.cases[position] for position in others]
        detections |= zip(others, detect(cases, self.detector, site.resources), strict=True)
        return [detections[position] for position in range(len(site.cases))]


class CountOutcomes(Statistic[dict[DetectionStatus, int]]):
    """Counts the cases with each `DetectionStatus`."""

    kind = "count_outcomes"
    counts_only = True

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        outcomes = [
            list(DetectionStatus).index(detection.outcome) for detection in site.state[DETECTIONS]
        ]
        return [Tally(site.patients, (np.array(outcomes, dtype=int),), (len(DetectionStatus),))]

    def read(self, totals: Sequence[Floats]) -> dict[DetectionStatus, int]:
        counts = zip(DetectionStatus, np.rint(totals[0]).astype(int).tolist(), strict=True)
        return {outcome: count for outcome, count in counts if count > 0}


class EvaluateDetector(Statistic[Table]):
    """The detector's recall and mean IoU against the sites' boxes.

    A patient contributes the products of their box count, hits and summed IoU, which give both the
    means and their intervals.
    """

    kind = "judge_detector"

    def inputs(self) -> Collection[str]:
        return (BOXES,)

    def contribute(self, site: SiteContext) -> Sequence[Contributions]:
        patients, rows = [], []
        for index, boxed_photo in boxed_photos(site, site.folding.scored).items():
            for box in boxed_photo.boxes:
                eyes = site.state[DETECTIONS][index].eyes
                best = max((overlap(box, eye) for eye in eyes), default=0.0)
                patients.append(site.patients[index])
                rows.append([1, best >= FOUND_AT, best])
        distinct, sums = by_patient(np.array(patients, dtype=int), np.reshape(rows, (-1, 3)))
        return [Gram(distinct, np.column_stack([np.ones(len(sums)), sums]))]

    def read(self, totals: Sequence[Floats]) -> Table:
        products = Gram.square(totals[0])
        patients, eyes = products[0, :2]

        def mean(column: int) -> Estimate | None:
            if eyes < 1:
                return None
            value = float(np.clip(products[0, column] / eyes, 0, 1))
            residual = np.eye(4)[column] - value * np.eye(4)[1]
            low, high = wilson(value, residual @ products @ residual / eyes**2, patients)
            return Estimate(value=value, low=low, high=high)

        return Table(
            title="Eye detector",
            caption="Against the sites' own boxes, by a detector that never saw the patient. "
            "A missed eye has an IoU of 0.",
            header=("Patients", "Eyes", f"Recall at IoU {FOUND_AT}", "Mean IoU"),
            rows=((round(patients), round(eyes), mean(2), mean(3)),),
        )
