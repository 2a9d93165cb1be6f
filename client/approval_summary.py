"""Describes in plain words what a run would release, for the person who approves it."""

from collections.abc import Sequence
from pathlib import Path

from corneafed.client.approvals import PROBLEM, RunSummary
from corneafed.client.policy import Policy
from corneafed.common.spec import find, within
from corneafed.data.exports.export import Finding
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import Encoder
from corneafed.features.joined import Joined, parts_of
from corneafed.learners.gradient.architecture import Architecture
from corneafed.learners.gradient.queries import TrainRound
from corneafed.learners.svm.solver import HingeLoss
from corneafed.studies.protocol import (
    DescriptionStudy,
    EvaluationStudy,
    RunConfig,
    Study,
    TrainingStudy,
)
from corneafed.studies.study_plan import plan_of

ALONE = "The job names this site alone, so every total is this site's own, under its name."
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
    *,
    problems: Sequence[Finding] = (),
    moved: Sequence[str] = (),
    lost: Path | None = None,
) -> RunSummary:
    """Summarise one run.

    `moved` names the sites that joined or left since an exact run that this one can be compared
    with. `lost` is the record of such runs, if it cannot be read.
    """
    study, others = config.study, len(config.sites) - 1
    targets = (f"{target.name} ({', '.join(target.classes)})" for target in study.targets)
    summary = [
        f"{study.task}, {_purpose(study)} {'; '.join(targets)}.",
        f"It reads {', '.join(study.inputs())}.",
        f"Sites: {', '.join(config.sites)}.",
    ]
    if isinstance(study, TrainingStudy):
        summary += _recipe(study)
    if others < 2:
        summary.append("With fewer than three sites, the masks do not hide this site's own sums.")
    if config.noise_plan is None:
        released = f"Exact sums over patients leave: {_RELEASED[study.kind]}."
        summary += [f"It has NO differential privacy. {released}", *_EXACT_WARNINGS]
        summary += _minimums(config, policy)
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
        summary += (f"{PROBLEM}{problem}" for problem in problems[:_PROBLEMS_SHOWN])
    return RunSummary(summary=tuple(summary), concerns=_concerns(config, policy, moved, lost))


def _recipe(study: TrainingStudy) -> list[str]:
    """Describe what the site will enforce, and none of the names that the coordinator chose."""
    plan = plan_of(study)
    members = (_member(each) for each in plan.members if isinstance(each, Encoder | Architecture))
    sentences = [f"It learns from: {'; '.join(dict.fromkeys(members))}."]
    if study.privacy:
        return sentences
    limits = {
        "rounds of training": plan.limits.get(TrainRound),
        "steps of SVM training": plan.limits.get(HingeLoss),
    }
    if rounds := [f"{most:.0f} {what}" for what, most in limits.items() if most]:
        sentences.append(
            f"It has up to {' and '.join(rounds)}, which TRUST THE COORDINATOR'S WEIGHTS. A "
            "coordinator that chose them to do so could read one patient's data from the sums."
        )
    if exposed := study.recipe.learner.exposed_columns():
        sentences.append(
            f"It sums {', '.join(exposed)} in one Gram matrix with image features, which can be "
            "wider than its patients. Whoever has the totals and a patient's scan can then work "
            "out THAT PATIENT'S OWN VALUES of these."
        )
    return sentences


def _member(member: Encoder | Architecture) -> str:
    if isinstance(member, Joined):
        return f"together, {' and '.join(map(_member, parts_of(member)))}"
    kinds = [each.kind for each in within(member) if isinstance(each, Encoder | Architecture)]
    method = " ".join([*kinds, *(each.name for each in find(member, Backbone))])
    return f"{', '.join(dict.fromkeys(member.inputs()))} ({method})"


def _minimums(config: RunConfig, policy: Policy) -> list[str]:
    sentences = [
        f"A class sum covers no patient or at least {config.minimum}, and so does its difference "
        "from any earlier exact run. Patients are held back where that needs it.",
        f"Sites that must have patients in the sums: {policy.sites_needed(config)}.",
    ]
    if len(config.study.targets) > 1:
        sentences.append(
            "The difference between the sums of two targets' classes may cover as few as "
            f"{min(config.minimum, config.minimum_overlap)} patients."
        )
    return sentences


def _purpose(study: Study) -> str:
    if isinstance(study, TrainingStudy):
        return f"with a learner of kind {study.recipe.learner.kind}: predicts"
    if isinstance(study, EvaluationStudy):
        model = study.model.sha256[:12]
        return f"training nothing: scores the model {model}, on patients who did not train it, for"
    return "training nothing: describes the patients by"


def _concerns(
    config: RunConfig, policy: Policy, moved: Sequence[str], lost: Path | None
) -> tuple[str, ...]:
    """List what holding patients back cannot cover."""
    concerns = []
    if len(set(config.sites)) == 1 and (config.noise_plan is None or policy.minimum_sites > 1):
        concerns.append(ALONE)
    if moved:
        concerns.append(
            "Whoever compares this run with an earlier exact one could single out the sums of the "
            f"sites that joined or left: {', '.join(moved)}."
        )
    if lost:
        concerns.append(
            f"{lost}, the record of who was in earlier exact runs, is missing or damaged. Restore "
            "it from a backup. Without it, this run may differ from those by a single patient."
        )
    return tuple(concerns)
