"""What a site does before a run's first reply: approval, snapshot, and the ledger."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from corneafed.client.approval_summary import ALONE, describe
from corneafed.client.approvals import ApprovalRequest, RunSummary
from corneafed.client.policy import Policy
from corneafed.client.privacy_ledger import LedgerEntry
from corneafed.client.proposed_studies import keep_proposed
from corneafed.client.renamed_columns import Renaming
from corneafed.client.snapshot import Snapshot, TaskHistory
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.common.plugin_loading import Versions
from corneafed.common.stored import StateError, now
from corneafed.data.cases import Case
from corneafed.data.exports.export import Export, Finding
from corneafed.federation.dp.release_cache import ReleaseCache
from corneafed.federation.messages import Refusal, RefusedError
from corneafed.federation.minimum.history import (
    COUNTED,
    RunHistory,
    SummedRun,
    comparable,
    content_digest,
    content_of,
)
from corneafed.studies.protocol import RunConfig, Study
from corneafed.studies.registry import installed

_SNAPSHOT = "snapshot.json"
_STARTED = now()


@dataclass(frozen=True)
class Admitted:
    """A run that may go ahead."""

    entry: LedgerEntry
    cases: Sequence[Case]
    releases: ReleaseCache
    history: RunHistory | None  # None for a private run


@dataclass(frozen=True)
class RunAdmission:
    """Decides whether a job or a run may start at a site, and records it in the site's state."""

    state: SiteState
    policy: Policy
    reader_plugin: Callable[[str], Versions] = lambda task: {}  # of the export for a task

    def propose(self, job: str, runs: Sequence[RunConfig], read: Callable[[Study], Export]) -> None:
        """Request approval of the job with the hash `job`. Raise `RefusedError` until it has it.

        Asking again is cheap, so a coordinator can poll.
        """
        ledger, approvals = self.state.ledger(), self.state.approvals
        new = [each for each in runs if ledger.entry(each.run) is None]
        self._afford(new)
        needs_person = self.policy.require_approval
        try:
            request = approvals.of_job(job)
        except StateError:  # it may have been declined
            request, needs_person = None, True
        # An approval of unknown length is good only for a job that has begun.
        if request and request.status == "approved" and not request.days and len(new) == len(runs):
            request = None
        # The export, its settings or the policy may have been corrected before this start.
        outdated = request and request.status == "waiting" and request.received < _STARTED
        if request is None or request.expired or outdated:
            summaries = {}
            for config in runs:
                keep_proposed(self.state.folder, config.study)  # first: the export may not fit
                summaries[config.study.task] = self._summary(config, *_offer(config.study, read))
            if outdated and (latest := approvals.of_job(job)) and latest.status != "waiting":
                request = latest  # a person decided while the export was read
            else:
                request = self._submit(job, summaries, needs_person=needs_person or bool(outdated))
        approvals.note_asking(job)
        request.enforce()

    def enforce(self, job: str) -> ApprovalRequest:
        """Return the job's approval, or raise `RefusedError` if it has none now."""
        if (request := self.state.approvals.of_job(job)) is None or request.expired:
            raise RefusedError(Refusal.UNKNOWN_RUN)  # the coordinator then proposes it again
        if request.status == "waiting":
            self.state.approvals.note_asking(job)
        request.enforce()
        return request

    def open(
        self,
        job: str,
        config: RunConfig,
        cases: Sequence[Case],
        on_sum: Callable[[SummedRun], None],
        unchosen: Sequence[Case] = (),
    ) -> Admitted:
        """Begin or resume a run. An exact one calls `on_sum` with who is about to be summed.

        The cases that its `include` left `unchosen` still tell which earlier runs read its columns.
        """
        folder, exact = self.state.run_folder(config.run), config.noise_plan is None
        contents = [content_digest(content_of(case)) for case in cases] if exact else []
        if (entry := self.state.ledger().entry(config.run)) is None:
            entry = self._begin(job, config, cases, contents)
        elif entry.job != job:
            raise RefusedError(Refusal.DIVERGED)
        elif not folder.exists():
            raise RefusedError(Refusal.FINISHED)
        self.enforce(job)
        if not exact:
            return Admitted(entry, cases, ReleaseCache(folder), None)
        snapshot, file = (
            Snapshot.read(folder / _SNAPSHOT, cases),
            self.state.history_file(entry.task),
        )
        own = TaskHistory.read(file, cases).runs
        earlier = (
            self._earlier(config.study, [*cases, *unchosen], own)[0] if snapshot.compared else {}
        )
        positions = snapshot.positions(cases, contents)

        def keep(name: str, record: SummedRun) -> None:
            history = TaskHistory.read(file, cases).with_run(name, record)
            history.forgetting(self.state.withdrawals()).save(file)
            if record.scope != COUNTED:
                on_sum(record)

        kept = [cases[each] for each in positions]
        history = RunHistory(
            earlier,
            kept,
            [contents[each] for each in positions],
            run=config.run,
            sites=config.sites,
            scope=config.study.scope(),
            sums_inputs=config.study.sums_inputs,
            keep=keep,
            drops_copies=snapshot.drops_copies,
            is_older=not snapshot.compared,
        )
        return Admitted(entry, kept, ReleaseCache(folder), history)

    def _begin(
        self, job: str, config: RunConfig, cases: Sequence[Case], contents: Sequence[str]
    ) -> LedgerEntry:
        state, task = self.state, config.study.task
        self._afford([config])
        if task not in (request := self.enforce(job)).runs:
            raise RefusedError(Refusal.UNKNOWN_RUN)
        summary = self._summary(config, cases)
        # The sites are part of the job, so only the other concerns can arise after its approval.
        if not set(summary.concerns) - {ALONE} <= set(request.runs[task].concerns):
            self._submit(job, request.runs | {task: summary}, needs_person=True).enforce()
        folder = state.run_folder(config.run)
        folder.mkdir(parents=True, exist_ok=True)
        if config.noise_plan is None:
            targets = [target.name for target in config.study.targets]
            Snapshot.of(cases, contents, targets).save(folder / _SNAPSHOT)
            # If the history is lost, a person has just agreed to start a new one.
            (self._history(task, cases) or TaskHistory()).save(state.history_file(task))
        budget = config.study.privacy
        entry = LedgerEntry(time=now(), job=job, run=config.run, task=task, budget=budget)
        state.charge(entry)
        return entry

    def _submit(
        self, job: str, runs: dict[str, RunSummary], *, needs_person: bool
    ) -> ApprovalRequest:
        days = self.policy.approval_days
        return self.state.approvals.submit(job, runs, needs_person=needs_person, days=days)

    def _summary(
        self, config: RunConfig, cases: Sequence[Case], problems: Sequence[Finding] = ()
    ) -> RunSummary:
        study, moved, lost = config.study, set[str](), None
        if config.noise_plan is None:
            history = self._history(study.task, cases)
            earlier, lost = self._earlier(study, cases, history.runs if history else {})
            if history is None:
                lost = self.state.history_file(study.task)
            used = [
                set(run.sites)
                for run in earlier.values()
                if comparable(run, study.scope(), study.sums_inputs)
            ]
            if used and set(config.sites) not in used:
                moved = set(config.sites) ^ used[-1]
        return describe(
            config,
            self.policy,
            cases,
            problems=problems,
            moved=sorted(moved),
            lost=lost,
            reader=self.reader_plugin(study.task),
        )

    def _earlier(
        self, study: Study, cases: Sequence[Case], own: Mapping[str, SummedRun]
    ) -> tuple[dict[str, SummedRun], Path | None]:
        """Return the runs to compare a study with, and any other task's record that is lost.

        Beside the task's `own`, they are those that summed the same values under a job's names.
        """
        entries = self.state.ledger().entries
        others = dict.fromkeys(
            each.task
            for each in entries
            if each.task != study.task and (study.declaration or each.task not in installed())
        )
        if not (study.declaration or others):
            return dict(own), None
        renaming, runs, lost = Renaming(study, cases), dict[str, SummedRun](), None
        for task in others:
            if (history := self._history(task, cases)) is None:
                lost = self.state.history_file(task)
            else:
                runs |= {n: run for n, run in history.runs.items() if renaming.shares_an_input(run)}
        return {name: renaming(run) for name, run in (runs | dict(own)).items()}, lost

    def _history(self, task: str, cases: Sequence[Case]) -> TaskHistory | None:
        """Return who was summed in the task's exact runs, or None if that record is lost."""
        if not self.state.has_history(task):
            return TaskHistory()
        try:
            return TaskHistory.read(self.state.history_file(task), cases)
        except StateError:
            return None

    def _afford(self, runs: Sequence[RunConfig]) -> None:
        if budgets := [each.study.privacy for each in runs if each.study.privacy]:
            self.policy.afford(self.state.ledger().total(budgets))


def _offer(
    study: Study, read: Callable[[Study], Export]
) -> tuple[Sequence[Case], Sequence[Finding]]:
    """Return the cases that the study would get, and the export's problems."""
    try:
        export = read(study)
    except InputError as error:
        if not study.probes:
            raise
        # Refusing now would tell, with nobody's approval, that a cell is outside the job's range.
        summary, *problems = str(error).splitlines()
        return (), [Finding(study.task, line.strip()) for line in problems or [summary]]
    return export.labelled, export.problems
