"""Reads a site's export, and prepares its cases for a run."""

from collections.abc import Container, Sequence
from dataclasses import replace

from corneafed.common.cache import Cache
from corneafed.common.errors import InputError
from corneafed.common.progress import Progress, silent
from corneafed.common.resources import Resources
from corneafed.common.text import quote
from corneafed.data.cases import Case
from corneafed.data.exports.cases import EXCLUDED
from corneafed.data.exports.export import Export, Finding, LeftOut
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.words import for_targets
from corneafed.evaluation.patient_flow import EXCLUSIONS
from corneafed.federation.site_context import SiteContext
from corneafed.inference.check.review import review
from corneafed.studies.protocol import EvaluationStudy, Study
from corneafed.studies.registry import task_of
from corneafed.studies.run_context import LATE, UNLABELLED
from corneafed.studies.vouching import unused
from corneafed.tasks.base import Task

_READABLE, _PROBE_SIZE = "readable", 32


class AbsentPartsError(InputError):
    """Lists what a private run counts as absent. It is for the site's staff, and stops nothing."""


def settings_for(study: Study, settings: ExportSettings) -> ExportSettings:
    """In a private run, no patient's row may decide how another's is read."""
    return settings.model_copy(update={"infer": False}) if study.privacy else settings


def read_export(settings: ExportSettings, study: Study, progress: Progress = silent) -> Export:
    """Read an export with the study's targets and rules. The result is not yet validated."""
    task = task_of(study)
    _check_targets(study, task)
    settings = for_targets(settings, study.targets, task.targets)
    with task.reading(progress):
        return task.read(settings, targets=study.targets, rules=study.rules, training=True)


def _check_targets(study: Study, task: Task) -> None:
    """A target names a column, so a message may not bring one that has not been validated."""
    own = {target.name: target for target in task.targets}
    declared = study.declaration and study.declaration.targets
    for target in study.targets:
        if target.name not in own or (declared and target != own[target.name]):
            raise InputError(f"The job's target {quote(target.name)} is not one of {task.name}'s.")


def measured(
    export: Export, settings: ExportSettings, study: Study, resources: Resources
) -> Export:
    """Add the inputs that are read off images, and keep the cases that the study includes.

    Withdrawn patients must be out, since it caches.
    """
    include = study.include
    if study.measures:
        wanted = [*study.inputs(), *(include.numbers if include else ())]
        export = task_of(study).measure(export, settings, wanted, resources)
    return include.applied_to(export) if include else export


def without_rejected(export: Export, study: Study, resources: Resources) -> Export:
    """Drop the inputs that a private run must not learn from, each by its own case alone."""
    # A saved model rejects them itself, and a job begun by 0.2.0 keeps the cases that it had.
    if isinstance(study, EvaluationStudy) or export.reviewed or not study.measures:
        return export
    task, cases, problems = task_of(study), [], list(export.problems)
    causes = task.rejections_of_all(export.cases, resources)
    for case, rejected in zip(export.cases, causes, strict=True):
        problems += [Finding(case.origin, cause) for cause in unused(rejected)]
        cases.append(task.without(case, rejected))
    kept = tuple(case for case in cases if case.images or case.numbers)
    return replace(export, cases=kept, problems=tuple(problems))


def reviewed(
    export: Export, settings: ExportSettings, study: Study, resources: Resources
) -> Export:
    """Measure an exact run's export. Raises `InputError` for all that `check` calls a problem."""
    if export.reviewed:
        return export
    export = measured(export.validated(), settings, study, resources)
    scoring = isinstance(study, EvaluationStudy)
    return review(task_of(study), export, resources, scoring=scoring).validated()


def without(export: Export, withdrawn: Container[str], reason: str = EXCLUDED) -> Export:
    """Move the cases of the `withdrawn` patients to the export's `left_out`, under `reason`."""
    kept = tuple(case for case in export.cases if case.patient not in withdrawn)
    removed = (case for case in export.cases if case.patient in withdrawn)
    left_out = (LeftOut(case.origin, case.patient, reason) for case in removed)
    faulty = tuple(case for case in export.faulty if case.patient not in withdrawn)
    return replace(export, cases=kept, faulty=faulty, left_out=(*export.left_out, *left_out))


def site_of(
    export: Export,
    cases: Sequence[Case],
    study: Study,
    resources: Resources,
    *,
    fold_key: bytes,
    minimum: int,
    **minimums: int,
) -> SiteContext:
    """Build the context that answers from `cases`, and counts the export's exclusions.

    `minimums` are the other minimums that `SiteContext` takes.
    """
    site = SiteContext(
        cases,
        study.targets,
        resources,
        folding=study.folding,
        fold_key=fold_key,
        minimum=minimum,
        **minimums,
    )
    left_out = [(each.patient, each.reason) for each in export.left_out]
    left_out += [(case.patient, UNLABELLED) for case in export.cases if not case.labels]
    opened = set(map(id, cases))  # a resumed run keeps the cases that it began with
    left_out += [(case.patient, LATE) for case in export.labelled if id(case) not in opened]
    site.state[EXCLUSIONS] = [(site.number(patient), reason) for patient, reason in left_out]
    return site


def unused_cases(export: Export, trained: Container[str]) -> list[Case]:
    """Return the cases that a run is not offered, of its own patients and the `trained`."""
    offered = {case.patient for case in export.labelled}
    unused = (*export.unchosen, *(case for case in export.cases if not case.labels))
    return [case for case in unused if case.patient in offered or case.patient in trained]


def check_header(export: Export) -> None:
    """Raise `InputError` for the problems that concern no patient."""
    replace(export, problems=tuple(each for each in export.problems if each.of_header)).validated()


def without_unreadable(export: Export, cache: Cache) -> Export:
    """Drop bad rows and images from a private run's export, and list them in `problems`.

    A refusal would reveal the patient who caused it, so only a fault in the sheet's header is an
    error.
    """
    check_header(export)
    problems, readable = list(export.problems), cache.digests(_READABLE)
    probed: dict[str, bytes] = {}

    def with_readable_images(case: Case) -> Case:
        images = {}
        for name, image in case.images.items():
            try:
                if (digest := image.digest()) not in readable:
                    image.pixels(_PROBE_SIZE)
                    probed[digest] = b""
                images[name] = image
            except Exception as error:
                problems.append(Finding.at(case.origin, str(error)))
        return replace(case, images=images)

    cases = tuple(c for c in map(with_readable_images, export.cases) if c.images or c.numbers)
    cache.put(_READABLE, probed)
    return replace(export, cases=cases, problems=tuple(problems))
