"""Picks the eye that a case names from those detected in its photo, or none if that is unclear."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, ImageInput
from corneafed.evaluation.interfaces import Cell, Preprocessor
from corneafed.tasks.staging.boxes import COLUMNS
from corneafed.tasks.staging.close_up import is_close_up
from corneafed.tasks.staging.detector import Detector
from corneafed.tasks.staging.photos import EYE_CROP, IMAGE, WHOLE_PHOTO, Box, EyeCrop, photo_of

_FELLOW = 2.1  # eye widths from one eye's centre to the other's


class DetectionStatus(StrEnum):
    """The outcome of looking for a case's eye. The values are shown to users."""

    FOUND = "eye found"
    CROPPED = "already cropped"
    NO_EYE = "no eye found"
    ONE_OF_TWO = "one eye found, which may be the other one"
    UNNAMED = "two eyes found, and the eye column does not say which"
    NO_DETECTOR = "no detector"
    CLOSE_UP = "a close-up of one eye, used whole"


USED_WHOLE = (DetectionStatus.CROPPED, DetectionStatus.CLOSE_UP)


@dataclass(frozen=True)
class EyeDetection:
    """The eyes found in a case's photo, and which of them is the case's."""

    outcome: DetectionStatus
    eyes: Sequence[Box] = ()  # all that were found
    box: Box | None = None  # the eye that the case names

    def given_to(self, case: Case) -> Case:
        """The case with the classifier's inputs added, or unchanged if its eye was not found."""
        photo = photo_of(case)
        if self.box is not None:
            inputs: dict[str, ImageInput] = {EYE_CROP: EyeCrop(photo, self.box), WHOLE_PHOTO: photo}
            return replace(case, images={**case.images, **inputs})
        if self.outcome in USED_WHOLE:
            return replace(case, images={**case.images, EYE_CROP: photo})
        return case


def choose(case: Case, eyes: Sequence[Box]) -> EyeDetection:
    """Picks the case's eye from `eyes`, which run from left to right. OD is on the left."""
    if not eyes:
        return EyeDetection(DetectionStatus.NO_EYE)
    if len(eyes) == 2 and case.eye is None:
        return EyeDetection(DetectionStatus.UNNAMED, eyes)
    if len(eyes) == 1 and case.eye is not None:
        # If the frame has room for the named eye beside this one, this may be the fellow eye,
        # with the named one closed or missed.
        x0, _, x1, _ = eyes[0]
        middle = (x0 + x1) / 2
        room = middle if case.eye == "OD" else photo_of(case).size[0] - middle
        if room > _FELLOW * (x1 - x0):
            return EyeDetection(DetectionStatus.ONE_OF_TWO, eyes)
    return EyeDetection(DetectionStatus.FOUND, eyes, eyes[0 if case.eye == "OD" else -1])


def detect(
    cases: Sequence[Case], detector: Detector | None, resources: Resources
) -> list[EyeDetection]:
    """One detection per case."""
    whole = [case for case in cases if not photo_of(case).cropped]
    eyes = iter(detector.eyes(whole, resources) if detector and whole else ())
    return [
        EyeDetection(DetectionStatus.CROPPED)
        if photo_of(case).cropped
        else among(case, next(eyes, None), resources)
        for case in cases
    ]


def among(case: Case, eyes: Sequence[Box] | None, resources: Resources) -> EyeDetection:
    """The case's detection, from the `eyes` that were found. They are None without a detector."""
    found = EyeDetection(DetectionStatus.NO_DETECTOR) if eyes is None else choose(case, eyes)
    # A detector that learnt from faces does not know an eye that fills the frame.
    missed = found.box is None and len(found.eyes) < 2
    if missed and is_close_up(photo_of(case), resources, declared=False):
        return EyeDetection(DetectionStatus.CLOSE_UP)
    return found


class EyeFinder(Preprocessor):
    """A saved model's preprocessing: finds each case's eye, and crops it."""

    kind = "eye_finder"

    detector: Detector | None  # None where every site's photos were cropped
    # Whether a photo that is said to be cropped, but is no close-up, goes to the detector instead.
    checks_crops: bool = False

    def prepare(self, cases: Sequence[Case], resources: Resources) -> Sequence[Case]:
        found = zip(cases, self._detect(cases, resources), strict=True)
        return [detection.given_to(case) if detection else case for case, detection in found]

    def columns(self, cases: Sequence[Case], resources: Resources) -> Sequence[dict[str, Cell]]:
        rows: list[dict[str, Cell]] = []
        for case, detection in zip(cases, self._detect(cases, resources), strict=True):
            corners = (
                [*map(round, photo_of(case).as_stored(detection.box))]
                if detection and detection.box
                else [""] * 4
            )
            remark = str(detection.outcome) if detection else ""
            rows.append({**dict(zip(COLUMNS, corners, strict=True)), "remark": remark})
        return rows

    def _detect(self, cases: Sequence[Case], resources: Resources) -> list[EyeDetection | None]:
        """None for a case whose photo was rejected."""
        detections = detect([case for case in cases if case.has(IMAGE)], self.detector, resources)
        if any(detection.outcome is DetectionStatus.NO_DETECTOR for detection in detections):
            raise InputError(
                "This model was trained on cropped photos, so it cannot find eyes. If these "
                "photos are cropped too, give a site file that says `cropped: true` for them, or "
                "tick the box in `view`."
            )
        found = iter(detections)
        return [self._checked(c, next(found), resources) if c.has(IMAGE) else None for c in cases]

    def _checked(self, case: Case, detection: EyeDetection, resources: Resources) -> EyeDetection:
        doubted = self.checks_crops and detection.outcome is DetectionStatus.CROPPED
        if self.detector is None or not doubted or is_close_up(photo_of(case), resources):
            return detection
        return choose(case, self.detector.eyes([case], resources)[0])
