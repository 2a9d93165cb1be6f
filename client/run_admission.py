"""What a real site does before a run's first reply: approval, snapshot, and the ledger."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from corneafed.client.approval_summary import describe
from corneafed.client.approvals import RunSummary
from corneafed.client.policy import Policy
from corneafed.client.privacy_ledger import LedgerEntry
from corneafed.client.snapshot import Snapshot, SnapshotUpdate, update_snapshot
from corneafed.client.state import SiteState
from corneafed.common.spec import digest_of
from corneafed.common.stored import now
from corneafed.data.cases import Case
from corneafed.data.exports.export import Export
from corneafed.federation.dp.release_cache import ReleaseCache
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.studies.protocol import OpenRun, Study

_SNAPSHOT = "snapshot.json"


@dataclass(frozen=True)
class RunAdmission:
    state: SiteState
    policy: Policy

    def propose(self, job: str, runs: Sequence[OpenRun], read: Callable[[Study], Export]) -> None:
        """Returns once the job may run here. Asking again is cheap, so a coordinator can poll."""
        ledger, approvals = self.state.ledger(), self.state.approvals
        new = [each for each in runs if ledger.entry(each.run) is None]
        self._afford(new)
        if (request := approvals.of_job(job)) is None:
            parts = {digest_of(each).hex(): self._part(each, read(each.study)) for each in new}
            needs_person = self.policy.require_approval and bool(new)
            request = approvals.submit(job, parts, needs_person=needs_person)
        request.enforce()

    def open(
        self, opening: OpenRun, cases: Sequence[Case]
    ) -> tuple[LedgerEntry, Sequence[Case], ReleaseCache]:
        """The run's entry in the ledger, the cases to answer from, and the answers so far."""
        folder = self.state.run_folder(opening.run)
        if (entry := self.state.ledger().entry(opening.run)) is None:
            entry, cases = self._begin(opening, cases)
        elif entry.opening != digest_of(opening).hex():
            raise RefusedError(Refusal.DIVERGED)
        elif not folder.exists():
            raise RefusedError(Refusal.FINISHED)
        elif opening.plan is None:
            update = _renew(Snapshot.load(folder / _SNAPSHOT), opening, cases, minimum=None)
            if update.changed:
                raise RefusedError(Refusal.CHANGED)
            cases = update.cases
        return entry, cases, ReleaseCache(folder)

    def _begin(self, opening: OpenRun, cases: Sequence[Case]) -> tuple[LedgerEntry, Sequence[Case]]:
        state, study, key = self.state, opening.study, digest_of(opening).hex()
        self._afford([opening])
        if (request := state.approvals.of_run(key)) is None:
            raise RefusedError(Refusal.UNKNOWN_RUN)
        request.enforce()
        update = None if opening.plan else self._renewal(opening, cases)
        part = describe(opening, self.policy, update)
        if not set(part.concerns) <= set(request.parts[key].concerns):
            parts = request.parts | {key: part}
            state.approvals.submit(request.job, parts, needs_person=True).enforce()
        folder = state.run_folder(opening.run)
        folder.mkdir(parents=True, exist_ok=True)
        if update:
            update.snapshot.save(folder / _SNAPSHOT)
            update.snapshot.save(state.snapshot_file(study.task))
        entry = LedgerEntry(
            time=now(),
            job=request.job,
            run=opening.run,
            task=study.task,
            opening=key,
            budget=study.privacy,
        )
        state.ledger().add(entry, state.ledger_file)
        return entry, update.cases if update else cases

    def _part(self, opening: OpenRun, export: Export) -> RunSummary:
        update = None if opening.plan else self._renewal(opening, export.labelled)
        return describe(opening, self.policy, update, problems=export.problems)

    def _afford(self, runs: Sequence[OpenRun]) -> None:
        if budgets := [each.study.privacy for each in runs if each.study.privacy]:
            self.policy.afford(self.state.ledger().total(budgets))

    def _renewal(self, opening: OpenRun, cases: Sequence[Case]) -> SnapshotUpdate:
        last = self.state.snapshot(opening.study.task)
        return _renew(last, opening, cases, minimum=opening.minimum)


def _renew(
    last: Snapshot | None, opening: OpenRun, cases: Sequence[Case], *, minimum: int | None
) -> SnapshotUpdate:
    targets = [target.name for target in opening.study.targets]
    selection = hashlib.sha256(repr((opening.study.selection(), opening.minimum)).encode())
    return update_snapshot(
        last,
        cases,
        targets=targets,
        cohort=opening.cohort,
        selection=selection.hexdigest(),
        minimum=minimum,
    )
