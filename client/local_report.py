"""A site's own report on a run. It can name patients, so no message ever carries it."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from corneafed.client.local_comparison import LocalComparison, answers_of, compare_locally
from corneafed.common.arrays import Bools, Floats, Pixels
from corneafed.common.errors import InputError
from corneafed.common.files import OWNER_ONLY, write_atomic
from corneafed.common.spec import find, rewrite
from corneafed.common.text import printable
from corneafed.data.cases import Case, Target
from corneafed.evaluation.analyses.mix_ups import MixUp, find_mix_up
from corneafed.evaluation.ensemble import ENSEMBLE_PREDICTIONS
from corneafed.evaluation.predictions import eval_mask
from corneafed.features.encoders import Encoder
from corneafed.federation.site_context import SiteContext
from corneafed.inference.heat_maps import heat_maps
from corneafed.inference.pages import templates
from corneafed.learners.closed_form.learner import ClosedForm
from corneafed.learners.local_baseline import FEWEST, fit_local_baseline
from corneafed.studies.protocol import Study, TrainingStudy
from corneafed.studies.registry import task_of
from corneafed.studies.saved_model import Model

logger = logging.getLogger(__name__)

# Pictures are for each target. Heat maps take a second each, so the targets share them.
_MISTAKES_WITH_PICTURES, _MISTAKES_WITH_HEAT_MAPS = 24, 8
_PICTURE_SIZE = 256


@dataclass(frozen=True)
class Mistake:
    """A misclassified case, with its label and the model's answer as display text."""

    case: Case
    label: str
    answer: str
    pictures: dict[str, Pixels]  # by caption, in their own colours
    heat_maps: dict[str, Pixels]  # by caption; each (height, width, 3)


@dataclass(frozen=True)
class Section:
    """The part of the report about one target."""

    target: Target
    comparison: LocalComparison
    warning: str  # of a likely mix-up of the labels, if there is one
    mistakes: list[Mistake] | None  # the gravest first; None if they were not asked for


def write_local_report(
    path: Path, site: SiteContext, study: Study, *, name: str, model: Model | None, synthetic: bool
) -> None:
    """Write the report of a run that has ended, if the run made predictions.

    It names patients and shows their pictures only if `model` is given. A likely mix-up of the
    labels is logged too.
    """
    if ENSEMBLE_PREDICTIONS not in site.state:
        return
    encoders = _encoders(study)
    local_baseline = fit_local_baseline(site, encoders)
    sections = []
    for target, outputs in site.state[ENSEMBLE_PREDICTIONS].items():
        cases = eval_mask(site, target, outputs, site.folding.scored)
        definition = site.targets[target]
        mix_up = find_mix_up(site, target, outputs)
        warning = _warning(mix_up, private=study.privacy is not None) if mix_up else ""
        if warning:
            logger.warning("%s", printable(f"{name}: check the labels of {target}. {warning}"))
        sections.append(
            Section(
                definition,
                compare_locally(site, target, cases, outputs, local_baseline.get(target)),
                warning,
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


def _warning(mix_up: MixUp, *, private: bool) -> str:
    looks = "; ".join(f"those labelled {a} look like {b}" for a, b in mix_up.looks_like.items())
    seen = f" Of the cases here, {looks}." if looks else ""
    match mix_up.kind:
        case "swapped":
            text = (
                f"They seem to be swapped: the model ranks them the wrong way round.{seen} Look at "
                "which word or number stands for which class, in the sheet and in the site file."
            )
        case "shifted":
            text = (
                f"They seem to be shifted: the model is near chance here, and not elsewhere.{seen} "
                "Look at how the classes are numbered and defined here. A device that reads "
                "higher or lower than the other sites' would do the same."
            )
        case "unrelated":
            text = (
                "They seem unrelated to the exams: the model is near chance here, and not "
                "elsewhere. Look at whether the column has slipped by a row or was sorted on its "
                "own, and whether each row has its own pictures and numbers."
            )
    return text + (" Privacy noise can also spoil a model in this way." if private else "")


def _mistakes(
    site: SiteContext, target: Target, scored: Bools, outputs: Floats, model: Model
) -> list[Mistake]:
    """List the cases put in the wrong class or band, gravest first.

    `scored` is `(cases,)`. `outputs` is `(cases, classes)`, or `(cases, 1)` for a numeric target.
    """
    classes, answers = list(target.classes), answers_of(target, outputs)
    too_low = site.classes(target.name) - answers

    def gravity(position: int) -> tuple[float, ...]:
        if target.numeric:
            return (abs(outputs[position, 0] - site.cases[position].values[target.name]),)
        return abs(too_low[position]), too_low[position], outputs[position].max()

    mistakes = []
    wrong = sorted(np.flatnonzero(scored & (too_low != 0)).tolist(), key=gravity, reverse=True)
    for rank, position in enumerate(wrong):
        case, output, answer = site.cases[position], outputs[position], classes[answers[position]]
        label, shown = case.labels[target.name], f"{answer} (p = {output.max():.2f})"
        if target.numeric:
            label, shown = f"{label} ({case.values[target.name]:g})", f"{answer} ({output[0]:.1f})"
        pictures, heat = {}, {}
        with suppress(InputError):  # a file may have moved since the run read it
            if rank < _MISTAKES_WITH_PICTURES:
                pictures = _pictures(model, case)
            if rank * len(site.targets) < _MISTAKES_WITH_HEAT_MAPS:
                heat = heat_maps(model, case, site.resources, target.name, answer=answer)
        mistakes.append(Mistake(case, label, shown, pictures, heat))
    return mistakes


def _pictures(model: Model, case: Case) -> dict[str, Pixels]:
    """The case's pictures, without those that were only redrawn from another."""
    task = task_of(model)
    drawn = task.preview(case, _PICTURE_SIZE) if case.images else {}
    return {name: pixels for name, pixels in drawn.items() if task.sources.get(name) not in drawn}
