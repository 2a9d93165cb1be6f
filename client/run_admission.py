"""What a real site does before a run's first reply: approval, snapshot, and the ledger."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from corneafed.client.approval_summary import describe
from corneafed.client.approvals import RunSummary
from corneafed.client.policy import Policy
from corneafed.client.privacy_ledger import LedgerEntry
from corneafed.client.snapshot import Snapshot, SnapshotUpdate, update_snapshot
from corneafed.client.state import SiteState
from corneafed.common.stored import now
from corneafed.data.cases import Case
from corneafed.data.exports.export import Export
from corneafed.federation.dp.release_cache import ReleaseCache
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.studies.protocol import RunConfig, Study

_SNAPSHOT = "snapshot.json"


@dataclass(frozen=True)
class RunAdmission:
    """Decides whether a job or a run may start at a site, and records it in the site's state."""

    state: SiteState
    policy: Policy

    def propose(self, job: str, runs: Sequence[RunConfig], read: Callable[[Study], Export]) -> None:
        """Request approval of the job with the hash `job`. Raise `RefusedError` until it has it.

        Asking again is cheap, so a coordinator can poll.
        """
        ledger, approvals = self.state.ledger(), self.state.approvals
        new = [each for each in runs if ledger.entry(each.run) is None]
        self._afford(new)
        if (request := approvals.of_job(job)) is None:
            summaries = {each.study.task: self._summary(each, read(each.study)) for each in new}
            needs_person = self.policy.require_approval and bool(new)
            request = approvals.submit(job, summaries, needs_person=needs_person)
        request.enforce()

    def open(
        self, job: str, config: RunConfig, cases: Sequence[Case]
    ) -> tuple[LedgerEntry, Sequence[Case], ReleaseCache]:
        """Begin or resume a run. Return its ledger entry, its cases, and its releases so far."""
        folder = self.state.run_folder(config.run)
        if (entry := self.state.ledger().entry(config.run)) is None:
            entry, cases = self._begin(job, config, cases)
        elif entry.job != job:
            raise RefusedError(Refusal.DIVERGED)
        elif not folder.exists():
            raise RefusedError(Refusal.FINISHED)
        elif config.noise_plan is None:
            update = _updated(folder / _SNAPSHOT, config, cases, minimum=None)
            if update.changed:
                raise RefusedError(Refusal.CHANGED)
            cases = update.cases
        return entry, cases, ReleaseCache(folder)

    def _begin(
        self, job: str, config: RunConfig, cases: Sequence[Case]
    ) -> tuple[LedgerEntry, Sequence[Case]]:
        state, task = self.state, config.study.task
        self._afford([config])
        request = state.approvals.of_job(job)
        if request is None or task not in request.runs:
            raise RefusedError(Refusal.UNKNOWN_RUN)
        request.enforce()
        update = self._snapshot_update(config, cases)
        summary = describe(config, self.policy, update)
        if not set(summary.concerns) <= set(request.runs[task].concerns):
            state.approvals.submit(job, request.runs | {task: summary}, needs_person=True).enforce()
        folder = state.run_folder(config.run)
        folder.mkdir(parents=True, exist_ok=True)
        if update:
            update.snapshot.save(folder / _SNAPSHOT)
            update.snapshot.save(state.snapshot_file(task))
        budget = config.study.privacy
        entry = LedgerEntry(time=now(), job=job, run=config.run, task=task, budget=budget)
        state.ledger().add(entry, state.ledger_file)
        return entry, update.cases if update else cases

    def _summary(self, config: RunConfig, export: Export) -> RunSummary:
        update = self._snapshot_update(config, export.labelled)
        return describe(config, self.policy, update, problems=export.problems)

    def _afford(self, runs: Sequence[RunConfig]) -> None:
        if budgets := [each.study.privacy for each in runs if each.study.privacy]:
            self.policy.afford(self.state.ledger().total(budgets))

    def _snapshot_update(self, config: RunConfig, cases: Sequence[Case]) -> SnapshotUpdate | None:
        """None for a private run, which uses the export as it is."""
        if config.noise_plan:
            return None
        task = config.study.task
        last = self.state.snapshot_file(task) if self.state.has_snapshot(task) else None
        return _updated(last, config, cases, minimum=config.minimum)


def _updated(
    last: Path | None, config: RunConfig, cases: Sequence[Case], *, minimum: int | None
) -> SnapshotUpdate:
    selection = config.study.selection(config.minimum)
    return update_snapshot(
        Snapshot.read(last, cases, selection) if last else None,
        cases,
        targets=[target.name for target in config.study.targets],
        sites=config.sites,
        selection=selection,
        minimum=minimum,
    )
