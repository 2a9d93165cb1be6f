"""What a real site does before a run's first reply: approval, snapshot, and the ledger."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from corneafed.client.approval_summary import describe
from corneafed.client.approvals import Part
from corneafed.client.policy import Policy
from corneafed.client.privacy_ledger import Entry
from corneafed.client.snapshot import Renewal, Snapshot, renew
from corneafed.client.state import SiteState
from corneafed.common.spec import digest_of
from corneafed.common.stored import now
from corneafed.data.cases import Case
from corneafed.data.exports.export import Export
from corneafed.federation.dp.release_cache import Journal
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.studies.protocol import Open, Study

_SNAPSHOT = "snapshot.json"


@dataclass(frozen=True)
class Admission:
    state: SiteState
    policy: Policy

    def propose(self, job: str, runs: Sequence[Open], read: Callable[[Study], Export]) -> None:
        """Returns once the job may run here. Asking again is cheap, so a coordinator can poll."""
        ledger, approvals = self.state.ledger(), self.state.approvals
        new = [each for each in runs if ledger.entry(each.run) is None]
        self._afford(new)
        if (application := approvals.of_job(job)) is None:
            parts = {digest_of(each).hex(): self._part(each, read(each.study)) for each in new}
            needs_person = self.policy.require_approval and bool(new)
            application = approvals.submit(job, parts, needs_person=needs_person)
        application.enforce()

    def open(self, opening: Open, cases: Sequence[Case]) -> tuple[Entry, Sequence[Case], Journal]:
        """The run's entry in the ledger, the cases to answer from, and the answers so far."""
        folder = self.state.run_folder(opening.run)
        if (entry := self.state.ledger().entry(opening.run)) is None:
            entry, cases = self._begin(opening, cases)
        elif entry.opening != digest_of(opening).hex():
            raise RefusedError(Refusal.DIVERGED)
        elif not folder.exists():
            raise RefusedError(Refusal.FINISHED)
        elif opening.plan is None:
            renewal = _renew(Snapshot.load(folder / _SNAPSHOT), opening, cases, minimum=None)
            if renewal.changed:
                raise RefusedError(Refusal.CHANGED)
            cases = renewal.cases
        return entry, cases, Journal(folder)

    def _begin(self, opening: Open, cases: Sequence[Case]) -> tuple[Entry, Sequence[Case]]:
        state, study, key = self.state, opening.study, digest_of(opening).hex()
        self._afford([opening])
        if (application := state.approvals.of_run(key)) is None:
            raise RefusedError(Refusal.UNKNOWN_RUN)
        application.enforce()
        renewal = None if opening.plan else self._renewal(opening, cases)
        part = describe(opening, self.policy, renewal)
        if not set(part.concerns) <= set(application.parts[key].concerns):
            parts = application.parts | {key: part}
            state.approvals.submit(application.job, parts, needs_person=True).enforce()
        folder = state.run_folder(opening.run)
        folder.mkdir(parents=True, exist_ok=True)
        if renewal:
            renewal.snapshot.save(folder / _SNAPSHOT)
            renewal.snapshot.save(state.snapshot_file(study.task))
        entry = Entry(
            time=now(),
            job=application.job,
            run=opening.run,
            task=study.task,
            opening=key,
            budget=study.privacy,
        )
        state.ledger().add(entry, state.ledger_file)
        return entry, renewal.cases if renewal else cases

    def _part(self, opening: Open, export: Export) -> Part:
        renewal = None if opening.plan else self._renewal(opening, export.labelled)
        return describe(opening, self.policy, renewal, problems=export.problems)

    def _afford(self, runs: Sequence[Open]) -> None:
        if budgets := [each.study.privacy for each in runs if each.study.privacy]:
            self.policy.afford(self.state.ledger().total(budgets))

    def _renewal(self, opening: Open, cases: Sequence[Case]) -> Renewal:
        last = self.state.snapshot(opening.study.task)
        return _renew(last, opening, cases, minimum=opening.minimum)


def _renew(
    last: Snapshot | None, opening: Open, cases: Sequence[Case], *, minimum: int | None
) -> Renewal:
    targets = [target.name for target in opening.study.targets]
    selection = hashlib.sha256(repr((opening.study.selection(), opening.minimum)).encode())
    return renew(
        last,
        cases,
        targets=targets,
        cohort=opening.cohort,
        selection=selection.hexdigest(),
        minimum=minimum,
    )
