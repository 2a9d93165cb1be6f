"""Running a job over whichever sites a `Broadcast` reaches."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from corneafed.common.progress import Advance, Progress
from corneafed.common.resources import Workbench
from corneafed.common.spec import find
from corneafed.evaluation.results import TaskResult
from corneafed.features.backbone import Backbone, weights_file
from corneafed.federation.aggregator import Cohort, exchange
from corneafed.federation.messages import Message, Refusal
from corneafed.federation.transport import Broadcast
from corneafed.server.file_sender import Courier
from corneafed.server.job import Job
from corneafed.server.job_plan import agree, roll_call
from corneafed.server.run_folder import RunFolder
from corneafed.studies.description import describe
from corneafed.studies.evaluation import evaluate, stocked
from corneafed.studies.protocol import (
    Close,
    DescriptionStudy,
    EvaluationStudy,
    Open,
    TrainingStudy,
)
from corneafed.studies.run_context import Setting
from corneafed.studies.training import train

APPROVAL_POLL_SECONDS = 5.0
_DOING = {"train": "Training", "evaluate": "Evaluating", "describe": "Describing"}


@dataclass(frozen=True)
class Outcome:
    results: tuple[TaskResult, ...]
    skipped: tuple[str, ...]  # a sentence for each task that too few sites offer


def run_job(
    broadcast: Broadcast, job: Job, folder: RunFolder, bench: Workbench, *, send_files: bool = False
) -> Outcome:
    """Called again with the same folder, it resumes. Simulated sites need no files sent."""
    federation = roll_call(broadcast)
    agreement = agree(job, federation, folder, bench)
    proposal, courier = agreement.proposal, Courier(broadcast, bench.progress)
    waiting = f"Waiting for approval of job {proposal.hash}"
    cohorts = [{federation[name].node for name in opening.cohort} for opening in proposal.runs]
    _until_approved(broadcast, proposal, set.union(*cohorts), waiting, bench.progress)
    results = []
    for opening, nodes in zip(proposal.runs, cohorts, strict=True):
        run, task = opening.run, opening.study.task
        if (result := folder.saved(task)) is None:
            _until_approved(broadcast, opening, nodes, waiting, bench.progress)
            if send_files:
                weights = (weights_file(bench.weights, b.weights) for b in find(opening, Backbone))
                courier.send_weights(run, nodes, weights)
            result = _run(broadcast, job, opening, nodes, folder, bench)
        if send_files:
            courier.send_results(run, nodes, folder.files(task))
        list(exchange(broadcast, Close(run=run, model=folder.fingerprint(task)), nodes))
        results.append(result)
    folder.summarise(results, agreement.skipped)
    if send_files:  # a site sees nothing of a task that it had no part in
        courier.send_results(run, set.intersection(*cohorts), folder.files(None))
    return Outcome(tuple(results), agreement.skipped)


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
    opening: Open,
    nodes: Collection[int],
    folder: RunFolder,
    bench: Workbench,
) -> TaskResult:
    run, study = opening.run, opening.study
    setting = Setting(opening.cohort, opening.minimum, job.synthetic, opening.plan)
    with bench.progress(f"{_DOING[study.kind]} {study.task}", None) as advance:
        ask, model = Cohort(_counting(broadcast, advance), run=run, nodes=nodes), None
        match study:
            case TrainingStudy():
                model, result = train(ask, study, bench, setting, folder.checkpoints(study.task))
            case EvaluationStudy():
                result = evaluate(ask, study, stocked(study, bench.weights), bench, setting)
            case DescriptionStudy():
                result = describe(ask, study, setting)
        folder.save(model, result, weights=bench.weights)
    return result


def _counting(broadcast: Broadcast, advance: Advance) -> Broadcast:
    def counted(payload: bytes, nodes: Collection[int] | None) -> Iterator[tuple[int, bytes]]:
        for reply in broadcast(payload, nodes):
            advance(1)
            yield reply

    return counted
