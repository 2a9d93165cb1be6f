"""The progression task: its target, its inputs and its reader."""

from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import cast

import numpy as np

from corneafed.cornea.measurements import Measurements
from corneafed.cornea.reference import reference_exams
from corneafed.cornea.value_map import VALUE_INPUTS
from corneafed.data.cases import Case, ImageInput, Target
from corneafed.data.exports.export import Export
from corneafed.data.exports.inputs import SEX, Picture, form_of
from corneafed.data.exports.settings import ExportSettings
from corneafed.devices.pentacam.form import exam_form
from corneafed.evaluation.appearance import SumAppearance
from corneafed.tasks.base import TaskRules
from corneafed.tasks.progression.ablation import ScoreSubsets, WithAblation
from corneafed.tasks.progression.architecture import CnnAndMlp
from corneafed.tasks.progression.image import OnBlack
from corneafed.tasks.progression.reading import FACTORS, LABEL, MAP, MEASURED, REASONS, read_visits
from corneafed.tasks.progression.rule import PROGRESSIVE, STABLE, KmaxRule
from corneafed.tasks.tomography import TomographyTask


class Progression(TomographyTask):
    """Predicts from a first visit's back-elevation map and risk factors if Kmax will rise."""

    name = "progression"
    title = "Keratoconus progression"
    caution = (
        "A prediction of stable is no reason to see an eye less often, and one of progressive is "
        "no indication for cross-linking."
    )
    columns = MappingProxyType({MAP: Picture(MAP), **MEASURED, "sex": SEX})
    inputs = (MAP, VALUE_INPUTS[MAP], *FACTORS)
    form = (*exam_form([MAP], MEASURED), *form_of({"sex": SEX}))
    targets = (
        Target(
            name=LABEL,
            classes={
                STABLE: "Followed for long enough, with no rise in Kmax by the job's rule",
                PROGRESSIVE: "Kmax rose from the first visit, by the job's rule",
            },
        ),
    )
    rules = KmaxRule
    reasons = REASONS
    kinds = (WithAblation, ScoreSubsets, CnnAndMlp, Measurements, SumAppearance)
    sources = MappingProxyType({VALUE_INPUTS[MAP]: MAP})
    background = frozenset({"age", "sex"})
    pictures = (MAP,)

    def read(
        self,
        settings: ExportSettings,
        *,
        targets: Sequence[Target],
        rules: TaskRules,
        training: bool,
    ) -> Export:
        return read_visits(
            settings,
            targets=targets,
            rule=cast(KmaxRule, rules),
            training=training,
            added=self.added,
        )

    def original(self, image: ImageInput) -> ImageInput:
        return image.source if isinstance(image, OnBlack) else image

    def reference(self) -> Sequence[Case]:
        """The reference eyes with keratoconus. They have no follow-up, and so no label."""
        rng = np.random.default_rng(0)
        return [
            replace(
                case, labels={}, numbers={**case.numbers, "age": rng.normal(30, 10), "sex": n % 2}
            )
            for n, case in enumerate(reference_exams())
            if case.labels["diagnosis"] == "keratoconus"
        ]


TASK = Progression()
