"""Handles every message that a site receives. On any failure, only a fixed refusal leaves."""

import hashlib
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from corneafed.client.audit import AuditRecord
from corneafed.client.export_loading import (
    AbsentPartsError,
    measured,
    read_export,
    reviewed,
    settings_for,
    site_of,
    unused_cases,
    without,
    without_rejected,
    without_unreadable,
)
from corneafed.client.file_receiver import FileReceiver
from corneafed.client.identity import Identity
from corneafed.client.local_records import LocalRecords
from corneafed.client.plugin_admission import PLUGIN_REFUSALS, own_runs, reader_plugin
from corneafed.client.privacy_ledger import LedgerEntry, LedgerError, Spending
from corneafed.client.run_admission import RunAdmission
from corneafed.client.screening import has_nobody
from corneafed.client.site_file import SiteFile
from corneafed.client.state import SiteState, Withdrawals
from corneafed.common.errors import InputError
from corneafed.common.plugin_loading import PluginError, only_plugins
from corneafed.common.resources import Resources
from corneafed.common.spec import pack, unpack
from corneafed.common.stored import StateError, now
from corneafed.data.cases import Case
from corneafed.data.exports.export import Export
from corneafed.data.exports.settings import ExportSettings
from corneafed.data.exports.summaries import summaries_from
from corneafed.evaluation.analyses.sites import SITE_POSITION, SitePosition
from corneafed.evaluation.saved_model_scoring import SAVED_MODEL
from corneafed.federation.dp.release_cache import ReleaseCache
from corneafed.federation.file_transfer import FileChunk, FileManifest
from corneafed.federation.gate import Gate
from corneafed.federation.messages import (
    Envelope,
    Greet,
    Message,
    Refusal,
    RefusedError,
    Reply,
    Request,
    Share,
)
from corneafed.federation.minimum.history import HISTORY, SummedRun
from corneafed.federation.minimum.products import TOGETHER
from corneafed.federation.secure_aggregation import MaskKeys
from corneafed.federation.shared_files import UNUSED_CASES
from corneafed.federation.site_context import SiteContext
from corneafed.studies.evaluation import load_stored_model
from corneafed.studies.protocol import (
    CloseRun,
    EvaluationStudy,
    ListCapabilities,
    OpenRun,
    PackedJob,
    ProposeJob,
    RunConfig,
    ScreenRun,
    Study,
    TrainingStudy,
)
from corneafed.studies.registry import registry, task_of
from corneafed.studies.run_context import TRAINED
from corneafed.studies.study_plan import journal_of, summed_together

_NO_FAULT = (
    Refusal.WAITING,
    Refusal.DECLINED,
    Refusal.UNKNOWN_RUN,
    Refusal.UNREADABLE,
    Refusal.NOBODY,
)


@dataclass(frozen=True)
class _Run:
    study: Study
    site: SiteContext
    gate: Gate
    entry: LedgerEntry | None
    withdrawals: Withdrawals


