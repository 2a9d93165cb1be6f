"""Which sites take part in each task of a job, and on what terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from corneafed.common.errors import InputError
from corneafed.common.resources import Workbench
from corneafed.common.spec import Spec, pack, rewrite, unpack
from corneafed.common.text import quote, suggestion
from corneafed.features.backbone import Backbone
from corneafed.federation.aggregator import exchange
from corneafed.federation.messages import Offer
from corneafed.federation.transport import Broadcast
from corneafed.server.job import Assignment, Job
from corneafed.server.run_folder import RunFolder
from corneafed.studies.evaluation import stock
from corneafed.studies.protocol import (
    EvaluationStudy,
    Open,
    Propose,
    RollCall,
    Study,
)
from corneafed.studies.registry import vocabulary
from corneafed.studies.run_context import plan_noise

_AGREEMENT = "agreement"


@dataclass(frozen=True)
class Volunteer:
    node: int
    offer: Offer


class Agreement(Spec):
    """What was put to the sites. A resumed job must put the very same, or it is a new job."""

    format: Literal[1] = 1
    proposal: Propose
    skipped: tuple[str, ...]


def roll_call(broadcast: Broadcast) -> dict[str, Volunteer]:
    return {
        reply.site: Volunteer(node, reply.offer)
        for node, reply in exchange(broadcast, RollCall(), None)
        if reply.offer is not None
    }


def agree(
    job: Job, federation: Mapping[str, Volunteer], folder: RunFolder, bench: Workbench
) -> Agreement:
    if (agreement := folder.recall(_AGREEMENT, Agreement)) is None:
        agreement = _drafted(job, federation, bench)
        folder.keep(_AGREEMENT, agreement)
    return agreement


def agreed_sites(folder: RunFolder) -> set[str] | None:
    """None until the job has been put to the sites."""
    agreement = folder.recall(_AGREEMENT, Agreement)
    return {name for each in agreement.proposal.runs for name in each.cohort} if agreement else None


def _drafted(job: Job, federation: Mapping[str, Volunteer], bench: Workbench) -> Agreement:
    openings, skipped = [], []
    for assignment in job.assignments:
        cohort = _cohort(assignment, federation)
        needed = max((member.offer.minimum_sites for member in cohort.values()), default=1)
        if len(cohort) >= needed:
            if isinstance(assignment.study, EvaluationStudy) and assignment.model:
                stock(assignment.study, assignment.model, bench.weights)
            openings.append(_opening(job, assignment.study, cohort, bench))
        else:
            skipped.append(
                f"{assignment.study.task} was skipped: it is offered by {len(cohort)} of the "
                f"sites, and needs at least {needed}."
            )
    if not openings:
        raise InputError(" ".join(skipped))
    # As the sites will read it, so that both sides show the same hash.
    proposal = unpack(Propose, pack(Propose(runs=tuple(openings))), vocabulary())
    return Agreement(proposal=proposal, skipped=tuple(skipped))


def _cohort(assignment: Assignment, federation: Mapping[str, Volunteer]) -> dict[str, Volunteer]:
    task = assignment.study.task
    offering = {name: member for name, member in federation.items() if task in member.offer.tasks}
    for name in assignment.sites or ():
        if name not in offering:
            cause = "does not offer it" if name in federation else "is not in the federation"
            raise InputError(
                f"The job names the site {quote(name)} for {task}, but it {cause}"
                f"{suggestion(name, list(offering))}"
            )
    return {name: offering[name] for name in sorted(assignment.sites or offering)}


def _opening(job: Job, study: Study, cohort: Mapping[str, Volunteer], bench: Workbench) -> Open:
    offers = [member.offer for member in cohort.values()]
    return Open(
        run=f"{job.id}-{study.task}",
        study=rewrite(study, Backbone, lambda each: each.pinned(bench.weights)),
        cohort=tuple(cohort),
        minimum=max(offer.minimum_patients for offer in offers),
        plan=plan_noise(study, shared=all(offer.shared_noise for offer in offers)),
    )
