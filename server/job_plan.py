"""Plans a job: which sites take part in each task, with what minimum and what noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from corneafed.common import migrations
from corneafed.common.errors import InputError
from corneafed.common.plugin_loading import require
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

_PROPOSAL = "agreement"  # a file name in unfinished jobs' folders, so it cannot change


@dataclass(frozen=True)
class AvailableSite:
    """A connected site: its number in the `Broadcast`, and what it offers."""

    node: int
    capabilities: Capabilities


class Proposal(Spec):
    """The job as it was sent to the sites. A resumed job must send the same bytes."""

    format: Literal[2] = 2
    job: PackedJob
    skipped: tuple[str, ...]


def list_capabilities(broadcast: Broadcast) -> dict[str, AvailableSite]:
    """Ask every site for its capabilities, and return the sites by name."""
    return {
        reply.site: AvailableSite(node, reply.capabilities)
        for node, reply in exchange(broadcast, ListCapabilities(), None)
        if reply.capabilities is not None
    }


def plan_job(
    job: Job, available: Mapping[str, AvailableSite], folder: RunFolder, resources: Resources
) -> Proposal:
    """Return the stored proposal of a resumed job, or else make a new one and store it."""
    for entry in job.entries:  # one may have been upgraded since the job began
        require(entry.study.plugins or {})
    if (proposal := stored_proposal(folder)) is None:
        proposal = _new_proposal(job, available, resources)
        folder.keep(_PROPOSAL, proposal)
    return proposal


def stored_proposal(folder: RunFolder) -> Proposal | None:
    return folder.recall(_PROPOSAL, Proposal, migrations.proposal)


def planned_sites(folder: RunFolder) -> set[str] | None:
    """Return the names of the job's sites, or None if it has not been proposed yet."""
    if (proposal := stored_proposal(folder)) is None:
        return None
    return {name for each in proposal.job.runs(registry()) for name in each.sites}


def _new_proposal(
    job: Job, available: Mapping[str, AvailableSite], resources: Resources
) -> Proposal:
    runs, skipped = [], []
    for entry in job.entries:
        sites = _sites_for(entry, available)
        needed = max((site.capabilities.minimum_sites for site in sites.values()), default=1)
        alone = len(entry.sites or ()) == 1
        if len(sites) >= needed or (alone and sites[min(sites)].capabilities.single_site_jobs):
            if isinstance(entry.study, EvaluationStudy) and entry.model:
                store_model(entry.study, entry.model, resources.weights)
            runs.append(_run_config(job, entry.study, sites, resources))
        elif alone:
            skipped.append(
                f"{entry.study.task} was skipped: the job names {min(sites)} alone, whose policy "
                "does not allow that. It would need `single_site_jobs: true`."
            )
        else:
            skipped.append(
                f"{entry.study.task} was skipped: it is offered by {len(sites)} of the "
                f"sites, and needs at least {needed}."
            )
    if not runs:
        raise InputError(" ".join(skipped))
    return Proposal(job=PackedJob.of(runs), skipped=tuple(skipped))


def _sites_for(entry: JobEntry, available: Mapping[str, AvailableSite]) -> dict[str, AvailableSite]:
    task = entry.study.task
    offering = {name: site for name, site in available.items() if task in site.capabilities.tasks}
    for name in entry.sites or ():
        if name not in offering:
            cause = "does not offer it" if name in available else "is not in the federation"
            raise InputError(
                f"The job names the site {quote(name)} for {task}, but it {cause}"
                f"{suggestion(name, list(offering))}"
            )
    return {name: offering[name] for name in sorted(entry.sites or offering)}


def _run_config(
    job: Job, study: Study, sites: Mapping[str, AvailableSite], resources: Resources
) -> RunConfig:
    capabilities = [site.capabilities for site in sites.values()]
    return RunConfig(
        run=f"{job.id}-{study.task}",
        study=rewrite(study, Backbone, lambda each: each.pinned(resources.weights)),
        sites=tuple(sites),
        minimum=max(each.minimum_patients for each in capabilities),
        minimum_overlap=max(each.minimum_overlap for each in capabilities),
        noise_plan=plan_noise(study, shared=all(each.shared_noise for each in capabilities)),
    )
