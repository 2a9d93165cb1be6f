"""Runs a job over the sites that a `Broadcast` reaches."""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial

from corneafed.common.blobs import blob_file
from corneafed.common.progress import Advance, Progress
from corneafed.common.resources import Resources
from corneafed.common.short_id import short_id
from corneafed.common.stored import now
from corneafed.evaluation.results import TaskResult
from corneafed.federation.aggregator import FederatedAggregator, exchange
from corneafed.federation.messages import Message, Refusal
from corneafed.federation.transport import Broadcast
from corneafed.report.notebook import Block, Displayed, run_blocks, run_gist
from corneafed.server.file_sender import FileSender
from corneafed.server.job import Job
from corneafed.server.job_plan import list_capabilities, plan_job
from corneafed.server.run_folder import RunFolder
from corneafed.server.screening import screen
from corneafed.studies.description import describe
from corneafed.studies.evaluation import evaluate, load_stored_model
from corneafed.studies.protocol import (
    CloseRun,
    DescriptionStudy,
    EvaluationStudy,
    OpenRun,
    ProposeJob,
    RunConfig,
    TrainingStudy,
)
from corneafed.studies.registry import registry
from corneafed.studies.run_context import RunContext
from corneafed.studies.saved_model import Model
from corneafed.studies.training import train

APPROVAL_POLL_SECONDS = 5.0
_PROGRESS_VERBS = {"train": "Training", "evaluate": "Evaluating", "describe": "Describing"}

Amendment = Callable[[RunConfig, TaskResult], TaskResult]
Unapproved = Callable[[Collection[str]], None]
"""Told the sites at which a job waits for a person, whenever they change."""


@dataclass(frozen=True, repr=False)
class JobResult(Displayed):
    """The result of each task of a job."""

    results: tuple[TaskResult, ...]
    skipped: tuple[str, ...]  # a sentence for each task that too few sites offer

    def _gist(self) -> str:
        return "; ".join(map(run_gist, self.results))

    def _blocks(self) -> Iterator[Block]:
        for result in self.results:
            yield from run_blocks(result)
        yield from self.skipped


def run_job(
    broadcast: Broadcast,
    job: Job,
    folder: RunFolder,
    resources: Resources,
    *,
    send_files: bool = False,
    amend: Amendment = lambda _, result: result,
    on_unapproved: Unapproved = lambda sites: None,
) -> JobResult:
    """Plan a job, wait for its approval, and run its tasks one after another.

    Called again with the same folder, it resumes. `send_files` delivers weights and results to the
    sites, which simulated sites do not need. `amend` may add to a result before it is saved.
    """
    available = list_capabilities(broadcast)
    proposal = plan_job(job, available, folder, resources)
    runs, sender = proposal.job.runs(registry()), FileSender(broadcast, resources.progress)
    until_approved = partial(
        _until_approved,
        broadcast,
        why=f"Waiting for approval of job {proposal.job.hash}",
        progress=resources.progress,
        on_unapproved=on_unapproved,
    )
    nodes_of_runs = [{available[name].node for name in config.sites} for config in runs]
    everyone = set.union(*nodes_of_runs)
    for config, nodes in zip(runs, nodes_of_runs, strict=True):
        if folder.saved(config.study.task) is None:
            screen(broadcast, proposal.job, config, nodes)
    until_approved(ProposeJob(job=proposal.job), everyone)
    results = []
    for config, nodes in zip(runs, nodes_of_runs, strict=True):
        run, task = config.run, config.study.task
        if (result := folder.saved(task)) is None:
            until_approved(OpenRun(job=proposal.job, run=run), nodes)
            if send_files:
                weights = (blob_file(resources.weights, each) for each in config.study.blobs())
                sender.send_weights(run, nodes, weights)
            context = RunContext(
                config.sites,
                config.minimum,
                job.synthetic,
                config.noise_plan,
                job_id=short_id(proposal.job.hash),
                date=now().split()[0],
                job_tasks=len(runs),
            )
            model, result = _run(broadcast, config, context, nodes, folder, resources)
            result = amend(config, result)
            folder.save(model, result, weights=resources.weights)
        if send_files:
            sender.send_results(run, nodes, folder.files(task))
        list(exchange(broadcast, CloseRun(run=run, model=folder.fingerprint(task)), nodes))
        results.append(result)
    folder.summarise(results, proposal.skipped)
    if send_files:  # a site sees nothing of a task that it had no part in
        sender.send_results(run, set.intersection(*nodes_of_runs), folder.files(None))
    return JobResult(tuple(results), proposal.skipped)


def _until_approved(
    broadcast: Broadcast,
    message: Message,
    nodes: Collection[int],
    *,
    why: str,
    progress: Progress,
    on_unapproved: Unapproved,
) -> None:
    """Send `message` repeatedly to each site, until it no longer waits for a person there."""

    def still_waiting(nodes: Collection[int]) -> dict[int, str]:
        replies = exchange(broadcast, message, nodes, expected={Refusal.WAITING})
        return {node: reply.site for node, reply in replies if reply.refusal}

    waiting = still_waiting(nodes)
    while sites := waiting:
        on_unapproved(sites.values())
        with progress(f"{why} at {', '.join(sorted(sites.values()))}", None):
            while waiting == sites:
                time.sleep(APPROVAL_POLL_SECONDS)
                waiting = still_waiting(list(sites))
    on_unapproved(())


def _run(
    broadcast: Broadcast,
    config: RunConfig,
    context: RunContext,
    nodes: Collection[int],
    folder: RunFolder,
    resources: Resources,
) -> tuple[Model | None, TaskResult]:
    run, study = config.run, config.study
    with resources.progress(f"{_PROGRESS_VERBS[study.kind]} {study.task}", None) as advance:
        aggregator = FederatedAggregator(_counting(broadcast, advance), run=run, nodes=nodes)
        model = None
        match study:
            case TrainingStudy():
                model, result = train(
                    aggregator, study, resources, context, folder.checkpoints(study.task)
                )
            case EvaluationStudy():
                result = evaluate(
                    aggregator,
                    study,
                    load_stored_model(study, resources.weights),
                    resources,
                    context,
                )
            case DescriptionStudy():
                result = describe(aggregator, study, context)
    return model, result


def _counting(broadcast: Broadcast, advance: Advance) -> Broadcast:
    def counted(payload: bytes, nodes: Collection[int] | None) -> Iterator[tuple[int, bytes]]:
        for reply in broadcast(payload, nodes):
            advance(1)
            yield reply

    return counted
