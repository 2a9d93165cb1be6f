"""Phrases that the report, the terminal, the model card and the manuscript share."""

import math

from corneafed.evaluation.results import Errors, Estimate, Flow, Performance, TaskResult
from corneafed.federation.dp.accounting import Budget

NOT_MEASURED, WITHHELD = "n/a", "withheld"
_WEAK_EPSILON = 10


def number(value: float, *, signed: bool = False, decimals: int = 2) -> str:
    """With a true minus sign, which a line never breaks after."""
    value = round(value, decimals) or 0  # never -0.00
    return f"{value:{'+' if signed and value else ''}.{decimals}f}".replace("-", "−")


def interval(estimate: Estimate, *, signed: bool = False) -> str:
    """A difference gets a third decimal if two would hide that its interval excludes zero."""
    ends = estimate.low, estimate.high
    close = signed and estimate.low * estimate.high > 0 and 1e-9 < min(map(abs, ends)) < 0.005
    return " to ".join(number(each, signed=signed, decimals=3 if close else 2) for each in ends)


def estimate_text(estimate: Estimate | None, *, signed: bool = False) -> str:
    if estimate is None:
        return NOT_MEASURED
    return f"{number(estimate.value, signed=signed)} ({interval(estimate, signed=signed)})"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, this leaves "AUC" as it is."""
    return text[:1].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def noise_range(counts: Flow | Performance | Errors) -> int:
    """How far noise may have moved a count: two standard deviations, rounded up."""
    return math.ceil(2 * counts.noise)


def patients(run: TaskResult, counts: Flow | Performance | Errors) -> str:
    margin = f" (give or take {noise_range(counts)})" if counts.noise else ""
    return ("about " if run.privacy else "") + counted(counts.patients, "patient") + margin


def cases_of_patients(run: TaskResult, counts: Flow | Performance | Errors) -> str:
    """A private run counts each patient about once, so it has no count of cases."""
    return ("" if run.privacy else f"{counted(counts.cases, 'case')} of ") + patients(run, counts)


def identity(run: TaskResult) -> str:
    """Its short id and date, or for a release that recorded neither, its version."""
    return f"Run {run.job_id}, {run.date}" if run.job_id else f"A run of corneafed {run.version}"


def stamp(run: TaskResult) -> str:
    """What marks a figure or table of this run wherever it is copied to. It may be empty."""
    marks = ["synthetic data"] if run.synthetic else []
    marks += [f"noisy, ε = {run.privacy.epsilon:.3g}"] if run.privacy else []
    return capitalised("; ".join(marks))


def privacy_cost(run: TaskResult, budget: Budget) -> str:
    """What a private run cost, beside the cost of its whole job."""
    tasks = run.job_tasks or 1
    if tasks == 1:
        return f"{budget} for each patient at each site."
    return (
        f"The whole job cost {_of_job(run, budget)} for a patient who is in each of its "
        f"{tasks} tasks. This task's share was {budget}."
    )


def privacy_meaning(run: TaskResult, budget: Budget) -> str:
    """What the job's ε means, in one sentence."""
    epsilon = _of_job(run, budget).epsilon
    if epsilon > _WEAK_EPSILON:
        return (
            "ε limits how much the results can reveal about any one patient, and one as large as "
            f"{epsilon:.4g} promises very little."
        )
    digits = 2 if epsilon < 0.5 else 1 if epsilon < 2 else 0
    return (
        f"ε = {epsilon:.4g} means that adding or removing any one patient makes no result more "
        f"than about {math.exp(epsilon):,.{digits}f} times as likely, so the lower it is, the less "
        "can be learned about them."
    )


def _of_job(run: TaskResult, budget: Budget) -> Budget:
    return budget.model_copy(update={name: part * (run.job_tasks or 1) for name, part in budget})
