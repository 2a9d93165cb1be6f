"""The keratoconus task: its target, its inputs and its reader."""

from collections.abc import Collection, Sequence
from types import MappingProxyType
from typing import cast

from corneafed.common.resources import Resources
from corneafed.cornea.measurements import Measurements, measurements_of
from corneafed.cornea.reference import reference_exams
from corneafed.cornea.topography import MAPS
from corneafed.cornea.value_map import VALUE_INPUTS
from corneafed.data.cases import Case, Target
from corneafed.data.exports.cases import EXCLUDED
from corneafed.data.exports.export import Export
from corneafed.data.exports.quantities import INDICES
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.inputs import Picture
from corneafed.devices.pentacam.form import exam_form
from corneafed.devices.pentacam.measuring import measure_exams
from corneafed.devices.pentacam.reader import FAILED_QUALITY, read_exams
from corneafed.devices.pentacam.rejections import exam_rejections, unread_maps
from corneafed.devices.pentacam.settings import PentacamSettings
from corneafed.evaluation.appearance import SumAppearance
from corneafed.tasks.base import Task, TaskRules
from corneafed.tasks.keratoconus.shapes import Shape

NUMBERS = {name: INDICES[name] for name in INDICES if name != "max_back_elevation"}


class Keratoconus(Task):
    """Classifies an eye as normal, suspect or keratoconus, from its Pentacam maps and indices."""

    name = "keratoconus"
    title = "Keratoconus detection"
    caution = "A normal result does not clear an eye for refractive surgery."
    columns = MappingProxyType({**{name: Picture(name) for name in MAPS}, **NUMBERS})
    inputs = (*MAPS, *VALUE_INPUTS.values(), *NUMBERS)
    form = exam_form(MAPS, NUMBERS)
    settings = PentacamSettings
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
        return read_exams(
            cast(PentacamSettings, settings),
            images=MAPS,
            numbers=self.numbers,
            targets=targets,
            training=training,
            added=self.added,
        )

    def measure(
        self,
        export: Export,
        settings: ExportSettings,
        inputs: Collection[str],
        resources: Resources,
    ) -> Export:
        return measure_exams(export, settings, inputs, resources)

    def rejections(self, case: Case, resources: Resources) -> dict[str, str]:
        return super().rejections(case, resources) | exam_rejections(case, resources)

    def why_unanswered(self, case: Case, read: Collection[str], *, unfamiliar: bool) -> str | None:
        return unread_maps(case, read)

    def measurements(self, case: Case) -> dict[str, float]:
        return measurements_of(case)

    def reference(self) -> Sequence[Case]:
        return reference_exams()


TASK = Keratoconus()
