"""Running a job over whichever sites a `Broadcast` reaches."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from corneafed.common.progress import Advance, Progress
from corneafed.common.resources import Resources
from corneafed.common.spec import find
from corneafed.evaluation.results import TaskResult
from corneafed.features.backbone import Backbone, weights_file
from corneafed.federation.aggregator import FederatedAggregator, exchange
from corneafed.federation.messages import Message, Refusal
from corneafed.federation.transport import Broadcast
from corneafed.server.file_sender import FileSender
from corneafed.server.job import Job
from corneafed.server.job_plan import agree, list_capabilities
from corneafed.server.run_folder import RunFolder
from corneafed.studies.description import describe
from corneafed.studies.evaluation import evaluate, load_stored_model
from corneafed.studies.protocol import (
    CloseRun,
    DescriptionStudy,
    EvaluationStudy,
    OpenRun,
    TrainingStudy,
)
from corneafed.studies.run_context import RunContext
from corneafed.studies.training import train

APPROVAL_POLL_SECONDS = 5.0
_DOING = {"train": "Training", "evaluate": "Evaluating", "describe": "Describing"}


@dataclass(frozen=True)
class JobResult:
    results: tuple[TaskResult, ...]
    skipped: tuple[str, ...]  # a sentence for each task that too few sites offer


def run_job(
    broadcast: Broadcast,
    job: Job,
    folder: RunFolder,
    resources: Resources,
    *,
    send_files: bool = False,
) -> JobResult:
    """Called again with the same folder, it resumes. Simulated sites need no files sent."""
    federation = list_capabilities(broadcast)
    agreement = agree(job, federation, folder, resources)
    proposal, sender = agreement.proposal, FileSender(broadcast, resources.progress)
    waiting = f"Waiting for approval of job {proposal.hash}"
    cohorts = [{federation[name].node for name in opening.cohort} for opening in proposal.runs]
    _until_approved(broadcast, proposal, set.union(*cohorts), waiting, resources.progress)
    results = []
    for opening, nodes in zip(proposal.runs, cohorts, strict=True):
        run, task = opening.run, opening.study.task
        if (result := folder.saved(task)) is None:
            _until_approved(broadcast, opening, nodes, waiting, resources.progress)
            if send_files:
                weights = (
                    weights_file(resources.weights, b.weights) for b in find(opening, Backbone)
                )
                sender.send_weights(run, nodes, weights)
            result = _run(broadcast, job, opening, nodes, folder, resources)
        if send_files:
            sender.send_results(run, nodes, folder.files(task))
        list(exchange(broadcast, CloseRun(run=run, model=folder.fingerprint(task)), nodes))
        results.append(result)
    folder.summarise(results, agreement.skipped)
    if send_files:  # a site sees nothing of a task that it had no part in
        sender.send_results(run, set.intersection(*cohorts), folder.files(None))
    return JobResult(tuple(results), agreement.skipped)


def _until_approved(
    broadcast: Broadcast, message: Message, nodes: Collection[int], why: str, progress: Progress
) -> None:
    """Send it again and again to the sites where it waits for a person."""

    def still_waiting(nodes: Collection[int]) -> dict[int, str]:
        replies = exchange(broadcast, message, nodes, expected={Refusal.WAITING})
        return {node: reply.site for node, reply in replies if reply.refusal}

    waiting = still_waiting(nodes)
    while sites := waiting:
        with progress(f"{why} at {', '.join(sorted(sites.values()))}", None):
            while waiting == sites:
                time.sleep(APPROVAL_POLL_SECONDS)
                waiting = still_waiting(list(sites))


def _run(
    broadcast: Broadcast,
    job: Job,
    opening: OpenRun,
    nodes: Collection[int],
    folder: RunFolder,
    resources: Resources,
) -> TaskResult:
    run, study = opening.run, opening.study
    context = RunContext(opening.cohort, opening.minimum, job.synthetic, opening.plan)
    with resources.progress(f"{_DOING[study.kind]} {study.task}", None) as advance:
        aggregator, model = (
            FederatedAggregator(_counting(broadcast, advance), run=run, nodes=nodes),
            None,
        )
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
        folder.save(model, result, weights=resources.weights)
    return result


def _counting(broadcast: Broadcast, advance: Advance) -> Broadcast:
    def counted(payload: bytes, nodes: Collection[int] | None) -> Iterator[tuple[int, bytes]]:
        for reply in broadcast(payload, nodes):
            advance(1)
            yield reply

    return counted
