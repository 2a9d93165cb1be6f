"""Describes in plain words what a run would release, for the person who approves it."""

from collections.abc import Sequence

from corneafed.client.approvals import RunSummary
from corneafed.client.policy import Policy
from corneafed.client.snapshot import SnapshotUpdate
from corneafed.data.exports.export import Finding
from corneafed.studies.protocol import (
    DescriptionStudy,
    EvaluationStudy,
    RunConfig,
    Study,
    TrainingStudy,
)

_PROBLEMS_SHOWN = 5
_SCORES = "score histograms and error sums, also by age group and sex"
_RELEASED = {
    "train": f"counts, image features and measurements by class, any weight updates, {_SCORES}",
    "evaluate": f"counts, {_SCORES}",
    "describe": "counts, and the sums and squares of age, sex and each measurement, by class",
}
_EXACT_WARNINGS = (
    "The coordinator and every site see the pooled sums. Any of them who holds a patient's scan "
    "can tell with certainty whether it was used, and its label. Weight updates can leak images. "
    "A class or input that only this site holds is this site's own sum.",
    "The ledger records this run as unbounded, for good.",
)


def describe(
    config: RunConfig,
    policy: Policy,
    update: SnapshotUpdate | None,
    *,
    problems: Sequence[Finding] = (),
) -> RunSummary:
    """Summarise one run. `update` is None for a private run, which has no snapshot."""
    study, others = config.study, len(config.sites) - 1
    targets = (f"{target.name} ({', '.join(target.classes)})" for target in study.targets)
    summary = [
        f"{study.task}, {_purpose(study)} {'; '.join(targets)}.",
        f"It reads {', '.join(study.inputs())}.",
        f"Sites: {', '.join(config.sites)}.",
    ]
    if others < 2:
        summary.append("With fewer than three sites, the masks do not hide this site's own sums.")
    if config.noise_plan is None:
        released = f"Exact sums over patients leave: {_RELEASED[study.kind]}."
        summary += [f"It has NO differential privacy. {released}", *_EXACT_WARNINGS]
        if policy.share_own_figures and not isinstance(study, DescriptionStudy):
            summary.append("As the policy allows, this site's own rounded scores leave, by name.")
    else:
        releases = (
            f"{name} × {each.times}" for name, each in config.noise_plan.allocations.items()
        )
        summary += [
            f"It has differential privacy for each patient, at {study.privacy}. All of that is "
            "charged when it starts.",
            f"Only these noisy sums leave: {', '.join(releases)}.",
            "This site adds a part of the noise, and trusts the other sites to add theirs."
            if config.noise_plan.shared
            else "This site adds all of its own noise.",
        ]
    if problems:
        summary.append(
            "Rows or images with a problem would count as absent, so correct them first. "
            f"Problems: {len(problems)}, beginning with:"
        )
        summary += (f"  {problem}" for problem in problems[:_PROBLEMS_SHOWN])
    if update and update.waiting:
        summary.append(
            f"New cases of {update.waiting} patients are held back until their class has "
            f"{config.minimum} new patients."
        )
    return RunSummary(summary=tuple(summary), concerns=_concerns(update) if update else ())


def _purpose(study: Study) -> str:
    if isinstance(study, TrainingStudy):
        return f"with the recipe {study.recipe_name}: predicts"
    if isinstance(study, EvaluationStudy):
        model = study.model.sha256[:12]
        return f"training nothing: scores the model {model}, on patients who did not train it, for"
    return "training nothing: describes the patients by"


def _concerns(update: SnapshotUpdate) -> tuple[str, ...]:
    compared = "Whoever compares this run with the last exact one could single out"
    concerns = []
    if update.changed:
        concerns.append(
            f"{compared} the patients withdrawn or corrected since: {', '.join(update.changed)}."
        )
    if update.moved:
        concerns.append(
            f"{compared} the sums of the sites that joined or left: {', '.join(update.moved)}."
        )
    if update.reselected:
        concerns.append(
            f"{compared} the few patients who may enter one and not the other: the two use "
            "different classes, inputs, rules or folds."
        )
    return tuple(concerns)
