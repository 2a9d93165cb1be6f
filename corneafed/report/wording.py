"""Phrases that the report, the terminal, the model card and the manuscript share."""

import math

from corneafed.evaluation.results import Estimate, TaskResult
from corneafed.federation.dp.accounting import Budget

NOT_MEASURED, WITHHELD = "n/a", "withheld"
_WEAK_EPSILON = 10


def number(value: float, *, signed: bool = False) -> str:
    """Two decimals and a true minus sign, which a line never breaks after."""
    value = round(value, 2) or 0  # never -0.00
    return f"{value:{'+' if signed and value else ''}.2f}".replace("-", "−")


def interval(estimate: Estimate, *, signed: bool = False) -> str:
    return f"{number(estimate.low, signed=signed)} to {number(estimate.high, signed=signed)}"


def estimate_text(estimate: Estimate | None, *, signed: bool = False) -> str:
    if estimate is None:
        return NOT_MEASURED
    return f"{number(estimate.value, signed=signed)} ({interval(estimate, signed=signed)})"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, this leaves "AUC" as it is."""
    return text[:1].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def patients(run: TaskResult, count: int) -> str:
    return ("about " if run.privacy else "") + counted(count, "patient")


def cases_of_patients(run: TaskResult, cases: int, count: int) -> str:
    """A private run counts each patient about once, so it has no count of cases."""
    return ("" if run.privacy else f"{counted(cases, 'case')} of ") + patients(run, count)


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
        f"The whole job cost {_of_job(run, budget)} for a patient who is in all {tasks} of its "
        f"tasks. This task's share was {budget}."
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
