from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from core.federation.cases import Case, Target
from tasks.cornea.reference import reference_exams
from tasks.exports.export import Export
from tasks.exports.settings import ExportSettings
from tasks.form import SEX
from tasks.pentacam.form import exam_form
from tasks.pentacam.settings import PentacamSettings
from tasks.progression.ablation import ScoreSubsets, WithAblation
from tasks.progression.architecture import CnnAndMlp
from tasks.progression.reading import FACTORS, LABEL, MAP, MEASURED, REASONS, read_visits
from tasks.progression.rule import PROGRESSIVE, STABLE, KmaxRule
from tasks.task import Rules, Task


class Progression(Task):
    name = "progression"
    title = "Keratoconus progression"
    caution = (
        "A prediction of stable is no reason to see an eye less often, and one of progressive is "
        "no indication for cross-linking."
    )
    inputs = (MAP, *FACTORS)
    form = (*exam_form([MAP], MEASURED), SEX)
    targets = (
        Target(
            name=LABEL,
            classes={
                STABLE: "Followed for long enough, with no rise in Kmax by the job's rule",
                PROGRESSIVE: "Kmax rose from the first visit, by the job's rule",
            },
        ),
    )
    settings = PentacamSettings
    rules = KmaxRule
    reasons = REASONS
    vocabulary = (WithAblation, ScoreSubsets, CnnAndMlp)

    def read(
        self, settings: ExportSettings, *, targets: Sequence[Target], rules: Rules, training: bool
    ) -> Export:
        own, rule = cast(PentacamSettings, settings), cast(KmaxRule, rules)
        return read_visits(own, targets=targets, rule=rule, training=training)

    def reference(self) -> Sequence[Case]:
        """Eyes with keratoconus. They have no label, since none of them has a future."""
        rng = np.random.default_rng(0)
        return [
            replace(
                case, labels={}, numbers={**case.numbers, "age": rng.normal(30, 10), "sex": n % 2}
            )
            for n, case in enumerate(reference_exams())
            if case.labels["diagnosis"] == "keratoconus"
        ]


TASK = Progression()
