"""Spares a simulation the download of a network that none of its cases could use."""

from collections.abc import Sequence
from dataclasses import replace

from corneafed.common.spec import find
from corneafed.data.exports.export import Export
from corneafed.features.backbone import Backbone
from corneafed.server.job import JobEntry
from corneafed.studies.protocol import TrainingStudy
from corneafed.studies.registry import task_of


def without_unused_networks(entry: JobEntry, exports: Sequence[Export]) -> JobEntry:
    """Drop the members that need a network, if no case has any input of theirs.

    A real coordinator cannot: it names the weights before any site has said what it holds. Nor may
    a private run, whose recipe must not depend on its patients.
    """
    study = entry.study
    if not isinstance(study, TrainingStudy) or study.privacy:
        return entry
    task, learner = task_of(study), study.recipe.learner
    cases = [case for export in exports for case in export.cases]
    if any(case.images for case in cases):  # a first stage may make any input from a picture
        return entry
    members = getattr(learner, "members", {})
    kept = {
        name: member
        for name, member in members.items()
        if not any(find(member, Backbone))
        or any(case.has(each) for each in task.given(member.inputs()) for case in cases)
    }
    if not kept:
        return entry
    recipe = study.recipe.model_copy(
        update={"learner": learner.model_copy(update={"members": kept})}
    )
    return replace(entry, study=study.model_copy(update={"recipe": recipe}))
