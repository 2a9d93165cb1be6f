"""Which sites take part in each task of a job, and on what terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec, pack, rewrite, unpack
from corneafed.common.text import quote, suggestion
from corneafed.features.backbone import Backbone
from corneafed.federation.aggregator import exchange
from corneafed.federation.messages import Capabilities
from corneafed.federation.transport import Broadcast
from corneafed.server.job import Job, JobEntry
from corneafed.server.run_folder import RunFolder
from corneafed.studies.evaluation import store_model
from corneafed.studies.protocol import (
    EvaluationStudy,
    ListCapabilities,
    OpenRun,
    ProposeJob,
    Study,
)
from corneafed.studies.registry import registry
from corneafed.studies.run_context import plan_noise

_AGREEMENT = "agreement"


@dataclass(frozen=True)
class AvailableSite:
    node: int
    capabilities: Capabilities


class JobPlan(Spec):
    """What was put to the sites. A resumed job must put the very same, or it is a new job."""

    format: Literal[1] = 1
    proposal: ProposeJob
    skipped: tuple[str, ...]


def list_capabilities(broadcast: Broadcast) -> dict[str, AvailableSite]:
    return {
        reply.site: AvailableSite(node, reply.capabilities)
        for node, reply in exchange(broadcast, ListCapabilities(), None)
        if reply.capabilities is not None
    }


def agree(
    job: Job, federation: Mapping[str, AvailableSite], folder: RunFolder, resources: Resources
) -> JobPlan:
    if (agreement := folder.recall(_AGREEMENT, JobPlan)) is None:
        agreement = _drafted(job, federation, resources)
        folder.keep(_AGREEMENT, agreement)
    return agreement


def agreed_sites(folder: RunFolder) -> set[str] | None:
    """None until the job has been put to the sites."""
    agreement = folder.recall(_AGREEMENT, JobPlan)
    return {name for each in agreement.proposal.runs for name in each.cohort} if agreement else None


def _drafted(job: Job, federation: Mapping[str, AvailableSite], resources: Resources) -> JobPlan:
    openings, skipped = [], []
    for job_entry in job.entries:
        cohort = _cohort(job_entry, federation)
        needed = max((member.capabilities.minimum_sites for member in cohort.values()), default=1)
        if len(cohort) >= needed:
            if isinstance(job_entry.study, EvaluationStudy) and job_entry.model:
                store_model(job_entry.study, job_entry.model, resources.weights)
            openings.append(_opening(job, job_entry.study, cohort, resources))
        else:
            skipped.append(
                f"{job_entry.study.task} was skipped: it is offered by {len(cohort)} of the "
                f"sites, and needs at least {needed}."
            )
    if not openings:
        raise InputError(" ".join(skipped))
    # As the sites will read it, so that both sides show the same hash.
    proposal = unpack(ProposeJob, pack(ProposeJob(runs=tuple(openings))), registry())
    return JobPlan(proposal=proposal, skipped=tuple(skipped))


def _cohort(
    job_entry: JobEntry, federation: Mapping[str, AvailableSite]
) -> dict[str, AvailableSite]:
    task = job_entry.study.task
    offering = {
        name: member for name, member in federation.items() if task in member.capabilities.tasks
    }
    for name in job_entry.sites or ():
        if name not in offering:
            cause = "does not offer it" if name in federation else "is not in the federation"
            raise InputError(
                f"The job names the site {quote(name)} for {task}, but it {cause}"
                f"{suggestion(name, list(offering))}"
            )
    return {name: offering[name] for name in sorted(job_entry.sites or offering)}


def _opening(
    job: Job, study: Study, cohort: Mapping[str, AvailableSite], resources: Resources
) -> OpenRun:
    capabilities = [member.capabilities for member in cohort.values()]
    return OpenRun(
        run=f"{job.id}-{study.task}",
        study=rewrite(study, Backbone, lambda each: each.pinned(resources.weights)),
        cohort=tuple(cohort),
        minimum=max(capabilities.minimum_patients for capabilities in capabilities),
        plan=plan_noise(
            study, shared=all(capabilities.shared_noise for capabilities in capabilities)
        ),
    )
