"""A site's own report on a run. It can name patients, so no message ever carries it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from corneafed.common.arrays import Bools, Floats, Pixels
from corneafed.common.files import OWNER_ONLY, write_atomic
from corneafed.common.spec import find, rewrite
from corneafed.data.cases import Case, Target
from corneafed.evaluation.ensemble import ENSEMBLE_PREDICTIONS
from corneafed.evaluation.predictions import eval_mask
from corneafed.features.encoders import Encoder
from corneafed.federation.site_context import SiteContext
from corneafed.inference.heat_maps import heat_maps
from corneafed.inference.pages import templates
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.local_baseline import (
    FEWEST,
    FederationGain,
    federation_gain,
    fit_local_baseline,
)
from corneafed.studies.protocol import Study, TrainingStudy
from corneafed.studies.registry import task_of
from corneafed.studies.saved_model import Model

_MISTAKES_WITH_HEAT_MAPS = 8  # for each target; few, since every heat map runs the networks


@dataclass(frozen=True)
class Mistake:
    """A misclassified case, with its label and the model's answer as display text."""

    case: Case
    label: str
    answer: str
    heat_maps: dict[str, Pixels]  # by caption; each (height, width, 3)


@dataclass(frozen=True)
class Section:
    """The part of the report about one target."""

    target: Target
    classes: list[str]  # those that the site's scored cases have
    federation_gain: FederationGain | None  # None if no case was scored
    mistakes: list[Mistake] | None  # the worst first; None if they were not asked for


def write_local_report(
    path: Path, site: SiteContext, study: Study, *, name: str, model: Model | None, synthetic: bool
) -> None:
    """Write the report of a run that has ended, if the run made predictions.

    It names patients and shows heat maps only if `model` is given.
    """
    if ENSEMBLE_PREDICTIONS not in site.state:
        return
    predictions = site.state[ENSEMBLE_PREDICTIONS]
    scored = {
        t: eval_mask(site, t, outputs, site.folding.scored) for t, outputs in predictions.items()
    }
    encoders = _encoders(study)
    local_baseline = fit_local_baseline(site, encoders)
    sections = []
    for target, outputs in predictions.items():
        cases, definition = scored[target], site.targets[target]
        present = {site.cases[case].labels[target] for case in np.flatnonzero(cases)}
        sections.append(
            Section(
                definition,
                [each for each in definition.classes if each in present],
                federation_gain(site, target, cases, outputs, local_baseline.get(target))
                if present
                else None,
                _mistakes(site, definition, cases, outputs, model) if model else None,
            )
        )
    page = templates("corneafed.client").get_template("local.html")
    text = page.render(
        site=name,
        task=task_of(study),
        study=study,
        synthetic=synthetic or (model is not None and model.synthetic),
        sections=sections,
        comparable=bool(encoders),
        fewest=FEWEST,
    )
    write_atomic(path, text.encode(errors="replace"), mode=OWNER_ONLY)


def _encoders(study: Study) -> list[Encoder]:
    """Those that the site would use alone: with no noise to survive, and no fallback."""
    fallback = study.recipe.fusion.fallback if isinstance(study, TrainingStudy) else ()

    def usual(learner: ClosedForm) -> ClosedForm:
        members = {name: each for name, each in learner.members.items() if name not in fallback}
        return learner.model_copy(update={"members": members, "private_members": {}})

    return find(rewrite(study, ClosedForm, usual), Encoder)  # type: ignore[type-abstract]


def _mistakes(
    site: SiteContext, target: Target, scored: Bools, outputs: Floats, model: Model
) -> list[Mistake]:
    """List the cases put in the wrong class or band, worst first.

    `scored` is `(cases,)`. `outputs` is `(cases, classes)`, or `(cases, 1)` for a numeric target.
    """
    mistakes = []
    for position in np.flatnonzero(scored):
        case, output = site.cases[position], outputs[position]
        label = case.labels[target.name]
        if target.numeric:
            value, predicted = case.values[target.name], target.band(output[0])
            severity, details = abs(output[0] - value), (f"{value:g}", f"{output[0]:.1f}")
        else:
            severity, predicted = output.max(), list(target.classes)[output.argmax()]
            details = "", f"p = {severity:.2f}"
        if predicted != label:
            texts = [
                f"{a} ({b})" if b else a for a, b in zip((label, predicted), details, strict=True)
            ]
            mistakes.append((severity, predicted, Mistake(case, texts[0], texts[1], {})))
    mistakes.sort(key=lambda each: -each[0])
    resources = site.resources
    return [
        replace(
            mistake,
            heat_maps=heat_maps(model, mistake.case, resources, target.name, answer=predicted),
        )
        if rank < _MISTAKES_WITH_HEAT_MAPS
        else mistake
        for rank, (_, predicted, mistake) in enumerate(mistakes)
    ]
