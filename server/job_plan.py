"""Which sites take part in each task of a job, and on what terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from corneafed.common import migrations
from corneafed.common.errors import InputError
from corneafed.common.resources import Resources
from corneafed.common.spec import Spec, rewrite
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
    PackedJob,
    RunConfig,
    Study,
)
from corneafed.studies.registry import registry
from corneafed.studies.run_context import plan_noise

_PROPOSAL = "agreement"


@dataclass(frozen=True)
class AvailableSite:
    node: int
    capabilities: Capabilities


class Proposal(Spec):
    """What was put to the sites. A resumed job must put the very same, or it is a new job."""

    format: Literal[2] = 2
    job: PackedJob
    skipped: tuple[str, ...]


def list_capabilities(broadcast: Broadcast) -> dict[str, AvailableSite]:
    return {
        reply.site: AvailableSite(node, reply.capabilities)
        for node, reply in exchange(broadcast, ListCapabilities(), None)
        if reply.capabilities is not None
    }


def plan_job(
    job: Job, available: Mapping[str, AvailableSite], folder: RunFolder, resources: Resources
) -> Proposal:
    """The stored proposal of a job that is being resumed, or else a new one, which is stored."""
    if (proposal := stored_proposal(folder)) is None:
        proposal = _drafted(job, available, resources)
        folder.keep(_PROPOSAL, proposal)
    return proposal


def stored_proposal(folder: RunFolder) -> Proposal | None:
    return folder.recall(_PROPOSAL, Proposal, migrations.proposal)


def planned_sites(folder: RunFolder) -> set[str] | None:
    """None until the job has been put to the sites."""
    if (proposal := stored_proposal(folder)) is None:
        return None
    return {name for each in proposal.job.runs(registry()) for name in each.sites}


def _drafted(job: Job, available: Mapping[str, AvailableSite], resources: Resources) -> Proposal:
    runs, skipped = [], []
    for job_entry in job.entries:
        sites = _sites_for(job_entry, available)
        needed = max((member.capabilities.minimum_sites for member in sites.values()), default=1)
        if len(sites) >= needed:
            if isinstance(job_entry.study, EvaluationStudy) and job_entry.model:
                store_model(job_entry.study, job_entry.model, resources.weights)
            runs.append(_run_config(job, job_entry.study, sites, resources))
        else:
            skipped.append(
                f"{job_entry.study.task} was skipped: it is offered by {len(sites)} of the "
                f"sites, and needs at least {needed}."
            )
    if not runs:
        raise InputError(" ".join(skipped))
    return Proposal(job=PackedJob.of(runs), skipped=tuple(skipped))


def _sites_for(
    job_entry: JobEntry, available: Mapping[str, AvailableSite]
) -> dict[str, AvailableSite]:
    task = job_entry.study.task
    offering = {
        name: member for name, member in available.items() if task in member.capabilities.tasks
    }
    for name in job_entry.sites or ():
        if name not in offering:
            cause = "does not offer it" if name in available else "is not in the federation"
            raise InputError(
                f"The job names the site {quote(name)} for {task}, but it {cause}"
                f"{suggestion(name, list(offering))}"
            )
    return {name: offering[name] for name in sorted(job_entry.sites or offering)}


def _run_config(
    job: Job, study: Study, sites: Mapping[str, AvailableSite], resources: Resources
) -> RunConfig:
    offered = [member.capabilities for member in sites.values()]
    return RunConfig(
        run=f"{job.id}-{study.task}",
        study=rewrite(study, Backbone, lambda each: each.pinned(resources.weights)),
        sites=tuple(sites),
        minimum=max(capabilities.minimum_patients for capabilities in offered),
        noise_plan=plan_noise(
            study, shared=all(capabilities.shared_noise for capabilities in offered)
        ),
    )
