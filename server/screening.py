"""Stops a job that could use nobody, before any person is asked to approve it."""

from collections.abc import Collection

from corneafed.common.errors import InputError
from corneafed.federation.aggregator import exchange
from corneafed.federation.messages import Refusal
from corneafed.federation.transport import Broadcast
from corneafed.studies.protocol import EvaluationStudy, PackedJob, RunConfig, ScreenRun


def screen(broadcast: Broadcast, job: PackedJob, config: RunConfig, nodes: Collection[int]) -> None:
    """Raise `InputError` if every site of the run says that it has nobody for it."""
    study = config.study
    scoring = isinstance(study, EvaluationStudy)
    if study.privacy or not (scoring or study.include):
        return
    replies = exchange(
        broadcast, ScreenRun(job=job, run=config.run), nodes, expected={Refusal.NOBODY}
    )
    if {reply.refusal for _, reply in replies} == {Refusal.NOBODY}:
        cause = "Those who trained the model are left out, and no" if scoring else "No"
        whom = " whose age and date are recorded and meet `include`" if study.include else ""
        raise InputError(
            f"No patient could be {'scored' if scoring else 'used'} for {study.task}. {cause} site "
            f"has one{' more' if scoring else ''}{whom}. Nobody was asked to approve the job."
        )
