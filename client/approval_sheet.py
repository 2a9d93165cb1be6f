"""An approval request as a person reads it. The command and the console both show this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from corneafed.client.approvals import ApprovalRequest, RunFacts
from corneafed.client.privacy_ledger import Ledger
from corneafed.common.job_details import JobDetails

_NOT_GIVEN = "Not given."


@dataclass(frozen=True)
class SheetSection:
    """A part of an approval sheet. Any of its text may be the coordinator's own."""

    heading: str
    answers: Mapping[str, Sequence[str]]  # sentences, by the question that they answer
    warnings: Sequence[str] = ()
    method: Sequence[str] = ()  # for the data-protection officer


def approval_sheet(request: ApprovalRequest, ledger: Ledger) -> list[SheetSection]:
    """Return a section on the job, one on each of its studies, and one on the privacy budget."""
    facts = [run.facts for run in request.runs.values() if run.facts]
    studies = [
        SheetSection(run.facts.title, run.facts.answers, run.concerns, run.summary)
        if run.facts
        else SheetSection(task, {"Summary": run.summary}, run.concerns)
        for task, run in request.runs.items()
    ]
    if not facts:
        return studies
    return [
        SheetSection("As the coordinator describes it", detail_answers(facts[0].details)),
        *studies,
        SheetSection("Privacy budget", _budget(request.job, facts, ledger)),
    ]


def detail_answers(details: JobDetails) -> dict[str, tuple[str, ...]]:
    """The author's own words on a job, with the gaps named."""
    given = {"Purpose": details.purpose, "Contact": details.contact, "Ethics": details.ethics}
    return {question: (answer or _NOT_GIVEN,) for question, answer in given.items()}


def _budget(job: str, runs: Sequence[RunFacts], ledger: Ledger) -> dict[str, tuple[str, ...]]:
    others = Ledger.of(tuple(entry for entry in ledger.entries if entry.job != job))
    budgets = [run.privacy for run in runs]
    cost, after, limits = Ledger.of(()).total(budgets), others.total(budgets), runs[0]
    epsilon, delta = limits.lifetime_epsilon - after.epsilon, limits.lifetime_delta - after.delta
    return {
        "This job costs": (
            "No ε is charged, because no ε bounds what exact sums reveal. The ledger records the "
            "job as unbounded, for good."
            if cost.exact_runs
            else f"{cost}.",
        ),
        "Other jobs have spent": (f"{others.total()}.",),
        "Left afterwards": (
            f"ε = {max(epsilon, 0):.4g} of {limits.lifetime_epsilon:g}, and δ = "
            f"{max(delta, 0):.3g} of {limits.lifetime_delta:g}.",
        ),
    }
