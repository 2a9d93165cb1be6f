"""The staging task: its target, its inputs and its reader."""

from collections.abc import Sequence
from typing import cast

from corneafed.common.arrays import Pixels
from corneafed.data.cases import Case, Target
from corneafed.data.exports.export import Export
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.form import EYE, Files, Switch
from corneafed.tasks.base import Task, TaskRules
from corneafed.tasks.staging.architectures import DetectorNetwork, PhotoClassifier
from corneafed.tasks.staging.detector import Detector
from corneafed.tasks.staging.dp_two_stage import CropEyes, DPTwoStage
from corneafed.tasks.staging.finder import EyeFinder
from corneafed.tasks.staging.photos import BOXES, EYE_CROP, IMAGE, WHOLE_PHOTO
from corneafed.tasks.staging.preview import preview
from corneafed.tasks.staging.queries import (
    CountOutcomes,
    DetectEyes,
    EvaluateDetector,
    SplitPatients,
)
from corneafed.tasks.staging.reader import PhotoSettings, read_photos
from corneafed.tasks.staging.solving import SumCells
from corneafed.tasks.staging.two_stage import TwoStage


class Staging(Task):
    """Classifies the stage of keratoconus from a photograph of the face or the eye."""

    name = "staging"
    title = "Keratoconus stage from a photograph"
    caution = "A normal photograph does not rule out keratoconus; that takes tomography."
    inputs = (EYE_CROP, WHOLE_PHOTO)
    form = (
        Files(IMAGE, "Photograph of the face or the eye"),
        EYE,
        Switch("cropped", "It is cropped to one eye"),
        Switch("mirrored", "It is mirrored, as from a front camera"),
    )
    two_eyed = True
    settings = PhotoSettings
    kinds = (
        *(TwoStage, SplitPatients, SumCells, DetectEyes, CountOutcomes, EvaluateDetector),
        *(Detector, EyeFinder, DetectorNetwork, PhotoClassifier, DPTwoStage, CropEyes),
    )
    # The published method never defines its stages. A job can define other classes.
    targets = (
        Target(
            name="stage",
            classes={
                "normal": "No keratoconus on tomography",
                "mild": "Keratoconus of Amsler-Krumeich stage 1 or 2",
                "advanced": "Keratoconus of Amsler-Krumeich stage 3 or 4",
            },
            contrasts=(("normal", "mild"),),
        ),
    )

    def recorded(self) -> Sequence[str]:
        return (IMAGE, BOXES)

    def read(
        self,
        settings: ExportSettings,
        *,
        targets: Sequence[Target],
        rules: TaskRules,
        training: bool,
    ) -> Export:
        return read_photos(cast(PhotoSettings, settings), targets, training=training)

    def preview(self, case: Case, size: int) -> dict[str, Pixels]:
        return preview(case, size)


TASK = Staging()
