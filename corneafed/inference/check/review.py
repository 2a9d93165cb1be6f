"""Everything that is found wrong with an export once it has been read.

`check` and exact runs share it, so that whatever one calls a problem stops the other. A private
run must never call it: here one patient's rows bear on another's.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from corneafed.common.resources import Resources
from corneafed.data.cases import Case
from corneafed.data.exports.exclusions import EXCLUDED
from corneafed.data.exports.export import Export, Finding, LeftOut, by_row
from corneafed.data.pictures import CertainFault
from corneafed.inference.check import completeness, consistency
from corneafed.inference.check.duplicates import duplicates
from corneafed.inference.check.fingerprints import Fingerprints, fingerprints
from corneafed.tasks.base import Task

# A device now and then gives indices that contradict each other, and a test of a picture's kind
# now and then fails a good one. Up to this share of the cases, such inputs are only set aside.
_RARE = 0.03
_DERIVED = ("boxes",)  # a second input on the same file


def review(
    task: Task,
    export: Export,
    resources: Resources,
    *,
    labelled: bool = True,
    scoring: bool = False,
) -> Export:
    """Add the findings that take every image, or several rows, to a measured export.

    A case with a problem moves to `faulty`, so each is there, in `cases` or in `left_out`. When
    `scoring` a saved model, rejected inputs are left to it, since it counts what it withholds.
    """
    cases, origin = (*export.cases, *export.faulty), export.folder.name
    prints = fingerprints(cases, [n for n in task.recorded() if n not in _DERIVED], resources)
    problems, warnings = list(export.problems), list(export.warnings)
    for case, own in zip(cases, prints, strict=True):
        problems += [Finding.at(case.origin, error) for error in own.unreadable.values()]

    causes = task.rejections_of_all(export.cases, resources)
    rejected = {case.origin: own for case, own in zip(export.cases, causes, strict=True) if own}
    for case, own in zip(cases, prints, strict=True):
        _forget(own, rejected.get(case.origin, {}))
    kept = export.cases
    if not scoring:
        kept = tuple(task.without(case, rejected.get(case.origin, ())) for case in export.cases)
        problems += consistency.absurd_numbers(export.cases)

    copies = duplicates(cases, prints, patients_known=labelled, two_eyed=task.two_eyed)
    copied = {problem.origin for problem in copies[0]}  # their labels have been compared
    for found, doubted in (
        ([], []) if scoring else _rejected_inputs(rejected, kept),
        copies,
        consistency.constant_columns(cases, origin),
        consistency.conflicting_labels([case for case in cases if case.origin not in copied]),
        completeness.mostly_left_out(export),
    ):
        problems += found
        warnings += doubted
    warnings += consistency.future_dates(cases)
    warnings += completeness.absent_inputs(task, export)
    warnings += completeness.unnamed_files(task, export)

    at_fault = {problem.origin for problem in problems}
    # The site's own check excludes a case whose every input it has set aside.
    emptied = {case.origin for case in kept if not (case.images or case.numbers)} - at_fault
    left_out = [LeftOut(c.origin, c.patient, EXCLUDED) for c in kept if c.origin in emptied]
    unusable = at_fault | emptied
    return replace(
        export,
        cases=tuple(case for case in kept if case.origin not in unusable),
        faulty=(*export.faulty, *(case for case in export.cases if case.origin in at_fault)),
        left_out=(*export.left_out, *left_out),
        problems=by_row(problems),
        warnings=by_row(warnings),
        reviewed=True,
    )


def _forget(prints: Fingerprints, rejected: Mapping[str, str]) -> None:
    """Blank pictures are all alike, which does not make their cases duplicates."""
    for name in rejected:
        prints.digests.pop(name, None)
        prints.thumbnails.pop(name, None)


def _rejected_inputs(
    rejected: Mapping[str, Mapping[str, str]], cases: Sequence[Case]
) -> tuple[list[Finding], list[Finding]]:
    """The problems and the warnings."""
    rare = len(rejected) <= _RARE * len(cases)
    problems, warnings = [], []
    for origin, causes in rejected.items():
        by_cause = defaultdict(list)
        for name, cause in causes.items():
            by_cause[cause].append(name)
        for cause, names in by_cause.items():
            inputs = ", ".join(names)
            if rare and not isinstance(cause, CertainFault):
                warnings.append(Finding(origin, f"{inputs} set aside: {cause}"))
            else:
                advice = "correct it, or fill `exclude`"
                problems.append(Finding(origin, f"{inputs} cannot be used: {cause}; {advice}"))
    return problems, warnings
