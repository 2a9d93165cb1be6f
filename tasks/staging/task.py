"""The staging task: its target, its inputs and its reader."""

from collections.abc import Collection, Sequence
from types import MappingProxyType
from typing import cast

from corneafed.common.arrays import Pixels
from corneafed.common.resources import Resources
from corneafed.data.cases import Case, Target
from corneafed.data.exports.export import Export
from corneafed.data.exports.inputs import Picture, form_of, input_names
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.form import EYE, Switch
from corneafed.data.pictures import picture_fault
from corneafed.evaluation.appearance import SumAppearance
from corneafed.tasks.base import Task, TaskRules
from corneafed.tasks.staging.architectures import DetectorNetwork, PhotoClassifier
from corneafed.tasks.staging.close_up import is_close_up, not_a_person
from corneafed.tasks.staging.detector import Detector
from corneafed.tasks.staging.dp_two_stage import CropEyes, DPTwoStage
from corneafed.tasks.staging.finder import EyeFinder
from corneafed.tasks.staging.photos import BOXES, EYE_CROP, IMAGE, WHOLE_PHOTO, Photo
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

_COLUMNS = {IMAGE: Picture("Photograph of the face or the eye")}


class Staging(Task):
    """Classifies the stage of keratoconus from a photograph of the face or the eye."""

    name = "staging"
    title = "Keratoconus stage from a photograph"
    caution = "A normal photograph does not rule out keratoconus; that takes tomography."
    columns = _COLUMNS
    inputs = (EYE_CROP, WHOLE_PHOTO)
    form = (
        *form_of(_COLUMNS),
        EYE,
        Switch("cropped", "It is cropped to one eye"),
        Switch("mirrored", "It is mirrored, as from a front camera"),
    )
    sources = MappingProxyType({EYE_CROP: IMAGE, WHOLE_PHOTO: IMAGE})
    pictures = (EYE_CROP,)
    two_eyed = True
    settings = PhotoSettings
    kinds = (
        *(TwoStage, SplitPatients, SumCells, DetectEyes, CountOutcomes, EvaluateDetector),
        *(Detector, EyeFinder, DetectorNetwork, PhotoClassifier, DPTwoStage, CropEyes),
        SumAppearance,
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
        return (*input_names(self.columns), BOXES)

    def read(
        self,
        settings: ExportSettings,
        *,
        targets: Sequence[Target],
        rules: TaskRules,
        training: bool,
    ) -> Export:
        return read_photos(
            cast(PhotoSettings, settings), targets, training=training, added=self.added
        )

    def rejections(self, case: Case, resources: Resources) -> dict[str, str]:
        added = super().rejections(case, resources)
        if not isinstance(photo := case.images.get(IMAGE), Photo):
            return added
        fault = picture_fault(photo.file, "portrait faults 1", not_a_person, resources.cache)
        return added | {IMAGE: fault} if fault else added

    def vouches(self, case: Case, resources: Resources) -> bool:
        """A crop that the detector made shows an eye, as does a close-up."""
        crop = case.images.get(EYE_CROP)
        return not isinstance(crop, Photo) or is_close_up(crop, resources)

    def why_unanswered(self, case: Case, read: Collection[str], *, unfamiliar: bool) -> str | None:
        if unfamiliar:
            return "The photo is said to be cropped, but does not look like one eye."
        return "The eye to be staged was not found in the photo." if case.has(IMAGE) else None

    def preview(self, case: Case, size: int) -> dict[str, Pixels]:
        own = preview(case, size) if case.has(IMAGE) else {}
        return own | self.added_previews(case, size)


TASK = Staging()
