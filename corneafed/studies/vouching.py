"""Decides which members may vote on a case, and when too little is left for an answer."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from corneafed.common.arrays import Bools
from corneafed.data.cases import Case
from corneafed.evaluation.fusion import Fusion
from corneafed.evaluation.interfaces import Predictor
from corneafed.evaluation.out_of_distribution import Cause, MemberPredictions
from corneafed.tasks.base import Task


def exclude_unfamiliar(
    votes: MemberPredictions, members: Mapping[str, Predictor], task: Task
) -> None:
    """Exclude the guarded members that found their input unfamiliar.

    If half of them did, the case's device is set up differently, and its other pictures may differ
    in ways that the test misses. So no member that reads the same pictures is trusted either.
    """
    guarded = list(votes.unfamiliar)
    flagged = sum(votes.unfamiliar.values())
    widespread = (2 * flagged >= sum(map(votes.present, guarded))) & (flagged > 0)
    pictures = {
        each for name in guarded for each in members[name].inputs() if each in task.pictures
    }
    for name, member in members.items():
        if name in guarded or pictures & {*member.inputs()}:
            votes.exclude(name, np.logical_or(widespread, votes.unfamiliar.get(name, False)))


def exclude_unlike(
    votes: MemberPredictions,
    members: Mapping[str, Predictor],
    fusions: Mapping[str, Fusion],
    unlike: Mapping[str, Bools],
) -> None:
    """Exclude the members that read a picture that is `unlike` those of training, by input."""
    masks = {
        name: np.any(own, axis=0)
        for name, member in members.items()
        if (own := [unlike[each] for each in member.inputs() if each in unlike])
    }
    for name, mask in masks.items():
        votes.exclude(name, mask)
    # A fallback that was not needed is no news.
    for target, fusion in fusions.items():
        trusted = votes.trusted(target)
        needed = np.all([np.isnan(trusted[name][:, 0]) for name in fusion.members], axis=0)
        for name in [each for each in masks if each in trusted]:
            flags = masks[name] & (needed | (name in fusion.members))
            votes.unfamiliar[name] = votes.unfamiliar.get(name, False) | flags


def withhold(
    votes: MemberPredictions, members: Mapping[str, Predictor], task: Task, cases: Sequence[Case]
) -> None:
    """Record which cases get no answer, and why. They are as the members saw them."""
    present = {name: votes.present(name) for name in members}
    read = {name for member in members.values() for name in member.inputs()}
    for index, case in enumerate(cases):
        voting = [name for name in members if present[name][index]]
        trusted = [n for n in voting if n not in votes.excluded or not votes.excluded[n][index]]
        used = {each for name in trusted for each in members[name].inputs() if case.has(each)}
        cause, rejected = None, votes.rejected[index]
        if not trusted or not _enough(task, read, used, rejected):
            cause = Cause.UNFAMILIAR if trusted != voting else Cause.TOO_LITTLE
            cause = Cause.REJECTED if rejected else cause
        votes.causes.append(cause)
        votes.withheld.append(cause and _sentence(cause, task, case, read, rejected))


def unused(rejected: Mapping[str, str]) -> list[str]:
    """One clause for each reason, which names the inputs that it was given for."""
    by_reason = defaultdict(list)
    for name, reason in rejected.items():
        by_reason[reason].append(name)
    return [f"{', '.join(names)} not used: {reason}" for reason, names in by_reason.items()]


def _enough(task: Task, read: set[str], used: set[str], rejected: Collection[str]) -> bool:
    """Whether something telling is left, and more of it than was rejected.

    An exam of which half is wrong gives no reason to believe the rest.
    """
    telling = task.given(read) - task.background
    if not telling:
        return True
    return len(task.given(used) & telling) > len(telling.intersection(rejected))


def _sentence(
    cause: Cause, task: Task, case: Case, read: set[str], rejected: Mapping[str, str]
) -> str:
    if cause is Cause.REJECTED:
        return f"Too little of this exam can be used ({'; '.join(unused(rejected))})."
    reason = task.why_unanswered(case, read, unfamiliar=cause is Cause.UNFAMILIAR)
    if reason is None and cause is Cause.UNFAMILIAR:
        return "The input is unlike those that the model was trained on."
    telling = sorted(task.given(read) - task.background) or sorted(read)
    if reason is None and (few := [name for name in telling if case.has(name)]):
        return f"The model cannot answer from so little: {', '.join(few)}."
    return reason or f"The model needs at least one of these: {', '.join(telling)}."
