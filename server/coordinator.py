"""Running a job over whichever sites a `Broadcast` reaches."""

import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from core.errors import InputError
from core.federation.cohort import Cohort, exchange
from core.federation.messages import Message, Offer, Refusal
from core.federation.transport import Broadcast
from core.learning.backbone import Backbone, weights_file
from core.learning.results import TaskResult
from core.learning.workbench import Workbench
from core.progress import Advance, Progress
from core.spec import Spec, find, pack, rewrite, unpack
from server.courier import Courier
from server.job import Assignment, Job
from server.run_folder import RunFolder
from tasks.catalogue import vocabulary
from tasks.description import describe
from tasks.evaluation import evaluate, stock, stocked
from tasks.exports.text import quote, suggestion
from tasks.setting import Setting, plan_noise
from tasks.study import (
    Close,
    DescriptionStudy,
    EvaluationStudy,
    Open,
    Propose,
    RollCall,
    Study,
    TrainingStudy,
)
from tasks.training import train

APPROVAL_POLL_SECONDS = 5.0
_DOING = {"train": "Training", "evaluate": "Evaluating", "describe": "Describing"}
_AGREEMENT = "agreement"


@dataclass(frozen=True)
class Outcome:
    results: tuple[TaskResult, ...]
    skipped: tuple[str, ...]  # a sentence for each task that too few sites offer


@dataclass(frozen=True)
class _Member:
    node: int
    offer: Offer


class _Agreement(Spec):
    """What was put to the sites. A resumed job must put the very same, or it is a new job."""

    format: Literal[1] = 1
    proposal: Propose
    skipped: tuple[str, ...]


def run_job(
    broadcast: Broadcast, job: Job, folder: RunFolder, bench: Workbench, *, send_files: bool = False
) -> Outcome:
    """Called again with the same folder, it resumes. Simulated sites need no files sent."""
    federation = {
        reply.site: _Member(node, reply.offer)
        for node, reply in exchange(broadcast, RollCall(), None)
        if reply.offer is not None
    }
    if (agreement := folder.recall(_AGREEMENT, _Agreement)) is None:
        agreement = _agree(job, federation, bench)
        folder.keep(_AGREEMENT, agreement)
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


def agreed_sites(folder: RunFolder) -> set[str] | None:
    """None until the job has been put to the sites."""
    agreement = folder.recall(_AGREEMENT, _Agreement)
    return {name for each in agreement.proposal.runs for name in each.cohort} if agreement else None


def _agree(job: Job, federation: Mapping[str, _Member], bench: Workbench) -> _Agreement:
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
    return _Agreement(proposal=proposal, skipped=tuple(skipped))


def _cohort(assignment: Assignment, federation: Mapping[str, _Member]) -> dict[str, _Member]:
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


def _opening(job: Job, study: Study, cohort: Mapping[str, _Member], bench: Workbench) -> Open:
    offers = [member.offer for member in cohort.values()]
    return Open(
        run=f"{job.id}-{study.task}",
        study=rewrite(study, Backbone, lambda each: each.pinned(bench.weights)),
        cohort=tuple(cohort),
        minimum=max(offer.minimum_patients for offer in offers),
        plan=plan_noise(study, shared=all(offer.shared_noise for offer in offers)),
    )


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
