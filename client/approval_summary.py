"""Describes in plain words what a run would release, for the person who approves it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from corneafed.client.approvals import PROBLEM, RunFacts, RunSummary
from corneafed.client.policy import Policy
from corneafed.common.spec import find, within
from corneafed.data.cases import Case
from corneafed.data.exports.export import Finding
from corneafed.features.backbone import Backbone
from corneafed.features.encoders import Encoder
from corneafed.features.joined import Joined, parts_of
from corneafed.federation.dp.accounting import NoisePlan
from corneafed.learners.gradient.architecture import Architecture
from corneafed.learners.gradient.queries import TrainRound
from corneafed.learners.svm.solver import HingeLoss
from corneafed.studies.plugin_use import coordinator_plugins, listed
from corneafed.studies.protocol import (
    DescriptionStudy,
    EvaluationStudy,
    RunConfig,
    Study,
    TrainingStudy,
)
from corneafed.studies.registry import task_of
from corneafed.studies.study_plan import plan_of

ALONE = "The job names this site alone, so every total is this site's own, under its name."
_PROBES = (
    "The job itself chooses its patients or defines columns, and its counts are exact. Several "
    "such jobs that differ a little could tell of one patient, so check that it suits its purpose."
)
_PROBLEMS_SHOWN = 5
_SCORES = "Tallies of how often the model was right and wrong, also by age group and sex."
_NOTHING_ELSE = "No image, row, id, name or file name leaves."
_EXACT = (
    "It has NO differential privacy: the sums are exact.",
    "The coordinator and every hospital see the pooled sums. Any of them who holds a patient's "
    "scan can tell with certainty whether it was used, and its label.",
    "A class or input that only this hospital holds is its own sum.",
)


def describe(
    config: RunConfig,
    policy: Policy,
    cases: Sequence[Case] = (),
    *,
    problems: Sequence[Finding] = (),
    moved: Sequence[str] = (),
    lost: Path | None = None,
    reader: Mapping[str, str] = {},
) -> RunSummary:
    """Summarise one run, which would be offered this site's `cases`.

    `moved` names the sites that joined or left since an exact run that this one can be compared
    with. `lost` is the record of such runs, if it cannot be read. `reader` is the plug-in that
    reads the export, if one does.
    """
    study = config.study
    answers = {
        "What it does": (_purpose(study),),
        "Patients of this hospital": _patients(study, cases, problems),
        **study_answers(study, cases),
        **_plugins(study, reader),
        "Hospitals": tuple(config.sites),
        "What would leave": _released(config, policy),
        "Protection": _protection(config),
    }
    facts = RunFacts(
        details=study.details,
        title=task_of(study).title,
        answers=answers,
        privacy=study.privacy,
        lifetime_epsilon=policy.lifetime_epsilon,
        lifetime_delta=policy.lifetime_delta,
    )
    summary = _recipe(study) if isinstance(study, TrainingStudy) else []
    if isinstance(study, EvaluationStudy):
        summary.append(f"The model's SHA-256 is {study.model.sha256}.")
    summary += _noise(config.noise_plan) if config.noise_plan else _minimums(config, policy)
    if problems:
        summary.append(f"Problems: {len(problems)}, beginning with:")
        summary += (f"{PROBLEM}{problem}" for problem in problems[:_PROBLEMS_SHOWN])
    concerns = _concerns(config, policy, moved, lost)
    return RunSummary(facts=facts, summary=tuple(summary), concerns=concerns)


def study_answers(study: Study, cases: Sequence[Case] | None = None) -> dict[str, tuple[str, ...]]:
    """Say who is included, what is read, and what the classes are, with their counts in `cases`."""
    task = task_of(study)
    labels = {field.column: field.label for field in task.form}
    given = dict.fromkeys(task.sources.get(name, name) for name in study.inputs())
    include, added = study.include, task.added.inputs
    given |= dict.fromkeys(include.numbers if include else ())
    read = [labels.get(name, name.replace("_", " ")) for name in given if name not in added]
    # By name, which finds the column. A label is only what the job's author calls it.
    read += [*task.added.in_words(), *(target.name for target in study.targets)]
    chosen = include.sentences() if include else ["Every patient in the export."]
    answers = {
        "Who is included": (*chosen, *study.rules.notes()),
        "Columns read": (
            f"{', '.join(dict.fromkeys(read))}.",
            f"Ids, eyes and dates are read only to {'choose and ' if include else ''}tell exams "
            "apart. Age and sex form groups.",
        ),
    }
    for target in study.targets:
        answers[f"Classes of {target.name}"] = tuple(
            f"{name}{definition and ': '}{definition}{_held(cases, target.name, name)}"
            for name, definition in target.classes.items()
        )
    return answers


def _plugins(study: Study, reader: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    sentences = [f"It runs {listed(study.plugins)} here."] if study.plugins else []
    sentences += [f"The export is read by {listed(reader)}."] if reader else []
    if sentences:
        sentences.append(
            "A plug-in is not part of corneafed. It sees patients' data, so the protections below "
            "hold only if it does what its authors say."
        )
    sentences += [
        f"The coordinator combines the hospitals' changes with its own plug-in {name}."
        for name in coordinator_plugins(study)
    ]
    return {"Plug-ins": tuple(sentences)} if sentences else {}


def _held(cases: Sequence[Case] | None, target: str, name: str) -> str:
    if cases is None:
        return ""
    patients = {case.patient for case in cases if case.labels.get(target) == name}
    return f" (patients here: {len(patients)})"


def _patients(study: Study, cases: Sequence[Case], problems: Sequence[Finding]) -> tuple[str, ...]:
    if problems and not study.privacy:
        return ("When the job came, the export did not fit it. Correct that before you approve.",)
    patients = len({case.patient for case in cases})
    sentences = [f"Up to {patients:,} patients, with {len(cases):,} exams."]
    if not study.privacy:
        sentences.append("Some are held back if a group would be too small.")
    if problems:
        sentences.append(
            "Rows or images with a problem would count as absent, so correct them first."
        )
    return tuple(sentences)


def _released(config: RunConfig, policy: Policy) -> tuple[str, ...]:
    study = config.study
    sentences = ["Counts of patients, by class."]
    if not study.privacy and len(config.sites) > 1:
        sentences.append(
            "A table of hashes of the image files, so that a patient whose files are at several "
            "hospitals counts at one. It holds no id, label or number."
        )
    if isinstance(study, DescriptionStudy):
        if not study.privacy:
            sentences.append("Sums and squares of age, sex and each measurement, by class.")
        return (*sentences, _NOTHING_ELSE)
    if isinstance(study, TrainingStudy):
        if not study.privacy:
            sentences.append("Sums of measurements and of image features, by class.")
        else:
            sentences.append("Sums of measurements or image features, and changes to a model.")
        if not study.privacy and _rounds(study):
            sentences.append("Changes to the model's weights, which can leak images.")
    sentences.append(_SCORES)
    if isinstance(study, TrainingStudy) and not study.privacy:
        sentences.append("The same tallies for a model of this hospital's patients alone.")
    if not study.privacy:
        sentences.append("A 0 or 1 for whether this hospital's labels seem mixed up.")
    if policy.share_own_figures and not study.privacy:
        sentences.append("As the policy allows, this site's own rounded scores leave, by name.")
    return (*sentences, _NOTHING_ELSE)


def _protection(config: RunConfig) -> tuple[str, ...]:
    study = config.study
    masks = (
        "Each sum is masked, so that the coordinator sees only the total over the hospitals."
        if len(config.sites) > 2
        else "With fewer than three sites, the masks do not hide this site's own sums."
    )
    if study.privacy:
        return (
            masks,
            f"It has differential privacy for each patient, at {study.privacy}: random noise is "
            "added before anything leaves. A smaller ε is stronger.",
        )
    sentences = [masks, *_EXACT]
    if isinstance(study, TrainingStudy):
        if _rounds(study):
            sentences.append("A dishonest coordinator could misuse its rounds of training.")
        if exposed := study.recipe.learner.exposed_columns():
            sentences.append(f"It can reveal a patient's own {', '.join(exposed)}.")
    return tuple(sentences)


def _noise(plan: NoisePlan) -> list[str]:
    releases = (f"{name} × {each.times}" for name, each in plan.allocations.items())
    return [
        f"Only these noisy sums leave: {', '.join(releases)}. All of ε is charged at the start.",
        "This site adds a part of the noise, and trusts the other sites to add theirs."
        if plan.shared
        else "This site adds all of its own noise.",
    ]


def _rounds(study: TrainingStudy) -> list[str]:
    limits = plan_of(study).limits
    counts = {
        "rounds of training": limits.get(TrainRound),
        "steps of SVM training": limits.get(HingeLoss),
    }
    return [f"{most:.0f} {what}" for what, most in counts.items() if most]


def _recipe(study: TrainingStudy) -> list[str]:
    """Describe what the site will enforce, and none of the names that the coordinator chose."""
    plan = plan_of(study)
    members = (_member(each) for each in plan.members if isinstance(each, Encoder | Architecture))
    sentences = [
        f"Its learner is of kind {study.recipe.learner.kind}.",
        f"It learns from: {'; '.join(dict.fromkeys(members))}.",
    ]
    if study.privacy:
        return sentences
    if rounds := _rounds(study):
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
    targets = " and ".join(target.name for target in study.targets)
    if isinstance(study, TrainingStudy):
        return f"It trains a model that predicts {targets}."
    if isinstance(study, EvaluationStudy):
        return (
            f"It trains nothing. It tests how well a finished model predicts {targets}, on "
            "patients who did not train it."
        )
    return f"It trains nothing. It counts and describes the patients, by {targets}."


def _concerns(
    config: RunConfig, policy: Policy, moved: Sequence[str], lost: Path | None
) -> tuple[str, ...]:
    """List what holding patients back cannot cover."""
    concerns = []
    if len(set(config.sites)) == 1 and (config.noise_plan is None or policy.minimum_sites > 1):
        concerns.append(ALONE)
    if config.study.probes:
        concerns.append(_PROBES)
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
