from collections.abc import Sequence
from typing import cast

from core.federation.cases import Case, Target
from tasks.cornea.reference import reference_exams
from tasks.cornea.topography import MAPS
from tasks.exports.cases import EXCLUDED
from tasks.exports.export import Export
from tasks.exports.quantities import INDICES
from tasks.exports.settings import ExportSettings
from tasks.keratoconus.shapes import Shape
from tasks.pentacam.form import exam_form
from tasks.pentacam.reader import FAILED_QUALITY, read_exams
from tasks.pentacam.settings import PentacamSettings
from tasks.task import Rules, Task

NUMBERS = {name: INDICES[name] for name in INDICES if name != "max_back_elevation"}


class Keratoconus(Task):
    name = "keratoconus"
    title = "Keratoconus detection"
    caution = "A normal result does not clear an eye for refractive surgery."
    inputs = (*MAPS, *NUMBERS)
    form = exam_form(MAPS, NUMBERS)
    settings = PentacamSettings
    reasons = (EXCLUDED, FAILED_QUALITY)
    vocabulary = (Shape,)
    targets = (
        Target(
            name="diagnosis",
            classes={
                "normal": "No sign of ectasia",
                "suspect": "Tomography that suggests ectasia, without clinical signs",
                "keratoconus": "Keratoconus, as diagnosed by the site's clinicians",
            },
            contrasts=(("normal", "suspect"), ("normal", "keratoconus")),
        ),
    )

    def read(
        self, settings: ExportSettings, *, targets: Sequence[Target], rules: Rules, training: bool
    ) -> Export:
        return read_exams(
            cast(PentacamSettings, settings),
            pictures=MAPS,
            numbers=NUMBERS,
            targets=targets,
            training=training,
        )

    def reference(self) -> Sequence[Case]:
        return reference_exams()


TASK = Keratoconus()
