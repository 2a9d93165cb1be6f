"""The keratoconus task: its target, its inputs and its reader."""

from collections.abc import Sequence
from types import MappingProxyType

from corneafed.cornea.measurements import Measurements
from corneafed.cornea.reference import reference_exams
from corneafed.cornea.topography import MAPS
from corneafed.cornea.value_map import VALUE_INPUTS
from corneafed.data.cases import Case, Target
from corneafed.data.exports.cases import EXCLUDED
from corneafed.data.exports.export import Export
from corneafed.data.exports.inputs import Picture
from corneafed.data.exports.quantities import INDICES
from corneafed.data.exports.settings import ExportSettings
from corneafed.devices.pentacam.form import exam_form
from corneafed.devices.pentacam.reader import FAILED_QUALITY
from corneafed.evaluation.appearance import SumAppearance
from corneafed.tasks.base import TaskRules
from corneafed.tasks.keratoconus.shapes import Shape
from corneafed.tasks.tomography import TomographyTask, reader_of

NUMBERS = {name: INDICES[name] for name in INDICES if name != "max_back_elevation"}


class Keratoconus(TomographyTask):
    """Classifies an eye as normal, suspect or keratoconus, from its Pentacam maps and indices."""

    name = "keratoconus"
    title = "Keratoconus detection"
    caution = "A normal result does not clear an eye for refractive surgery."
    columns = MappingProxyType({**{name: Picture(name) for name in MAPS}, **NUMBERS})
    inputs = (*MAPS, *VALUE_INPUTS.values(), *NUMBERS)
    form = exam_form(MAPS, NUMBERS)
    reasons = (EXCLUDED, FAILED_QUALITY)
    kinds = (Shape, Measurements, SumAppearance)
    sources = MappingProxyType({values: name for name, values in VALUE_INPUTS.items()})
    background = frozenset({"astigmatism", "acd", "eccentricity"})
    pictures = MAPS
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
        self,
        settings: ExportSettings,
        *,
        targets: Sequence[Target],
        rules: TaskRules,
        training: bool,
    ) -> Export:
        return reader_of(settings).read(
            settings,
            maps=MAPS,
            numbers=self.numbers,
            targets=targets,
            training=training,
            added=self.added,
        )

    def reference(self) -> Sequence[Case]:
        return reference_exams()


TASK = Keratoconus()
