"""Running a job over whichever sites a `Broadcast` reaches."""

import secrets
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from core.errors import InputError
from core.federation.cohort import Cohort, exchange
from core.federation.messages import Offer
from core.federation.transport import Broadcast
from core.learning.backbone import Backbone
from core.learning.results import TaskResult
from core.learning.workbench import Workbench
from core.progress import Advance
from core.spec import rewrite
from server.job import Assignment, Job
from server.run_folder import RunFolder
from tasks.exports.text import quote, suggestion
from tasks.study import Close, Open, RollCall
from tasks.training import train


@dataclass(frozen=True)
class Outcome:
    results: tuple[TaskResult, ...]
    skipped: tuple[str, ...]  # a sentence for each task that too few sites offer


@dataclass(frozen=True)
class _Member:
    node: int
    offer: Offer


def run_job(broadcast: Broadcast, job: Job, folder: RunFolder, bench: Workbench) -> Outcome:
    federation = {
        reply.site: _Member(node, reply.offer)
        for node, reply in exchange(broadcast, RollCall(), None)
        if reply.offer is not None
    }
    cohorts = [_cohort(assignment, federation) for assignment in job.assignments]
    results, skipped = [], []
    for assignment, cohort in zip(job.assignments, cohorts, strict=True):
        needed = max((member.offer.minimum_sites for member in cohort.values()), default=1)
        if len(cohort) >= needed:
            results.append(_run(broadcast, job, assignment, cohort, folder, bench))
        else:
            skipped.append(
                f"{assignment.study.task} was skipped: it is offered by {len(cohort)} of the "
                f"sites, and needs at least {needed}."
            )
    if not results:
        raise InputError(" ".join(skipped))
    folder.summarise(results, skipped)
    return Outcome(tuple(results), tuple(skipped))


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


def _run(
    broadcast: Broadcast,
    job: Job,
    assignment: Assignment,
    cohort: Mapping[str, _Member],
    folder: RunFolder,
    bench: Workbench,
) -> TaskResult:
    run, nodes = secrets.token_hex(8), [member.node for member in cohort.values()]
    minimum = max(member.offer.minimum_patients for member in cohort.values())
    with bench.progress(f"Training {assignment.study.task}", None) as advance:
        study = rewrite(assignment.study, Backbone, lambda each: each.pinned(bench.weights))
        opening = Open(run=run, study=study, cohort=tuple(cohort), minimum=minimum)
        list(exchange(broadcast, opening, nodes))
        ask = Cohort(_counting(broadcast, advance), run=run, nodes=nodes)
        model, result = train(
            ask,
            study,
            bench,
            sites=list(cohort),
            minimum=minimum,
            synthetic=job.synthetic,
            checkpoints=folder.checkpoints(study.task),
        )
        folder.save(model, result, weights=bench.weights)
        list(exchange(broadcast, Close(run=run), nodes))
    return result


def _counting(broadcast: Broadcast, advance: Advance) -> Broadcast:
    def counted(payload: bytes, nodes: Collection[int] | None) -> Iterator[tuple[int, bytes]]:
        for reply in broadcast(payload, nodes):
            advance(1)
            yield reply

    return counted