@dataclass
class SiteHandler:
    """Turns each message into a reply, under the site's policy.

    Without a `state` it needs no approval, holds a run to no plan, and keeps no ledger, history or
    log. Only tests do that.
    """

    file: SiteFile
    identity: Identity
    resources: Resources
    on_error: Callable[[Exception], None]  # tells the site's own staff the details
    read: Callable[[ExportSettings, Study], Export] = read_export
    state: SiteState | None = None
    records: LocalRecords | None = None  # for a simulated site, whose state is temporary
    on_close: Callable[[LedgerEntry], None] = lambda run: None
    _runs: dict[str, _Run] = field(default_factory=dict, init=False)

    def handle(self, payload: bytes) -> bytes:
        """Return the packed `Reply` to a packed `Envelope`, after adding it to the audit log."""
        message = None
        try:
            with only_plugins(self.file.policy.plugins):
                with self._parsing():
                    message = unpack(Envelope, payload, registry()).message
                reply = self._reply(message, payload)
        except PluginError as error:
            self._runs.clear()
            self.on_error(error)
            self._note_stoppage(str(error))
            refusal = PLUGIN_REFUSALS[error.fault]
            reply = Reply(site=self.file.name, refusal=refusal, plugin=error.plugin)
        except RefusedError as error:
            reply = Reply(site=self.file.name, refusal=error.refusal, reason=error.reason)
            if error.refusal not in _NO_FAULT:
                self._note_stoppage(f"The coordinator was told that {error.refusal}.")
        except Exception as error:
            self._runs.clear()  # the run may be inconsistent; the coordinator can reopen it
            self.on_error(error)
            self._note_stoppage(str(error) or type(error).__name__)
            reply = Reply(site=self.file.name, refusal=_refusal_for(error))
        packed = pack(reply)
        if self.state:
            self.state.log(self._record(message, reply, packed))
        return packed

    def _note_stoppage(self, cause: str | None) -> None:
        if self.state:
            self.state.note_stoppage(cause)

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.on_error(error)
            raise RefusedError(Refusal.UNREADABLE) from error

    def _reply(self, message: Message, payload: bytes) -> Reply:
        if self.state:
            self.state.ledger()  # raises if it is missing or damaged
        match message:
            case ListCapabilities():
                return Reply(
                    site=self.file.name,
                    capabilities=self.file.policy.capabilities(self.file.exports),
                )
            case ScreenRun():
                self._screen(message)
            case ProposeJob():
                self._note_stoppage(None)
                self._propose(message.job)
            case OpenRun():
                self._runs.clear()  # one run at a time; an abandoned one must not hold memory
                self._runs[message.run] = self._open(message)
            case Greet():
                return Reply(site=self.file.name, greeting=self._gate(message.run).greeting())
            case Request():
                return Reply(site=self.file.name, share=self._release(message, payload))
            case FileManifest() if self.state:
                lacking = FileReceiver(self.state, self.resources.weights).unpack(message)
                return Reply(site=self.file.name, lacking=lacking)
            case FileChunk() if self.state:
                FileReceiver(self.state, self.resources.weights).add(message)
            case CloseRun():
                self._note_stoppage(None)
                self._close(message)
        return Reply(site=self.file.name)

    def _own_runs(self, job: PackedJob) -> Sequence[RunConfig]:
        with self._parsing():
            return own_runs(job, self.file)

    def _own_run(self, message: ScreenRun | OpenRun) -> RunConfig:
        """Return the run that the message names, if the policy allows it."""
        for config in self._own_runs(message.job):
            if config.run == message.run:
                self.file.policy.check(
                    config, exports=self.file.exports, roster=self.identity.roster
                )
                return config
        raise RefusedError(Refusal.SITES)

    def _screen(self, message: ScreenRun) -> None:
        if (study := self._own_run(message).study).privacy:  # no ε would cover the answer
            return
        if study.rules != task_of(study).rules():  # they leave patients out by their values
            return
        trained: Container[str] = ()
        if isinstance(study, EvaluationStudy):
            folder = self.state.trained if self.state else None
            records = self.records or LocalRecords(trained=folder)
            trained = records.who_trained(study, name=self.file.name)
        try:
            export = self._read(study)
        except InputError:  # proposing the job reports it
            return
        if has_nobody(without(export, self._withdrawals()), study.include, trained):
            raise RefusedError(Refusal.NOBODY)

    def _propose(self, job: PackedJob) -> None:
        policy, configs = self.file.policy, self._own_runs(job)
        for config in configs:
            policy.check(config, exports=self.file.exports, roster=self.identity.roster)
        if self.state:
            self._admission(self.state).propose(job.hash, configs, self._export)
        else:
            policy.afford(Spending.of(config.study.privacy for config in configs))

    def _open(self, message: OpenRun) -> _Run:
        config = self._own_run(message)
        study, roster = config.study, self.identity.roster
        withdrawals, export = self._withdrawals(), self._export(study)
        records = self._records(message.job.hash)

        def note_training(patients: Iterable[str]) -> None:
            if isinstance(study, TrainingStudy):
                records.begin_training(config.run, patients)

        def on_sum(record: SummedRun) -> None:
            # A patient who was left to another site trains the model there.
            copies = history.copies if history else ()
            note_training([*(case.patient for case in record.cases), *copies])

        if self.state:
            self.state.note_reading((case.patient for case in export.cases), self.resources.cache)
        trained: Container[str] = ()
        if isinstance(study, EvaluationStudy):
            trained = records.who_trained(study, name=self.file.name)
        cases, entry, releases, history = export.labelled, None, ReleaseCache(), None
        journal = None
        if self.state:
            admission = self._admission(self.state)
            run = admission.open(message.job.hash, config, cases, on_sum, export.unchosen)
            cases, entry, releases, history = run.cases, run.entry, run.releases, run.history
            journal = journal_of(study, self.state.run_folder(config.run) / "journal")
        cases = [case for case in cases if case.patient not in trained]
        site = self._site(config, without(export, trained, TRAINED), cases)
        if study.privacy is None and not (history and history.is_older):
            site.state[TOGETHER] = summed_together(study)
        if history:
            site.state[HISTORY] = history
            site.state[UNUSED_CASES] = unused_cases(export, trained)
        else:
            note_training(case.patient for case in cases)
        peers = {name: bytes.fromhex(roster[name]) for name in set(config.sites) - {self.file.name}}
        keys = MaskKeys(self.identity.private_key(), peers)
        gate = Gate(
            site, keys=keys, plan=config.noise_plan, release_cache=releases, journal=journal
        )
        return _Run(study, site, gate, entry, withdrawals)

    def _site(self, config: RunConfig, export: Export, cases: Sequence[Case]) -> SiteContext:
        study, name = config.study, self.file.name
        site = site_of(
            export,
            cases,
            study,
            self.resources,
            fold_key=bytes.fromhex(self.identity.fold_key),
            minimum=config.minimum,
            minimum_overlap=config.minimum_overlap,
            minimum_sites=self.file.policy.sites_needed(config),
        )
        if isinstance(study, EvaluationStudy):
            site.state[SAVED_MODEL] = lambda: load_stored_model(study, self.resources.weights)
        opts_in = self.file.policy.share_own_figures
        site.state[SITE_POSITION] = SitePosition(
            config.sites.index(name), len(config.sites), opts_in
        )
        return site

    def _close(self, message: CloseRun) -> None:
        run = self._runs.pop(message.run, None)
        entry = self.state.ledger().entry(message.run) if self.state else None
        records = self._records(entry.job if entry else None)
        records.finish_training(message)
        if self.state:
            self.state.end_run(message.run)
        if run and run.withdrawals == self._withdrawals():
            try:
                records.report(run.site, run.study, name=self.file.name)
            except Exception as error:  # a local report's failure must not show in a reply
                self.on_error(error)
        if entry:
            self.on_close(entry)

    def _records(self, job: str | None) -> LocalRecords:
        if self.records is None and self.state and job:
            return LocalRecords.of(self.state, job)
        return self.records or LocalRecords()

    def _release(self, request: Request, payload: bytes) -> Share:
        return self._gate(request.run).release(request, digest=hashlib.sha256(payload).digest())

    def _gate(self, name: str) -> Gate:
        run = self._runs.get(name)
        # A withdrawal applies at once: the run must be opened again, without that patient.
        if run is None or run.withdrawals != self._withdrawals():
            self._runs.pop(name, None)
            raise RefusedError(Refusal.UNKNOWN_RUN)
        if self.state and run.entry:  # a person may have declined the job since it began
            self._admission(self.state).enforce(run.entry.job)
        return run.gate

    def _admission(self, state: SiteState) -> RunAdmission:
        return RunAdmission(state, self.file.policy, partial(reader_plugin, self.file))

    def _withdrawals(self) -> Withdrawals:
        return self.state.withdrawals() if self.state else Withdrawals(salt="")

    def _read(self, study: Study) -> Export:
        with summaries_from(self.resources.cache):
            return self.read(settings_for(study, self.file.exports[study.task]), study)

    def _export(self, study: Study) -> Export:
        settings, withdrawn = self.file.exports[study.task], self._withdrawals()
        export = without(self._read(study), withdrawn)
        if study.privacy is None:
            return reviewed(export, settings, study, self.resources)
        export = without_unreadable(export, self.resources.cache)
        export = measured(export, settings, study, self.resources)
        export = without_rejected(export, study, self.resources)
        if export.problems:
            self.on_error(AbsentPartsError(export.listing("has parts that count as absent")))
        return export

    def _record(self, message: Message | None, reply: Reply, packed: bytes) -> AuditRecord:
        run = self._runs.get(getattr(message, "run", ""))
        entry, epsilon = run.entry if run else None, None
        if entry and reply.share:
            epsilon = entry.budget.epsilon if entry.budget else "unbounded"
        asked = message.queries if isinstance(message, Request) else [message] if message else []
        job = entry.job if entry else None
        return AuditRecord(
            time=now(),
            job=message.job.hash if isinstance(message, ProposeJob) else job,
            task=entry.task if entry else None,
            query=tuple(each.kind for each in asked),
            refusal=reply.refusal,
            reason=reply.reason,
            size=len(packed),
            sha256=hashlib.sha256(packed).hexdigest(),
            epsilon=epsilon,
        )


def _refusal_for(error: Exception) -> Refusal:
    if isinstance(error, StateError):
        return Refusal.LEDGER if isinstance(error, LedgerError) else Refusal.STATE
    return Refusal.EXPORT if isinstance(error, InputError) else Refusal.FAILED
